// The list of runs.
import { follow } from './api.js';
import { button, code, complainIn, emptyState, fill, h, icon, keepFocus } from './dom.js';
import { advice, filterBar, queryOf, rangePicker } from './filters.js';
import { count, duration, fullTime, lastName, plural, when } from './format.js';
import { prunedNotice } from './verdict.js';
import { runAddress } from './route.js';
import { ANY_SPAN, Summary } from './summary.js';

/** @import { View } from './route.js' */
/** @import { Tally } from './summary.js' */

const PAGE = 100;

/** @param {Tally} tally */
function badges({ changes, connections, refused, stopped, failed }) {
  return [
    changes > 0 && h('span', 'badge plain', `${count(changes)} could change things`),
    connections > 0 && h('span', 'badge cool', plural(connections, 'connection')),
    refused + stopped > 0 && h('span', 'badge bad', `${count(refused + stopped)} refused`),
    failed > 0 && h('span', 'badge warn', `${count(failed)} went wrong`),
  ];
}

/** @param {Tally} tally */
function runRow(tally) {
  const [session_id, account, ...rest] = tally.name.split('\n');
  const [user, workspace] = [tally.caller ?? account, rest.join('\n')];
  const title = tally.prompt ? h('q', '', tally.prompt) : code(session_id);
  const where = `${user} in ${lastName(workspace)}${tally.prompt ? ` · ${session_id}` : ''}`;
  return h(
    'a',
    { class: 'row run', href: runAddress({ session_id, user, workspace }) },
    h('time', { title: fullTime(tally.latest) }, when(tally.latest)),
    h('span', 'deed', h('span', 'tile', icon('runs')), h('span', 'lines', title, h('small', '', where))),
    h('span', '', plural(tally.calls, 'call')),
    h('span', 'badges', badges(tally)),
    h('span', 'took', tally.latest > tally.earliest && duration(tally.latest - tally.earliest)),
  );
}

/** @type {View} */
export function runsView(root, settings, signal) {
  const query = queryOf({ ...settings, kind: 'all' });
  const summary = new Summary({ ...query, by: 'run' }, ANY_SPAN);
  const filters = filterBar(settings, query, signal);
  const [rows, foot] = [h('div', 'rows'), h('div', { class: 'foot', role: 'status' })];
  const head = h(
    'div',
    'row run head',
    h('span', '', 'Last step'),
    h('span', 'deed', 'Run'),
    h('span', '', 'Calls'),
    h('span', 'badges', 'What happened'),
    h('span', 'took', 'Lasted'),
  );
  let most = PAGE;

  function draw() {
    const runs = summary.group('run').sort((a, b) => b.latest - a.latest);
    keepFocus(rows, () => fill(rows, runs.slice(0, most).map(runRow)));
    filters.offer(summary);
    const more = button('Show older runs', () => {
      most += PAGE;
      draw();
      /** @type {HTMLElement} */ (rows.children[most - PAGE]).focus();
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
