// One file's change as a card: what happened to it, and its lines or why there are none to show.
import { button, code, fill, h } from './dom.js';
import { bytes, count, plural } from './format.js';
import { OPS, octal, pathCode, readable } from './paths.js';

/** @import { Child } from './dom.js' */
/** @import { Op } from './paths.js' */
/** @typedef {{type: 'file' | 'folder' | 'link' | 'other', mode: number, size: number}} Version */
/**
 * @typedef {{path: string, from: string, op: Op, before?: Version, after?: Version, shared: boolean,
 *   content: 'text' | 'same' | 'empty' | 'binary' | 'large' | 'secret' | 'old lost' | 'new lost' | 'failed',
 *   hunks?: string, cut?: boolean, problem?: string}} FileChange
 */
/** `changed` is the stretch of `text` that differs from its counterpart. @typedef {{sign: string, text: string, old?: number, now?: number, changed?: [number, number]}} Line */

const FIRST_LINES = { amongOthers: 60, alone: 500 };
const MORE_LINES = 1000;
const LINE_CHARACTERS = 2000;
const TYPES = { file: 'a file', folder: 'a folder', link: 'a link', other: 'a special file' };

/** @param {Line} old @param {Line} now */
function markDifference(old, now) {
  const [a, b] = [old, now].map(({ text }) => text.match(/[\p{L}\p{N}_]+|./gsu) ?? []);
  const shortest = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < shortest && a[start] === b[start]) start++;
  while (end < shortest - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  const [head, tail] = [a.slice(0, start).join(''), a.slice(a.length - end).join('')];
  if ((head + tail).trim())
    for (const line of [old, now]) line.changed = [head.length, line.text.length - tail.length];
}

/** @param {string} hunks */
function linesOf(hunks) {
  let [old, now] = [0, 0];
  /** @type {Line[]} */
  const lines = [];
  for (const row of hunks.replace(/\n$/, '').split('\n')) {
    const [sign, text] = [row[0], readable(row.slice(1))];
    if (sign === '@') {
      [old, now] = (row.match(/-(\d+)\S* \+(\d+)/) ?? []).slice(1).map(Number);
      if (Math.max(old, now) > 1) lines.push({ sign, text: '⋯' });
    } else if (sign === '\\') {
      lines.push({ sign, text: 'No line break at the end' });
    } else {
      lines.push({ sign, text, old: sign === '+' ? undefined : old++, now: sign === '-' ? undefined : now++ });
    }
  }
  // Where as many lines came as went, each is taken for an edit of its counterpart.
  const signs = lines.map(({ sign }) => sign).join('');
  for (const { index, 1: gone, 2: come } of signs.matchAll(/(?<!-)(-+)(\++)/g))
    for (let i = 0; gone.length === come.length && i < gone.length; i++)
      markDifference(lines[index + i], lines[index + gone.length + i]);
  return lines;
}

/** @param {Line} line */
function lineRow({ sign, text, old, now, changed }) {
  const kind = { '+': 'added', '-': 'removed', ' ': 'kept' }[sign] ?? 'remark';
  const words = h('pre');
  if (text.length > LINE_CHARACTERS) {
    const rest = `${plural(text.length - LINE_CHARACTERS, 'more character')}`;
    fill(words, text.slice(0, LINE_CHARACTERS), button(rest, () => fill(words, text), 'quiet'));
  } else if (changed && changed[0] < changed[1]) {
    fill(words, text.slice(0, changed[0]), h(sign === '+' ? 'ins' : 'del', '', text.slice(...changed)), text.slice(changed[1]));
  } else {
    fill(words, text);
  }
  return h(
    'div',
    `line ${kind}`,
    h('span', { 'data-number': old }),
    h('span', { 'data-number': now }),
    h('span', 'sign', '+-'.includes(sign) && sign),
    words,
  );
}

/** @param {Line[]} lines @param {number} first how many to begin with */
function linesBlock(lines, first) {
  const [rows, foot] = [h('div', { class: 'diff', tabindex: -1 }), h('div', 'foot')];
  const show = (/** @type {number} */ more) => {
    rows.append(...lines.slice(rows.childElementCount, rows.childElementCount + more).map(lineRow));
    const left = lines.length - rows.childElementCount;
    const onward = () => {
      show(MORE_LINES);
      (foot.querySelector('button') ?? rows).focus({ preventScroll: true });
    };
    fill(foot, left > 0 && button(`Show ${plural(Math.min(left, MORE_LINES), 'more line')}`, onward));
  };
  show(first);
  return [rows, foot];
}

/** @param {FileChange} file @returns {Child} */
function contentWords({ content, before, after, cut, problem }) {
  const sizes =
    before && after ? `${bytes(before.size)} before, ${bytes(after.size)} after` : bytes((before ?? after)?.size ?? 0);
  const command = code('postern diff');
  return {
    text: Boolean(cut) && ['This is only the start of the difference. ', command, ' prints all of it.'],
    same: '',
    empty: 'It is empty.',
    binary: `A binary file: ${sizes}.`,
    large: `A very large file, which is not compared here: ${sizes}.`,
    secret: ['A file of this name may hold secrets, so its content is kept out of the browser. ', command, ' shows it.'],
    'old lost': 'The journal no longer has what it held before, so that cannot be shown or restored.',
    'new lost': 'It has changed since, and the journal does not have what it held at this point.',
    failed: `It could not be compared: ${problem}.`,
  }[content];
}

/** @param {FileChange} file @returns {Child[]} */
function remarks(file) {
  const { op, path, from, before, after, content } = file;
  const type = (after ?? before)?.type ?? 'file';
  const both = before && after;
  return [
    from !== path && [op === 'rename' ? 'Renamed from ' : 'It was at ', pathCode(from, type === 'folder'),
      type === 'folder' ? ', with all that it held.' : content === 'same' ? ', with the same content.' : '.'],
    both && before.type !== after.type && `It was ${TYPES[before.type]}, and is now ${TYPES[after.type]}.`,
    !both && type === 'folder' && 'An empty folder.',
    type === 'other' && 'A special file, such as a pipe or a socket.',
    type === 'link' && content === 'text' && 'A symbolic link. The line is where it leads.',
    both && before.type === after.type && before.mode !== after.mode &&
      `Permissions went from ${octal(before.mode)} to ${octal(after.mode)}${type === 'file' && after.mode & ~before.mode & 0o100 ? ', so it can be run' : ''}.`,
    !before && type === 'file' && Boolean(Number(after?.mode) & 0o100) && 'It can be run.',
    file.shared && 'Someone else may have made a part of this change.',
    contentWords(file),
  ].filter(Boolean);
}

/** @param {FileChange} file @param {Child} action @param {boolean} alone */
export function diffCard(file, action, alone) {
  const { op, path, before, after, cut } = file;
  const isLink = [before, after].some((version) => version?.type === 'link');
  let hunks = file.hunks ?? '';
  const crlf = hunks.includes('\r\n') && !/^[-+ ](.*[^\r\n])?\n(?!\\)/m.test(hunks.replace(/\r(?!\n)/g, ' '));
  if (crlf) hunks = hunks.replaceAll('\r\n', '\n');
  const lines = hunks ? linesOf(hunks).filter(({ sign }) => !isLink || sign !== '\\') : [];
  const tally = (/** @type {string} */ wanted, /** @type {string} */ tone, /** @type {string} */ shown) => {
    const found = lines.filter(({ sign }) => sign === wanted).length;
    return found > 0 && !cut && !isLink && h('span', `tally ${tone}`, `${shown}${count(found)}`);
  };
  const said = [...remarks(file), ...(crlf ? ['Its lines end in CR LF.'] : [])];
  return h(
    'article',
    'card file',
    h(
      'header',
      '',
      h('h2', '', pathCode(path, (after ?? before)?.type === 'folder')),
      h('span', `badge ${OPS[op][2]}`, op === 'mode' ? 'permissions' : OPS[op][0]),
      h('span', 'tallies', tally('+', 'good', '+'), tally('-', 'bad', '−')),
      action,
    ),
    said.length > 0 && h('div', 'remarks', said.map((words) => h('p', '', words))),
    lines.length > 0 && linesBlock(lines, alone ? FIRST_LINES.alone : FIRST_LINES.amongOthers),
  );
}
