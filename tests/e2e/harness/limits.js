// Trying limits on both sides, with every process under a memory cap.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { scenario } from './index.js';
import { BUILD } from './paths.js';
import { text } from './results.js';

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const COSTLY = !process.env.LIMITS_ALL && 'costly: set LIMITS_ALL=1 to run it';

export const CAP = 768 * MIB;
export const sanitized = fs.readFileSync(path.join(BUILD, 'bin/postern')).includes('__asan_init');
export const UNCAPPED = sanitized && 'AddressSanitizer maps terabytes, so it runs without the cap';

export const x = (count) => 'x'.repeat(count);
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const members = (count, value, prefix = 'k') =>
  Object.fromEntries(times(count, (index) => [prefix + index, value]));

// What `make` gives for the filling that brings its JSON to this size.
export function sized(bytes, make) {
  const size = (value) => (typeof value === 'string' ? value : JSON.stringify(value)).length;
  return make(x(bytes - size(make(''))));
}

// The words of a reply that is a refusal.
export const refusalIn = ({ error, result }) =>
  error?.message ?? (result.isError ? text(result) : undefined);

// The same for a command that has ended.
export const complaintOf = ({ code, output }) => (code === 0 ? undefined : output);

export function cappedScenario(name, body, options) {
  const capped = (site, context) => {
    if (!UNCAPPED) site.through = ['prlimit', `--data=${CAP}`];
    return body(site, context);
  };
  scenario(name, capped, options);
}

export const withSmallMessages = (prepare) => (site, context) => {
  site.configure({ limits: { messageBytes: 10_000 } });
  return prepare(site, context);
};

// A row is [what, most, words, make, skip?]. `prepare` gets the site and the context, and gives
// `attempt`, which takes what `make` gives for a size, and returns any refusal. The size past the
// limit comes first, so that the other one also shows that the connection lives on.
export function limitsOf(subject, prepare, rows) {
  const body = async (site, context) => {
    const attempt = await prepare(site, context);
    for (const [what, most, words, make, skip] of rows)
      await context.test(`${what}: ${most}`, { skip }, async () => {
        assert.match((await attempt(make(most + 1, site))) ?? 'it was accepted', words);
        assert.equal(await attempt(make(most, site)), undefined);
      });
  };
  cappedScenario(`the limits of ${subject}`, body, {
    timeout: 600_000,
    skip: rows.every((row) => row[4]) && rows[0][4],
  });
}
