// The man pages are written by hand, so they are held against the programs: nothing may be
// missing from them, and nothing left over.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { BUILD, REPOSITORY, assert, scenario } from '../harness/index.js';

const source = (page) => fs.readFileSync(`${REPOSITORY}/docs/man/${page}.scd`, 'utf8');
const section = (page, name) => page.split(/^# /m).find((text) => text.startsWith(`${name}\n`));
const all = (text, pattern) => [...new Set(text.match(pattern))].sort();

// Each subsection's heading and text.
const subsections = (text) =>
  text
    .split(/^## /m)
    .slice(1)
    .map((part) => [part.slice(0, part.indexOf('\n')), part]);

// The bold words on the lines that have an indented description below them.
const terms = (text) => all(all(text, /^\*.*(?=\n\t)/gm).join(' '), /(?<=\*)[\w-]+(?=\*)/g);

scenario('postern(1) has the verbs and options of --help', async (site) => {
  const page = source('postern.1');
  const options = (help) => all(help, /(?<=^ {2})--[a-z-]+|(?<=^ {2}--[a-z-]+, )-[a-z]/gm);
  const overview = await site.ok(['--help']);
  const common = options(overview);
  assert.deepEqual(terms(section(page, 'OPTIONS')), common);

  const expected = { 'postern audit ACTION...': [] };
  for (const verb of all(overview, /(?<=^ {2})[a-z]+/gm).filter((name) => name !== 'audit')) {
    const help = await site.ok([verb, '--help']);
    expected[help.match(/^Usage: (.*)/)[1]] = options(help).filter((name) => !common.includes(name));
  }
  const described = subsections(section(page, 'VERBS')).map(([usage, text]) => [usage, terms(text)]);
  assert.deepEqual(Object.fromEntries(described), expected);
});

scenario('postern-auditd(1) has the actions and options of --help', async (site) => {
  const page = source('postern-auditd.1');
  const help = await site.ok(['audit', '--help']);
  const actions = help.match(/(?<=postern audit )[a-z|-]+/g).flatMap((names) => names.split('|'));
  assert.deepEqual(all(section(page, 'ACTIONS'), /(?<=\n\n\*)[a-z-]+/g), [...new Set(actions)].sort());
  const option = /(?<![\w-])--?[a-z][a-z-]*/g;
  assert.deepEqual(all(page, option), all(help, option));
});

scenario('postern-config(5) has the keys of the config and the guardrails', async () => {
  for (const [name, args] of [['KEYS', []], ['GUARDRAILS', ['guardrails']]]) {
    const keys = execFileSync(`${BUILD}/tests/protocol-config_keys`, args, { encoding: 'utf8' });
    const described = subsections(section(source('postern-config.5'), name)).flatMap(([path, text]) =>
      terms(text).map((key) => `${path === 'Top level' ? '' : path}\t${key}`),
    );
    assert.deepEqual(described.sort(), all(keys, /.+/g));
  }
});

scenario('postern-config(5) is roff that draws no warning', async () => {
  const roff = ['-man', '-ww', '-Tascii', '-P-cbou', `${BUILD}/dist/postern-config.5`];
  const { stdout, stderr } = spawnSync('groff', roff, { encoding: 'utf8' });
  assert.equal(stderr, '');
  assert.match(stdout, /mcpServers\.NAME\.sandbox/);
});
