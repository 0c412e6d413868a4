// The examples in the manual, for tests that run them as they are written.
import fs from 'node:fs';
import path from 'node:path';
import { REPOSITORY } from './paths.js';

// The code blocks under a heading of docs/PAGE, up to the next heading of the second level.
export function examples(page, heading) {
  const text = `\n${fs.readFileSync(path.join(REPOSITORY, 'docs', page), 'utf8')}`;
  const section = text.split(`\n${heading}\n`)[1].split('\n## ')[0];
  return [...section.matchAll(/^```\w+\n([^]*?)^```/gm)].map(([, block]) => block);
}
