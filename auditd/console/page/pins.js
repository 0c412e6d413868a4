// How a server's catalog differs from the one that was accepted.
import { bounded } from './bounded.js';
import { code, facts, h, icon } from './dom.js';
import { plural } from './format.js';

/**
 * `before` and `after` are JSON as text, so that numbers keep their digits.
 * @typedef {{where: string, before?: string, after?: string}} Difference
 * @typedef {{what: 'tool' | 'app' | 'instructions', name?: string | null,
 *   change: 'new' | 'removed' | 'changed', differences: Difference[]}} Change
 * @typedef {{user: string, workspace: string, server: string, digest: string, changes: Change[]}} Held
 */

const TONES = { new: 'good', removed: 'bad', changed: 'warn' };

/** A string keeps its quotes, so that it is told from a number. @param {string} json */
const readable = (json) => (json.startsWith('"') ? `"${JSON.parse(json)}"` : json);

/** `text` as [what it shares with `other` at the start, the rest, what it shares at the end]. @param {string} text @param {string} other */
function split(text, other) {
  const [a, b] = [text, other].map((each) => each.split(/(?<=\s)/));
  const most = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  while (start + end < most && a.at(-1 - end) === b.at(-1 - end)) end++;
  return [a.slice(0, start), a.slice(start, a.length - end), a.slice(a.length - end)].map((words) => words.join(''));
}

/** @param {'del' | 'ins'} tag @param {string | undefined} json @param {string | undefined} other */
function side(tag, json, other) {
  if (json === undefined) return undefined;
  const text = readable(json);
  const [start, middle, end] = other === undefined ? [text, '', ''] : split(text, readable(other));
  // Only a `pre` keeps its line breaks.
  const stressed = h(tag, '', ...h('pre', '', middle).childNodes);
  const label = tag === 'del' ? 'Before' : 'After';
  return h('pre', { class: `side ${tag === 'del' ? 'bad' : 'good'}`, role: 'group', 'aria-label': label }, start, middle && stressed, end);
}

/** @param {Change} change */
function changeItem({ what, name, change, differences }) {
  const subject = what === 'instructions' ? 'Its instructions' : [what === 'app' ? 'The page ' : 'The tool ', code(name ?? '')];
  return h(
    'li',
    '',
    h('h4', '', h('span', `badge ${TONES[change]}`, change), h('span', '', subject)),
    differences.map(({ where, before, after }) =>
      h('div', 'difference', where && h('small', '', code(where)), side('del', before, after), side('ins', after, before)),
    ),
  );
}

/** @param {Held} held @param {Element} accept */
export function heldCard({ user, workspace, server, digest, changes }, accept) {
  const size = plural(changes.length, 'change');
  return h(
    'article',
    { class: 'card request held', 'aria-label': `Changes of ${server}` },
    h('header', '', h('span', 'tile warn', icon('shield')), h('h3', '', 'The server ', code(server), ' has changed'), h('span', 'muted', size)),
    bounded(h('ul', 'catalog-changes', changes.map(changeItem)), size),
    facts([
      ['Workspace', [code(workspace), user && `, for ${user}`]],
      ['Digest', code(digest.slice(0, 16))],
    ]),
    h('footer', '', accept),
  );
}
