// The README and the manual: every config example passes `postern check`, and every link resolves.
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { assert, REPOSITORY, scenario } from '../harness/index.js';
import { pages } from '../harness/manual.js';

const BLOCK = /^ *```jsonc?\b(.*)\n([^]*?)^ *```/gm;
const FIRST_KEY = /^\s*(\{)?(?:\s|\/\/.*)*"([^"]+)"\s*:/;
const TOP_KEYS = `mcpServers servers permissions approvals commands review timeouts limits audit
  workspaces service serviceUser listen agents`.split(/\s+/);

// The whole config that a block shows, or shows a part of. Undefined for other JSON.
function asConfig(text) {
  const [, brace, key] = text.match(FIRST_KEY) ?? [];
  if (TOP_KEYS.includes(key)) return brace ? text : `{${text}}`;
  if (key === 'effect' && brace) return `{"permissions": {"rules": [${text}]}}`;
  if (key === 'sandbox' && !brace) return `{"commands": {${text}}}`;
}

function examplesIn({ name: page, text }) {
  return [...text.matchAll(BLOCK)]
    .map(({ 1: label, 2: body, index }) => ({
      place: `${page}:${text.slice(0, index).split('\n').length}`,
      guardrails: label.trim() === 'guardrails' ? body : '{}',
      config: label.trim() === 'guardrails' ? '{}' : asConfig(body),
    }))
    .filter(({ config }) => config);
}

const examples = pages().flatMap(examplesIn);

scenario('every config example in the manual passes `postern check`', async (site) => {
  for (const page of ['docs/reference/configuration.md', 'docs/reference/permissions.md'])
    assert.ok(examples.filter(({ place }) => place.startsWith(page)).length >= 4, page);

  const refused = [];
  for (const { place, config, guardrails } of examples) {
    site.write(site.configFile, config, 0o600);
    const env = { POSTERN_GUARDRAILS: site.write('../guardrails.json', guardrails) };
    const { code, output } = await site.run(['check'], { env });
    if (code !== 0) refused.push(`${place}: ${output}`);
  }
  assert.deepEqual(refused, []);
});

const prose = (text) => text.replace(/^ *```[^]*?^ *```/gm, '');

// The anchors that GitHub gives a page's headings.
const anchors = (text) =>
  [...prose(text).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title.toLowerCase().replace(/[^\w -]/g, '').replaceAll(' ', '-'));

// A page's links into the repository.
const links = ({ name, text }) =>
  [...prose(text).replace(/`[^`]*`/g, '').matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(
    ([, file, anchor]) => ({ from: name, to: file ? path.join(path.dirname(name), file) : name, anchor }));

test('every link and anchor in the manual resolves', () => {
  const all = pages().flatMap(links);
  assert.ok(all.length > 100);
  const broken = all.filter(({ to, anchor }) => {
    const file = path.join(REPOSITORY, to);
    return !fs.existsSync(file) || (anchor && !anchors(fs.readFileSync(file, 'utf8')).includes(anchor));
  });
  assert.deepEqual(broken, []);
});

test('the README links to every page', () => {
  const [readme, ...others] = pages();
  const listed = links(readme).map(({ to }) => to);
  assert.deepEqual(others.map(({ name }) => name).filter((name) => !listed.includes(name)), []);
});
