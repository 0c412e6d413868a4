// The list of runs, and one run's timeline.
import { findRecords, follow } from './api.js';
import { callRow } from './call.js';
import { button, code, complainIn, emptyState, fill, h, icon } from './dom.js';
import { exportButton } from './export.js';
import { advice, filterBar, queryOf, rangePicker } from './filters.js';
import { count, duration, fullTime, lastName, plural, when } from './format.js';
import { prunedNotice } from './proof.js';
import { address, runAddress } from './route.js';
import { Summary } from './summary.js';
import { eventWords, inOrderOfTime } from './words.js';

/** @import { LogRecord } from './api.js' */
/** @import { View } from './route.js' */
/** @import { Tally } from './summary.js' */

const PAGE = 100;
const ANY_SPAN = { from: 0, to: 1 };

/** @param {Tally} tally */
function badges({ changes, refused, failed }) {
  return [
    changes > 0 && h('span', 'badge plain', `${count(changes)} could change things`),
    refused > 0 && h('span', 'badge bad', `${count(refused)} refused`),
    failed > 0 && h('span', 'badge warn', `${count(failed)} went wrong`),
  ];
}

/** @param {Tally} tally */
function runRow(tally) {
  const [session_id, user, ...rest] = tally.name.split('\n');
  const workspace = rest.join('\n');
  return h(
    'a',
    {
      class: 'row run',
      id: `run-${tally.name}`,
      href: runAddress({ session_id, user, workspace }),
    },
    h('time', { title: fullTime(tally.latest) }, when(tally.latest)),
    h(
      'span',
      'deed',
      h('span', 'tile', icon('runs')),
      h('span', 'lines', code(session_id), h('small', '', `${user} in ${lastName(workspace)}`)),
    ),
    h('span', '', plural(tally.calls, 'call')),
    h('span', 'badges', badges(tally)),
    h('span', 'took', tally.calls > 1 && duration(tally.latest - tally.earliest)),
  );
}

/** @type {View} */
export function runsView(root, settings, signal) {
  const query = queryOf(settings);
  const summary = new Summary({ ...query, by: 'run' }, ANY_SPAN);
  const filters = filterBar(settings);
  const [rows, foot] = [h('div', 'rows'), h('div', { class: 'foot', role: 'status' })];
  const head = h(
    'div',
    'row run head',
    h('span', '', 'Last call'),
    h('span', 'deed', 'Run'),
    h('span', '', 'Calls'),
    h('span', 'badges', 'Of these'),
    h('span', 'took', 'Lasted'),
  );
  let most = PAGE;

  function draw() {
    const runs = summary.group('run').sort((a, b) => b.latest - a.latest);
    const focused = document.activeElement?.id;
    fill(rows, runs.slice(0, most).map(runRow));
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    filters.offer(summary);
    const more = button('Show older runs', () => {
      most += PAGE;
      draw();
    });
    const none = !runs.length && emptyState('runs', 'No runs found', advice(settings));
    fill(
      foot,
      summary.progress ? `Counting… ${summary.progress}` : runs.length > most ? more : none,
    );
  }

  fill(
    root,
    h('header', 'title', h('h1', '', 'Runs'), rangePicker(settings)),
    filters.element,
    prunedNotice(query, signal),
    h('section', { class: 'card list', 'aria-label': 'Runs' }, head, rows, foot),
  );
  follow(() => summary.update(signal, draw), signal, complainIn(foot));
}

/** @param {LogRecord} record */
function eventRow(record) {
  const picture =
    record.event === 'approval' ? 'person' : record.event === 'review' ? 'model' : 'dot';
  return h(
    'div',
    'row event',
    h('time', { title: fullTime(record.timestamp) }, when(record.timestamp)),
    h(
      'span',
      'deed',
      h('span', `tile bare ${picture}`, icon(picture)),
      h('span', '', eventWords(record)),
    ),
  );
}

/** @type {View} */
export function runView(root, { run = '', user, workspace }, signal) {
  const query = { run, user, workspace };
  const summary = new Summary({ ...query, event: 'call' }, ANY_SPAN);
  const [rows, foot, totals] = [h('div', 'rows timeline'), h('div', 'foot'), h('p', 'badges')];
  /** The rows of calls that have begun, and not ended. @type {Map<string | undefined, Element>} */
  const running = new Map();
  let after = 0;
  let atEnd = true;
  let intent = '';

  /** @param {LogRecord} record */
  function add(record) {
    const isCall = record.event === 'call' || record.event === 'call.begin';
    const row = isCall ? callRow(record) : eventRow(record);
    const begun = isCall && running.get(record.call_id);
    if (isCall && !begun && record.intent && record.intent !== intent) {
      intent = record.intent;
      rows.append(
        h(
          'div',
          'row event aim',
          h('span'),
          h('span', '', 'The agent’s stated aim: ', h('q', '', intent)),
        ),
      );
    }
    if (begun) begun.replaceWith(row);
    else rows.append(row);
    if (record.event === 'call.begin') running.set(record.call_id, row);
    else if (isCall) running.delete(record.call_id);
  }

  async function showLater() {
    const { records, next } = await findRecords({ ...query, after }, 2 * PAGE, signal);
    after = records.at(-1)?.place ?? records.at(-1)?.seq ?? after;
    atEnd = next === undefined;
    inOrderOfTime(records).forEach(add);
    const more = button('Show later steps', () => {
      fill(foot, 'Loading…');
      showLater().catch(complainIn(foot));
    });
    fill(foot, atEnd ? !after && emptyState('runs', 'The log has no such run') : more);
  }

  const search = h(
    'a',
    { class: 'button', href: address('activity', { range: 'all', ...query }) },
    icon('search'),
    'Search this run',
  );
  fill(
    root,
    h(
      'header',
      'title',
      h('h1', '', h('a', { href: '#runs' }, 'Runs'), ' / ', run),
      search,
      exportButton(query),
    ),
    h(
      'div',
      'subtitle',
      workspace && h('p', 'muted', `${user ?? 'An agent'} in `, code(workspace)),
      totals,
    ),
    h('section', { class: 'card list', 'aria-label': 'Timeline' }, rows, foot),
  );
  const showTotals = () =>
    fill(
      totals,
      h('span', 'badge plain', plural(summary.tally('all').calls, 'call')),
      badges(summary.tally('all')),
    );
  follow(async () => atEnd && showLater(), signal, complainIn(foot));
  follow(() => summary.update(signal, showTotals), signal, complainIn(foot));
}
