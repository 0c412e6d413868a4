// What agents did: charts, and a line for each call.
import { findRecords, follow, percentSearched } from './api.js';
import { recordRow } from './call.js';
import { charts } from './charts.js';
import { button, complainIn, emptyState, fill, h, icon } from './dom.js';
import { exportButton } from './export.js';
import { advice, filterBar, queryOf, rangePicker, refining, spanOf } from './filters.js';
import { prunedNotice } from './verdict.js';
import { MAX_BARS, Summary } from './summary.js';

/** @import { Query } from './api.js' */
/** @import { Settings, View } from './route.js' */

const PAGE = 50;
const SLOWEST = 200;
const MAX_LIVE_ROWS = 1000;

/** @param {Query} query @param {Settings} settings @param {AbortSignal} signal @param {() => void} onRows */
function recordList(query, settings, signal, onRows) {
  const noun = settings.kind ? 'records' : 'calls';
  const slowest = settings.sort === 'duration' && !settings.text && !settings.kind;
  const rows = h('div', { class: 'rows', 'aria-busy': 'true' });
  const foot = h('div', { class: 'foot', role: 'status' });
  let last = 0;

  /** @param {number} [before] */
  async function showOlder(before) {
    const firstNew = rows.children.length;
    const found = await findRecords(
      { ...query, sort: slowest ? 'duration' : 'newest', before, marks: 1 },
      slowest ? SLOWEST : PAGE,
      signal,
      (records, slice) => {
        rows.append(...records.map(recordRow));
        fill(foot, `Searching… ${percentSearched(slice)}`);
      },
    );
    last ||= found.last;
    rows.ariaBusy = null;
    onRows();
    const more = button(`Show older ${noun}`, () => showOlder(found.next).catch(complainIn(foot)));
    const none = !rows.children.length && emptyState('search', `No ${noun} found`, advice(settings));
    fill(foot, found.next ? more : none);
    if (before) /** @type {HTMLElement | undefined} */ (rows.children[firstNew])?.focus();
  }

  async function showNewer() {
    const found = await findRecords({ ...query, sort: 'newest', after: last, marks: 1 }, PAGE, signal);
    last = found.last;
    if (!found.records.length) return;
    if (found.next || !rows.children.length || rows.children.length > MAX_LIVE_ROWS) {
      fill(rows);
      last = 0;
      await showOlder();
    } else {
      rows.prepend(...found.records.map(recordRow));
    }
  }

  follow(async () => (!last ? showOlder() : slowest || showNewer()), signal, complainIn(foot));
  /** @param {string} label @param {string} sort @param {boolean} current */
  const sorter = (label, sort, current) =>
    h(
      'a',
      { id: `sort-${label}`, ...refining({ sort }), 'aria-current': current && 'true' },
      label,
      current && ' ↓',
    );
  const head = h(
    'div',
    'row call head',
    sorter('Time', '', !slowest),
    h('span', 'deed', 'What the agent did'),
    h('span', '', 'Outcome'),
    h('span', 'who', 'Who decided'),
    h('span', 'took', settings.text ? 'Took' : sorter('Took', 'duration', slowest)),
  );
  return h('section', { class: 'card list', 'aria-label': settings.kind ? 'Records' : 'Calls' }, !settings.kind && head, rows, foot);
}

/** A script's deletions, or an agent's own, are in no call's arguments. @param {Query} query @param {AbortSignal} signal */
async function changesNotice(query, signal) {
  if (query.event !== 'call' || !['file_delete', 'file_write'].includes(String(query.effect))) return undefined;
  const { records } = await findRecords({ ...query, event: 'change', sort: 'newest' }, 1, signal);
  const verb = query.effect === 'file_delete' ? 'deleted' : 'changed';
  const link = h('a', refining({ kind: 'change' }), `every file that Postern saw ${verb}`);
  return records.length > 0 && h('p', 'notice cool', icon('read'), h('span', '', 'This lists the calls that name such files. For those of scripts and agents too, see ', link, '.'));
}

/** @type {View} */
export function activityView(root, settings, signal) {
  const query = queryOf(settings);
  const filters = filterBar(settings, query, signal);
  const figures = charts();
  const [trouble, notice] = [h('div'), h('div')];
  const { promise: firstRows, resolve: onRows } = Promise.withResolvers();
  fill(
    root,
    h('header', 'title', h('h1', '', 'Activity'), rangePicker(settings), exportButton(query)),
    filters.element,
    prunedNotice(query, signal),
    trouble,
    !settings.kind && figures.element,
    notice,
    recordList(query, settings, signal, () => onRows(undefined)),
  );

  /** @type {Summary | undefined} */
  let summary;
  async function count() {
    if (!summary || summary.bars > MAX_BARS)
      summary = new Summary(queryOf(settings), await spanOf(settings, signal));
    const counted = summary;
    await counted.update(signal, () => {
      figures.draw(counted);
      filters.offer(counted);
    });
    if (counted.bars > MAX_BARS && counted.to < Date.now() - counted.step) await count();
  }
  // The console answers one request at a time, and the rows matter most.
  firstRows
    .then(() => {
      follow(count, signal, complainIn(trouble));
      return changesNotice(query, signal);
    })
    .then((found) => fill(notice, found), complainIn(trouble));
}
