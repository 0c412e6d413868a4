// Pages that quote the source stay true to it.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { REPOSITORY } from '../harness/paths.js';

const PRODUCT = ['auditd', 'broker', 'protocol', 'reviewer', 'supervisor'];
const read = (file) => fs.readFileSync(path.join(REPOSITORY, file), 'utf8');
const captures = (text, pattern) => [...text.matchAll(pattern)].map(([, first]) => first);

// All of the product's C, with adjacent string literals joined.
const source = PRODUCT.flatMap((folder) =>
  fs.readdirSync(path.join(REPOSITORY, folder), { recursive: true }).map((name) => `${folder}/${name}`))
  .filter((file) => /\.[ch]$/.test(file))
  .map(read)
  .join('\n')
  .replace(/"[\s\\]+"/g, '');

const defines = (text, name) => new RegExp(`^\\w[^(\\n]*\\b${name}\\(`, 'm').test(text);

test('the code tour and the contributing page name only files that exist', () => {
  const text = read('docs/internals/code-tour.md') + read('docs/internals/contributing.md');
  const files = captures(text, new RegExp(`\`((?:${PRODUCT.join('|')}|tests)/[a-z0-9_./-]*)\``, 'g'));
  assert.ok(files.length > 50);
  assert.deepEqual(files.filter((file) => !fs.existsSync(path.join(REPOSITORY, file))), []);
});

test('each function in the code tour is defined, and in the file that the tour gives', () => {
  const named = [...read('docs/internals/code-tour.md').matchAll(/`(\w+)\(\)`(?:\s+in\s+`([^`]+\.c)`)?/g)];
  assert.ok(named.length > 30);
  const missing = named.filter(([, name, file]) => !defines(file ? read(file) : source, name));
  assert.deepEqual(missing.map(([words]) => words), []);
});

test('each message under troubleshooting is one that Postern prints', () => {
  const messages = captures(read('docs/start/troubleshooting.md'), /^\| `(?!postern )([^`]+)` \|/gm);
  assert.ok(messages.length > 20);
  assert.deepEqual(messages.filter((message) => !message.split('…').every((part) => source.includes(part.trim()))), []);
});
