// What a run, a turn or a call changed: the tree of files beside their differences.
import { ask, findRecords, follow, get, partOf } from './api.js';
import { ChangeTree, total } from './change-tree.js';
import { diffCard } from './diff.js';
import { button, code, complainIn, emptyState, fill, h, icon, visible } from './dom.js';
import { brief, count, when } from './format.js';
import { OPS, absolute, pathCode, readable, relative } from './paths.js';
import { address, change } from './route.js';
import { openUndo } from './undo.js';
import { deedOf } from './words.js';

/** @import { Listing } from './change-tree.js' */
/** @import { FileChange } from './diff.js' */
/** @import { Child } from './dom.js' */
/** @import { Op, Scope } from './paths.js' */
/** @import { Settings, View } from './route.js' */

const MOST_CALLS = 1000;

/** @param {Listing} listing */
function totals({ changes, bulk }) {
  /** @type {Partial<Record<Op, number>>} */
  const counts = {};
  for (const [op] of changes) counts[op] = (counts[op] ?? 0) + 1;
  const summed = bulk.reduce((sum, folder) => sum + total(folder.counts), 0);
  return [
    ...Object.entries(OPS).map(([op, [word, , tone]]) => {
      const number = counts[/** @type {Op} */ (op)];
      return number !== undefined && h('span', `badge ${tone}`, `${count(number)} ${word}`);
    }),
    summed > 0 && h('span', 'badge', `${count(summed)} in .git or ignored folders`),
  ];
}

/**
 * A menu of the run and its calls that changed files, and the way to add its turns.
 * @param {Settings} settings @param {AbortSignal} signal
 * @returns {[HTMLSelectElement, (turns: number) => void]}
 */
function scopePicker({ run, user, workspace, turn, call_id }, signal) {
  const chosen = call_id ? `call_id=${call_id}` : turn ? `turn=${turn}` : '';
  const whole = h('option', { value: '' }, 'The whole run');
  const given = h('option', { value: chosen }, call_id ? 'This call' : `Turn ${turn}`);
  const menu = h('select', { id: 'scope', class: chosen && 'set', 'aria-label': 'Whose changes' }, whole, chosen && given);
  menu.value = chosen;
  menu.onchange = () => change({ turn: '', call_id: '', path: '', ...Object.fromEntries(new URLSearchParams(menu.value)) });

  /** @param {string} label @param {string[][]} choices values and labels @param {Element} after */
  function add(label, choices, after) {
    if (choices.some(([value]) => value === chosen)) given.remove();
    const options = choices.map(([value, text]) => h('option', { value }, visible(text)));
    if (options.length) (after.isConnected ? after : whole).after(h('optgroup', { label }, options));
    menu.value = chosen;
  }
  findRecords({ run, user, workspace, event: 'call', topic: 'writers', sort: 'newest' }, MOST_CALLS, signal).then(({ records, next }) => {
    const choices = records
      .toReversed()
      .map((call) => [`call_id=${call.call_id}`, `${when(call.timestamp)} ${brief(h('span', '', deedOf(call)).textContent, 60)}`]);
    add(next === undefined ? 'One call' : 'One of the latest calls (open an earlier one from the run)', choices, menu.lastElementChild ?? whole);
  }, () => {}); // the run and its turns are on offer all the same
  const offer = (/** @type {number} */ turns) =>
    add('One turn', Array.from({ length: turns > 1 ? turns : 0 }, (_, i) => [`turn=${i + 1}`, `Turn ${i + 1} of ${turns}`]), whole);
  return [menu, offer];
}

/** @param {Listing} listing @param {Scope} scope @param {Child} what @param {string} label */
const undoButton = ({ read_only }, scope, what, label, kind = '') =>
  !read_only && button(label, () => openUndo(scope, what), kind);

/**
 * The differences below a path, some files at a time.
 * @param {Listing} listing @param {Scope} scope @param {AbortSignal} signal
 * @param {Promise<any>} [first] the first of them, if they were already asked for
 */
function differences(listing, scope, signal, first) {
  const [cards, foot] = [h('div', 'differences'), h('div', { class: 'more', role: 'status' })];
  /** @param {FileChange} file @param {boolean} alone */
  function card(file, alone) {
    const path = absolute(file.path, listing.workspace);
    const undo = undoButton(listing, { ...scope, path }, ['the change to ', pathCode(file.path)], 'Undo…', 'quiet');
    if (undo) undo.ariaLabel = visible(`Undo the change to ${readable(file.path)}`);
    return diffCard(file, undo, alone);
  }
  async function showMore(asked = ask('diffs', { ...scope, skip: cards.childElementCount }, signal)) {
    const pressed = foot.contains(document.activeElement);
    fill(foot, 'Comparing…');
    const { files, total: all } = await asked;
    cards.append(...files.map((/** @type {FileChange} */ file) => card(file, all === 1)));
    const left = all - cards.childElementCount;
    const more = button(`Show more files (${count(left)} left)`, () => showMore().catch(complainIn(foot)));
    const advice = scope.path ? 'This path has no change here.' : 'All of them are in .git, in ignored folders or outside the workspace. Pick one in the tree to look inside.';
    fill(foot, left > 0 ? more : !all && h('div', 'card', emptyState('read', 'No differences to show', advice)));
    if (pressed) more.focus({ preventScroll: true });
  }
  showMore(first).catch(complainIn(foot));
  return [cards, foot];
}

/** The tree beside the differences. `pick` shows those below a path. @param {Listing} listing @param {Scope} scope @param {AbortSignal} signal */
function browser(listing, scope, signal) {
  const tree = new ChangeTree(listing, scope);
  const pane = h('section', { 'aria-label': 'Differences' });
  const element = h('div', 'changes', tree.element, pane);
  let leave = new AbortController();

  /** @param {string | undefined} path @param {Promise<any>} [first] */
  function pick(path, first) {
    const name = path ? relative(path, listing.workspace) : '';
    const undo = undoButton(listing, { ...scope, path }, ['the changes in ', pathCode(name, true)], 'Undo this folder…');
    leave.abort();
    leave = new AbortController();
    tree.select(name);
    fill(
      pane,
      name && tree.hasFolder(name) && h('div', 'subtitle', h('h2', '', pathCode(name, true)), undo),
      differences(listing, { ...scope, path }, AbortSignal.any([signal, leave.signal]), first),
    );
    if (element.getBoundingClientRect().top < 0) element.scrollIntoView();
  }
  return { element, pick };
}

/**
 * Draws the changes as they are now.
 * @param {HTMLElement} root @param {Settings} settings @param {Element} news @param {AbortSignal} signal
 * @returns {{pick: (path?: string) => void, isEmpty: () => boolean}}
 */
function drawChanges(root, settings, news, signal) {
  const { run = '', user, workspace, turn, call_id } = settings;
  const scope = { run: call_id ?? run, user, workspace, turn: call_id ? undefined : turn };
  const what = call_id ? 'this call' : turn ? `turn ${turn}` : 'this run';
  const crumb = h('a', { href: address('run', { run, user, workspace }) }, run);
  const title = h('header', 'title', h('h1', '', h('a', { href: '#runs' }, 'Runs'), ' / ', crumb, ' / Changes'));
  const [menu, offer] = scopePicker(settings, signal);
  const badges = h('p', 'badges');
  const body = h('div', '', h('p', { class: 'more', role: 'status' }, 'Reading the journal…'));
  const place = workspace && h('p', 'muted', `${user ?? 'An agent'} in `, code(workspace));
  /** @type {ReturnType<typeof browser> | undefined} */
  let shown;
  let { path } = settings;
  let empty = false;
  // Each request reads the whole run, so the two go side by side.
  const first = ask('diffs', { ...scope, path, skip: 0 }, signal);
  first.catch(() => {}); // it is told of where it is awaited
  title.append(menu);
  fill(root, title, h('div', 'subtitle', place, badges), news, body);

  /** @param {Listing} listing */
  function draw(listing) {
    offer(listing.turns);
    fill(badges, totals(listing), listing.read_only && h('span', 'badge', 'Read-only: no undo'));
    empty = listing.changes.length + listing.bulk.length === 0;
    if (empty) {
      const why = listing.journaled
        ? `Every file is as ${what} found it.`
        : `The journal has nothing of ${what}: it changed no file, ${listing.read_only ? 'or this is a copy of the log alone, ' : ''}or it is older than undo.days and undo.bytes keep.`;
      fill(body, h('div', 'card', emptyState('check', 'No changes to show', why)));
      return;
    }
    title.append(undoButton(listing, scope, what, `Undo ${what}…`) || '');
    shown = browser(listing, scope, signal);
    fill(body, shown.element);
    shown.pick(path, path === settings.path ? first : undefined);
  }

  ask('changes', scope, signal).then(draw, ({ name, message }) => {
    if (name !== 'AbortError') fill(body, h('div', 'card', emptyState('alert', 'The changes cannot be shown', message)));
  });
  return {
    pick(picked) {
      path = picked;
      shown?.pick(path);
    },
    isEmpty: () => empty,
  };
}

/** A run that goes on never moves what is being read: it offers its newer changes. @type {View} */
export function changesView(root, settings, signal) {
  const { run, user, workspace, call_id } = settings;
  const news = h('div', { class: 'news', role: 'status' });
  let life = partOf(signal);
  /** @type {ReturnType<typeof drawChanges> | undefined} */
  let drawn;
  let seen = 0;

  function renew() {
    life.abort();
    life = partOf(signal);
    if (root.contains(document.activeElement)) root.focus({ preventScroll: true });
    fill(news);
    drawn = drawChanges(root, settings, news, life.signal);
  }
  async function look() {
    if (!drawn) {
      seen = await get('records', { sort: 'newest', limit: 1 }, signal).then(({ last }) => last);
      return renew();
    }
    const { records, last } = await findRecords({ run, user, workspace, call: call_id, event: 'change', after: seen }, 1, signal);
    seen = last;
    if (records.length === 0 || news.firstChild) return;
    if (drawn.isEmpty()) return renew();
    fill(news, h('p', 'notice cool', icon('write'), 'The run has changed files since this was read.', button('Show the latest', renew)));
  }
  follow(look, signal, (error) => complainIn(drawn ? news : root)(error));
  return (now) => {
    settings = now;
    drawn?.pick(now.path);
  };
}
