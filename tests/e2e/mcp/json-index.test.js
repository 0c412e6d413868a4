// The JSON index against Node's parser, on generated and damaged texts. SEED picks other texts.
import assert from 'node:assert/strict';
import { isUtf8 } from 'node:buffer';
import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { test } from 'node:test';
import { BUILD } from '../harness/paths.js';
import { seeded } from '../harness/random.js';

const SEED = Number(process.env.SEED ?? 1);
const { below, pick } = seeded(SEED);
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

const LITERALS = [...'antu0F/ {]:,\x7f\x80é\u07ff\u0800字\ud7ff\ue000\uffff😀\u{10ffff}'];
const ESCAPES = String.raw`\" \\ \\\\ \/ \b \f \n \r \t \u0000 \u0061 \u0022 \u005C \u00e9 \u5B57
  \ud83d \uDE00 \ud83d\ude00`.split(/\s+/);
const KEYS = String.raw`a \u0061 b é \u00E9 😀 \ud83d\ude00 \ud83d / \/ \u0000 __proto__`.split(' ');
const NUMBERS = '0 -0 7 -12 1.50 0.0e0 1E+2 1e-2 9007199254740993 1e400 -1e-400 0.1e01'.split(' ');
const DAMAGE = Buffer.from([
  ...Buffer.from('"\\\\{}[],:01-+.eEugn \t\n'),
  ...[0x00, 0x0b, 0x1f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc1, 0xc2, 0xe0, 0xed, 0xef],
  ...[0xf0, 0xf4, 0xf5, 0xff],
]);

const space = () => pick(['', '', '', '', ' ', '\n  ', '\t', '\r\n']);

function string(most) {
  const pools = pick([[LITERALS], [ESCAPES], [LITERALS, ESCAPES], [['plain text '], ESCAPES]]);
  return `"${times(below(most), () => pick(pick(pools))).join('')}"`;
}

function value(depth) {
  const wide = depth > 1 && below(8) === 0;
  const children = (make) => times(below(wide ? 24 : 5), make).join(',') || space();
  const child = () => space() + value(wide ? 0 : depth - 1) + space();
  const key = (index) => `${space()}"${pick(KEYS)}${below(3) ? index : ''}"${space()}`;
  return pick([
    () => pick(['true', 'false', 'null']),
    () => pick(NUMBERS),
    () => string(pick([4, 4, 80])),
    ...times(depth, () => () => `[${children(child)}]`),
    ...times(depth, () => () => `{${children((index) => `${key(index)}:${child()}`)}}`),
  ])();
}

function damaged(text) {
  const at = below(text.length);
  const added = Buffer.from(times(below(3), () => pick(DAMAGE)));
  const removed = below(20) ? below(2) : text.length;
  return Buffer.concat([text.subarray(0, at), added, text.subarray(at + removed)]);
}

// A lone surrogate becomes the three bytes that its code point would have.
function bytesOf(text) {
  const parts = [...text].map((character) => {
    const code = character.codePointAt(0);
    return code >> 11 === 0xd800 >> 11
      ? Buffer.from([0xed, 0x80 | ((code >> 6) & 0x3f), 0x80 | (code & 0x3f)])
      : Buffer.from(character);
  });
  return Buffer.concat(parts).toString('hex');
}

function membersIn(parsed) {
  if (parsed === null || typeof parsed !== 'object') return 0;
  const values = Object.values(parsed);
  const own = Array.isArray(parsed) ? 0 : values.length;
  return values.reduce((sum, child) => sum + membersIn(child), own);
}

const STRINGS = /"(?:[^"\\]|\\.)*"/gs;

// Node keeps the last of two equal keys, and is then left with fewer members than colons.
function verdictOf(text) {
  let parsed;
  try {
    parsed = JSON.parse(text.toString());
  } catch {
    return { kind: 'invalid' };
  }
  if (!isUtf8(text)) return { kind: 'invalid' };
  const colons = text.toString().replace(STRINGS, '').split(':').length - 1;
  return { kind: colons === membersIn(parsed) ? 'valid' : 'duplicate', parsed };
}

// Checks the node at `index` against its own bytes, and returns the value that it stands for.
function rebuild(text, nodes, index) {
  const node = nodes[index];
  const raw = text.subarray(node.at, node.at + node.len).toString();
  const parsed = JSON.parse(raw);
  assert.equal(raw, raw.trim());
  const type = parsed === null ? 'null' : Array.isArray(parsed) ? 'array' : typeof parsed;
  assert.equal(node.type, type);
  assert.equal(node.escaped, node.type === 'string' && raw.includes('\\'));
  if (node.type === 'string') assert.equal(node.bytes, bytesOf(parsed));
  if (node.type === 'number') assert.equal(Number(node.double.replace('inf', 'Infinity')), parsed);

  const children = [];
  for (let child = index + 1; child < index + node.span; child += nodes[child].span) {
    children.push(rebuild(text, nodes, child));
  }
  assert.equal(children.length, node.count * (node.type === 'object' ? 2 : 1));
  if (node.type !== 'object') return node.type === 'array' ? children : parsed;
  return Object.fromEntries(times(node.count, (at) => children.slice(2 * at, 2 * at + 2)));
}

function compare(text, answer) {
  const { kind, parsed } = verdictOf(text);
  if (kind === 'valid') {
    assert.equal(answer.fault, undefined);
    assert.deepEqual(rebuild(text, answer.nodes, 0), parsed);
    assert.deepEqual(verdictOf(Buffer.from(answer.canonical, 'hex')), { kind, parsed });
    const tokens = text.toString().match(new RegExp(`${STRINGS.source}|\\S`, 'gs'));
    assert.equal(Buffer.from(answer.compact, 'hex').toString(), tokens.join(''));
  } else {
    assert.ok(answer.at <= text.length, 'it must be refused');
    if (kind === 'duplicate') assert.equal(answer.fault, 'duplicate');
    assert.ok(isUtf8(text.subarray(0, answer.at)));
    if (answer.fault === 'encoding') assert.ok(!isUtf8(text));
  }
  return kind;
}

// Each of `kinds` must come up often, or the texts would prove little.
function assertAgreement(texts, kinds) {
  const output = execFileSync(path.join(BUILD, 'tests/protocol-json-index'), {
    input: texts.map((text) => `${text.toString('hex')}\n`).join(''),
    maxBuffer: Infinity,
  });
  const answers = output.toString().trimEnd().split('\n');
  assert.equal(answers.length, texts.length);
  const seen = texts.map((text, index) => {
    try {
      return compare(text, JSON.parse(answers[index]));
    } catch (cause) {
      throw new Error(`seed ${SEED}, text ${text.toString('hex')}`, { cause });
    }
  });
  for (const kind of kinds) {
    assert.ok(seen.filter((one) => one === kind).length > texts.length / 100, `too few ${kind}`);
  }
}

const document = () => Buffer.from(space() + value(below(4)) + space());

test('generated documents are read as Node reads them, but for duplicate keys', () => {
  assertAgreement(times(1500, document), ['valid', 'duplicate']);
});

test('damaged documents are refused exactly when Node refuses them', () => {
  assertAgreement(times(3000, document).map(damaged), ['valid', 'invalid']);
});

test('long strings are judged the same wherever an escape, a character or damage falls', () => {
  const pair = () => Buffer.from(`[${string(120)},${string(40)}]${' '.repeat(below(80))}`);
  assertAgreement(times(5000, pair).map(damaged), ['valid', 'invalid']);
});
