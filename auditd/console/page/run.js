// One run: its story in cards, and below them its steps.
import { findRecords, follow, partOf } from './api.js';
import { TOPICS, cards, stepsAddress } from './cards.js';
import { button, code, complainIn, emptyState, fill, h, icon, keepFocus } from './dom.js';
import { exportButton } from './export.js';
import { brief, count, dayAndClock, duration, plural } from './format.js';
import { address, addressWith } from './route.js';
import { Story } from './story.js';
import { timeline } from './timeline.js';
import { REFUSALS, lookUp, shortPath } from './words.js';

/** @import { Query } from './api.js' */
/** @import { Settings, View } from './route.js' */

// The settings that choose steps. A change of these alone leaves the cards as they are.
export const STEP_SETTINGS = ['topic', 'name', 'after', 'before'];
const REDRAW_MS = 250;
const TABS = {
  '': 'Main steps',
  files: 'Files',
  hosts: 'Hosts',
  programs: 'Programs',
  refusals: 'Refused',
  approvals: 'Approvals',
  all: 'Every record',
};

/** @param {Story} story @param {Settings} run */
function overview(story, { user, workspace }) {
  const course = (/** @type {string} */ name) => story.entry('course', name);
  const calls = story.entries('calls');
  const total = (/** @type {(status: string) => boolean} */ test) =>
    calls.reduce((all, entry) => all + (test(entry.name) ? entry.count : 0), 0);
  const failed = total((status) => status !== 'ok' && !REFUSALS.includes(status));
  const agent = course('launch')?.record?.agent ?? calls[0]?.record?.client_type;
  const caller = course('run.start')?.record?.user ?? user;
  const [exit, gaps] = [course('exit')?.record, course('gap')?.count];
  const lasted = story.latest > story.earliest && `, for ${duration(story.latest - story.earliest)}`;
  return [
    h(
      'p',
      'muted',
      agent ? code(agent) : 'An agent',
      caller && ` for ${caller}`,
      workspace && [' in ', code(workspace)],
      story.latest > 0 && [` · ${dayAndClock(story.earliest)}`, lasted],
    ),
    h(
      'p',
      'badges',
      !story.whole && h('span', 'badge plain counting', 'Still counting…'),
      h('span', 'badge plain', plural(total(() => true), 'call')),
      failed > 0 && h('span', 'badge warn', `${count(failed)} went wrong`),
      exit?.status > 0 && h('span', 'badge warn', `The agent ended with status ${exit?.status}`),
      story.whole && !course('run.start') && h('span', 'badge warn', 'Its start is not in this log'),
      gaps !== undefined && h('span', 'badge warn', `${plural(gaps, 'gap')} in its log`),
    ),
  ];
}

/** @param {Query} query @param {Settings} settings @param {AbortSignal} signal */
function steps(query, { topic = '', name, after, before, run, user, workspace }, signal) {
  const known = lookUp(TABS, topic) || lookUp(TOPICS, topic) ? topic : '';
  const tabs = Object.entries(TABS).map(([each, label]) => {
    const href = stepsAddress({ topic: each, after, before });
    return h('a', { id: `steps-${each}`, href, 'aria-current': each === known && 'true' }, label);
  });
  const chip = (/** @type {string} */ label, /** @type {Settings} */ rest) =>
    button([label, icon('close')], () => (location.hash = stepsAddress(rest)), 'set');
  const isId = /^[0-9a-f-]{36}$/.test(name ?? '');
  const chosen = { topic: known === 'all' ? undefined : known || 'main', name, after, before };
  return [
    h(
      'header',
      '',
      h('h2', '', 'Steps'),
      name && chip(isId ? 'Just this one' : brief(shortPath(name, { workspace }), 60), { topic, after, before }),
      known === 'files' && h('a', { href: address('changes', { run, user, workspace, path: name }) }, 'Show the diff'),
      after && chip('One prompt', { topic, name }),
      h('nav', { class: 'segments', 'aria-label': 'Which steps' }, tabs),
    ),
    timeline({ ...query, ...chosen }, signal),
  ];
}

/** An undo is a person's deed, and so is recorded outside the run. @param {Settings} run @param {AbortSignal} signal */
async function undoNotice({ run, workspace }, signal) {
  const query = { event: 'undo', workspace, sort: 'newest' };
  const { records } = await findRecords({ ...query, contains: run }, 1, signal);
  const begin = records.find(({ of }) => of === run);
  const end = begin && (await findRecords({ ...query, call: begin.call_id }, 1, signal)).records[0];
  if (end?.action !== 'done') return undefined;
  const link = h('a', { href: addressWith({ call: end.call_id }) }, 'undid changes of this run');
  return h('p', 'notice cool', icon('person'), h('span', '', `${end.user} `, link, ` on ${dayAndClock(end.timestamp)}.`));
}

/** Postern names an HTTP caller's run, and records its connections under the listener's account. @param {Settings} run @param {AbortSignal} signal @returns {Promise<Query | undefined>} */
async function findRun(run, signal) {
  const [first] = (await findRecords({ ...run, user: undefined }, 1, signal)).records;
  return first && (first.account ? { ...run, user: undefined } : run);
}

/** @type {View} */
export function runView(root, settings, signal) {
  const run = { run: settings.run ?? '', user: settings.user, workspace: settings.workspace };
  const [actions, subtitle, trouble] = [h('div', 'actions'), h('div', 'subtitle'), h('div')];
  const [undone, topics] = [h('div'), h('div', 'topics')];
  const list = h('section', { class: 'card list run-steps', 'aria-label': 'Steps', tabindex: -1 });
  const heading = h('h1', '', h('a', { href: '#runs' }, 'Runs'), ' / ', h('span', run.run.length > 24 ? 'long' : '', run.run));
  fill(root, h('header', 'title', heading, actions), subtitle, trouble, undone, topics, list);
  /** @type {Query | undefined} */
  let query;
  let stepsShown = partOf(signal);
  let redraw = () => {};

  function showSteps() {
    stepsShown.abort();
    stepsShown = partOf(signal);
    if (query) keepFocus(list, () => fill(list, ...steps(query ?? {}, settings, stepsShown.signal)));
  }

  /** @param {Query} found */
  function tell(found) {
    const story = new Story(found);
    const telling = { story, run, signal, unfolded: new Set(), calls: new Map(), redraw: () => redraw() };
    let drawn = -Infinity;
    let stale = false;
    redraw = () => {
      fill(subtitle, overview(story, run));
      keepFocus(topics, () => fill(topics, cards(telling)));
      [drawn, stale] = [performance.now(), false];
    };
    // A large run comes in many slices, and each drawing goes through all that has come.
    const changed = () => (performance.now() - drawn < REDRAW_MS ? (stale = true) : redraw());
    const update = async () => {
      await story.update(signal, changed);
      if (stale) redraw();
    };
    follow(update, signal, complainIn(trouble));
  }

  async function open() {
    if (query) return;
    query = run.run ? await findRun(run, signal) : undefined;
    fill(trouble, !query && emptyState('runs', 'The log has no such run'));
    if (!query) return;
    const href = address('activity', { range: 'all', kind: 'all', ...run, user: /** @type {string} */ (query.user) });
    fill(actions, h('a', { class: 'button', href }, icon('search'), 'Search this run'), exportButton(query));
    tell(query);
    follow(async () => undone.firstChild ?? fill(undone, await undoNotice(run, signal)), signal, complainIn(undone));
    showSteps();
  }
  follow(open, signal, complainIn(trouble));

  return (changed) => {
    settings = changed;
    redraw();
    showSteps();
    if (list.contains(document.activeElement)) return;
    list.focus({ preventScroll: true });
    list.scrollIntoView();
  };
}
