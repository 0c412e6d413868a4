// What agents did: charts, and a line for each call.
import { findRecords, follow, percentSearched } from './api.js';
import { callRow } from './call.js';
import { charts } from './charts.js';
import { button, complainIn, emptyState, fill, h } from './dom.js';
import { exportButton } from './export.js';
import { advice, filterBar, queryOf, rangePicker, spanOf } from './filters.js';
import { prunedNotice } from './proof.js';
import { addressWith } from './route.js';
import { MAX_BARS, Summary } from './summary.js';

/** @import { Query } from './api.js' */
/** @import { Settings, View } from './route.js' */

const PAGE = 50;
const SLOWEST = 200;
const MAX_LIVE_ROWS = 1000;

/** @param {Query} query @param {Settings} settings @param {AbortSignal} signal */
function callList(query, settings, signal) {
  const slowest = settings.sort === 'duration' && !settings.text;
  const rows = h('div', 'rows');
  const foot = h('div', { class: 'foot', role: 'status' });
  let last = 0;

  /** @param {number} [before] */
  async function showOlder(before) {
    const firstNew = rows.children.length;
    const found = await findRecords(
      { ...query, sort: slowest ? 'duration' : 'newest', before },
      slowest ? SLOWEST : PAGE,
      signal,
      (records, slice) => {
        rows.append(...records.map(callRow));
        fill(foot, `Searching… ${percentSearched(slice)}`);
      },
    );
    last ||= found.last;
    const more = button('Show older calls', () => showOlder(found.next).catch(complainIn(foot)));
    const none = !rows.children.length && emptyState('search', 'No calls found', advice(settings));
    fill(foot, found.next ? more : none);
    if (before) /** @type {HTMLElement | undefined} */ (rows.children[firstNew])?.focus();
  }

  async function showNewer() {
    const found = await findRecords({ ...query, sort: 'newest', after: last }, PAGE, signal);
    last = found.last;
    if (!found.records.length) return;
    if (found.next || !rows.children.length || rows.children.length > MAX_LIVE_ROWS) {
      fill(rows);
      last = 0;
      await showOlder();
    } else {
      rows.prepend(...found.records.map(callRow));
    }
  }

  follow(async () => (!last ? showOlder() : slowest || showNewer()), signal, complainIn(foot));
  /** @param {string} label @param {string} sort @param {boolean} current */
  const sorter = (label, sort, current) =>
    h(
      'a',
      { id: `sort-${label}`, href: addressWith({ sort }), 'aria-current': current && 'true' },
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
  return h('section', { class: 'card list', 'aria-label': 'Calls' }, head, rows, foot);
}

/** @type {View} */
export function activityView(root, settings, signal) {
  const query = queryOf(settings);
  const filters = filterBar(settings);
  const figures = charts();
  const trouble = h('div');
  fill(
    root,
    h('header', 'title', h('h1', '', 'Activity'), rangePicker(settings), exportButton(query)),
    filters.element,
    prunedNotice(query, signal),
    trouble,
    figures.element,
    callList(query, settings, signal),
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
  follow(count, signal, complainIn(trouble));
}
