// The Integrity view: the verdict, each fault in its place, and how to prove the log to others.
import { findRecords, percentSearched } from './api.js';
import { recordRow } from './call.js';
import { alteredText, damageRow } from './damage.js';
import { button, complainIn, fill, h, icon } from './dom.js';
import { download } from './export.js';
import { source } from './notices.js';
import { report, verification } from './verdict.js';

/** @import { View } from './route.js' */

const FAULTS_AT_ONCE = 50;
const NEIGHBOURS = 4;

/** @param {string} title @param {import('./dom.js').Child[]} children */
const listCard = (title, ...children) =>
  h('section', { class: 'card list evidence', 'aria-label': title }, h('h2', '', title), ...children);

/** Verification ends at the first fault. This reads on, to name every one. @param {AbortSignal} signal */
function faultList(signal) {
  const [rows, foot] = [h('div', 'rows'), h('div', { class: 'foot', role: 'status' })];
  const card = listCard(source.restriction === '--from' ? 'Missing records' : 'Every fault', rows, foot);
  /** @param {number} [after] */
  async function showMore(after) {
    const { next } = await findRecords({ marks: 'only', after }, FAULTS_AT_ONCE, signal, (marks, slice) => {
      rows.append(...marks.map(damageRow));
      fill(foot, `Reading… ${100 - parseInt(percentSearched({ ...slice, next: slice.next ?? slice.last }))}%`);
    });
    fill(foot, next !== undefined && button('Show more', () => showMore(next).catch(complainIn(foot))));
    card.hidden = !rows.firstChild;
  }
  showMore().catch(complainIn(foot));
  return card;
}

/** The records on either side of a place, of every kind. @param {number} place @param {AbortSignal} signal */
function surroundings(place, signal) {
  const rows = h('div', 'rows');
  Promise.all([
    findRecords({ sort: 'newest', before: place, marks: 1 }, NEIGHBOURS, signal),
    findRecords({ after: place - 1, marks: 1 }, NEIGHBOURS + 1, signal),
  ]).then(([earlier, later]) => {
    // Both searches find a stretch that reaches across the place.
    const all = [...earlier.records.toReversed(), ...later.records];
    const distinct = new Map(all.map((record) => [`${record.event} ${record.seq} ${record.place}`, record]));
    fill(rows, [...distinct.values()].map((record) => [recordRow(record), alteredText(record)]));
  }, complainIn(rows));
  return listCard('Where it stands', rows);
}

function proveCard() {
  const trouble = h('div');
  return h(
    'section',
    'card proof',
    h('h2', '', 'Prove it to someone else'),
    h(
      'p',
      'muted',
      'This check takes the key from the log itself, so it cannot tell if the key’s holder rewrote everything. ' +
        'Keep the key and a checkpoint on another machine, and check a bundle against them there.',
    ),
    h('pre', '', 'postern audit key > key\npostern audit checkpoint > checkpoint\npostern audit verify BUNDLE --key key --checkpoint checkpoint'),
    source.restriction !== '--from' &&
      h('div', '', button([icon('download'), 'Download a signed bundle'], () => download('bundle').catch(complainIn(trouble)))),
    trouble,
  );
}

/** @type {View} */
export function proofView(root, { at }, signal) {
  const below = h('div');
  const place = Number(at);
  fill(root, h('header', 'title', h('h1', '', 'Integrity')), report, place > 0 && surroundings(place, signal), below);
  let shown = new AbortController();
  const draw = () => {
    shown.abort();
    shown = new AbortController();
    fill(below, verification.failed ? faultList(AbortSignal.any([signal, shown.signal])) : proveCard());
  };
  verification.addEventListener('change', draw, { signal });
  draw();
}
