// Every config example in the README and the manual passes `postern check`.
import fs from 'node:fs';
import path from 'node:path';
import { assert, REPOSITORY, scenario } from '../harness/index.js';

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

function examplesIn(page) {
  const text = fs.readFileSync(path.join(REPOSITORY, page), 'utf8');
  return [...text.matchAll(BLOCK)]
    .map(({ 1: label, 2: body, index }) => ({
      place: `${page}:${text.slice(0, index).split('\n').length}`,
      guardrails: label.trim() === 'guardrails' ? body : '{}',
      config: label.trim() === 'guardrails' ? '{}' : asConfig(body),
    }))
    .filter(({ config }) => config);
}

const examples = ['.', 'docs']
  .flatMap((folder) => fs.readdirSync(path.join(REPOSITORY, folder)).map((name) => path.join(folder, name)))
  .filter((page) => page.endsWith('.md'))
  .flatMap(examplesIn);

scenario('every config example in the manual passes `postern check`', async (site) => {
  for (const page of ['docs/configuration.md', 'docs/permissions.md'])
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
