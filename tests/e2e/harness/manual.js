// The manual's pages, and their examples for tests that run them as they are written.
import fs from 'node:fs';
import path from 'node:path';
import { REPOSITORY } from './paths.js';

// The README and every page under docs/, as {name, text}. A name starts at the repository's root.
export function pages() {
  const below = fs.readdirSync(path.join(REPOSITORY, 'docs'), { recursive: true }).map((name) => `docs/${name}`);
  return ['README.md', ...below]
    .filter((name) => name.endsWith('.md'))
    .map((name) => ({ name, text: fs.readFileSync(path.join(REPOSITORY, name), 'utf8') }));
}

// The code blocks under a heading of docs/PAGE, up to the next heading of the second level.
export function examples(page, heading) {
  const text = `\n${fs.readFileSync(path.join(REPOSITORY, 'docs', page), 'utf8')}`;
  const section = text.split(`\n${heading}\n`)[1].split('\n## ')[0];
  return [...section.matchAll(/^```\w+\n([^]*?)^```/gm)].map(([, block]) => block);
}
