// Calls that wait for a person. The supervisor holds the rules; this puts the questions.
import { post, sentence } from './api.js';
import { bounded } from './bounded.js';
import { button, code, emptyState, fill, h } from './dom.js';
import { begin, conclude, guarded, guardedArea, outcome, rest } from './guard.js';
import { requestParts } from './request.js';
import { ruleWords } from './rules.js';
import { savedSections } from './saved.js';

/** @import { Pending } from './request.js' */
/** @import { View } from './route.js' */
/** @typedef {'deny' | 'once' | 'run' | 'workspace'} Choice */

/** @type {Map<string, {request: Pending, card: HTMLElement}>} */
const queue = new Map();
const liveList = h('div', { class: 'requests', role: 'group', 'aria-label': 'Waiting calls' });
const leftList = h('div', 'requests');
const leftSection = h(
  'section',
  { class: 'left', 'aria-label': 'No longer waiting' },
  h('h2', '', 'No longer waiting'),
  h('p', 'muted', 'These calls have ended. An approval runs nothing: it is kept in case the agent tries again.'),
  leftList,
);
const state = h('div');
const saved = h('div', 'saved');
export const waitingBadge = h('span', 'count');
/** Fires `change` when the supervisor comes or goes. */
const supervisor = Object.assign(new EventTarget(), { apart: 'connecting' });
let page = '';
/** @type {{request: Pending, choice: Choice} | undefined} */
let deciding;

/** @param {string} problem */
function undecided(problem) {
  deciding = undefined;
  conclude(`Not done. ${sentence(problem)}`, 'bad');
}

/** @param {Pending} request @param {Choice} choice */
function decide(request, choice) {
  deciding = { request, choice };
  begin();
  post('decide', { page, id: request.id, choice }).catch((error) => undecided(error.message));
}

/** @param {string} grant the id of the rule that was saved, if any */
function decided(grant) {
  if (!deciding) return;
  const { request, choice } = deciding;
  deciding = undefined;
  const how = grant ? `, and saved the rule as ${grant}. You can revoke it below` : ', once';
  if (choice === 'deny') conclude(`Denied ${request.id}.`, 'good');
  else if (request.live) conclude(`Approved ${request.id}${how}.`, 'good');
  else conclude(`Nothing has run, since the call had ended. A repeat of ${request.id} is allowed${how}.`, 'warn');
}

/** @param {Pending} request @param {Choice} choice */
function reachOf({ run, workspace }, choice) {
  if (choice === 'workspace')
    return ['This rule would hold in ', code(workspace), ' until you revoke it:'];
  if (run) return ['This rule would hold for the run ', code(run), ':'];
  return [
    'This rule would hold for an hour, for calls from the command line in ',
    code(workspace),
    ':',
  ];
}

/** @param {Pending} request */
function whyOnlyOnce({ deletion, rule, kind }) {
  if (deletion) return 'A deletion can only be approved once.';
  return !rule && (kind ? 'This can only be approved once.' : 'No saved rule can cover this call.');
}

/** @param {Pending} request */
function buttons(request) {
  const foot = h('footer', { tabindex: -1 });

  /** @param {Choice} choice */
  function showRule(choice) {
    const rule = h('div', '', h('h4', '', ruleWords(request.rule)), h('pre', '', request.rule));
    fill(
      foot,
      h('div', 'rule', h('p', 'muted', reachOf(request, choice)), bounded(rule, 'A long rule')),
      guarded('Save the rule and allow', () => decide(request, choice), 'primary'),
      button('Back', () => choices().focus()),
    ).focus();
    rest();
  }

  function choices() {
    const onlyOnce = whyOnlyOnce(request);
    const once = () => decide(request, 'once');
    rest();
    return fill(
      foot,
      request.live ? guarded('Allow once', once, 'primary') : guarded('Allow a repeat', once),
      guarded('Deny', () => decide(request, 'deny'), 'danger'),
      onlyOnce
        ? h('span', 'muted', onlyOnce)
        : [
            guarded('Allow for this run…', () => showRule('run')),
            guarded('Allow in this workspace…', () => showRule('workspace')),
          ],
    );
  }
  return choices();
}

/** @param {string} id */
function remove(id) {
  const card = queue.get(id)?.card;
  if (card?.contains(document.activeElement)) guardedArea.closest('main')?.focus({ preventScroll: true });
  card?.remove();
  queue.delete(id);
  rest();
}

/** After the others that are as live as it. @param {Pending} request */
function add(request) {
  remove(request.id);
  const attributes = { class: 'card request', 'aria-label': `Request ${request.id}` };
  const card = h('article', attributes, ...requestParts(request), buttons(request));
  (request.live ? liveList : leftList).append(card);
  queue.set(request.id, { request, card });
}

function refresh() {
  const waiting = liveList.childElementCount;
  fill(waitingBadge, waiting > 0 && String(waiting));
  document.title = `${waiting ? `(${waiting}) ` : ''}Postern`;
  const [picture, title, words] = supervisor.apart
    ? ['clock', 'Not watching for requests', sentence(supervisor.apart)]
    : ['check', 'Nothing is waiting', 'While this page is open, calls that need approval wait here for you.'];
  fill(state, !waiting && h('div', 'card', emptyState(/** @type {any} */ (picture), title, h('p', '', words))));
  leftSection.hidden = !leftList.childElementCount;
}

/** @param {string} apart why the queue cannot be seen, or "" */
function setApart(apart) {
  const changed = apart !== supervisor.apart;
  supervisor.apart = apart;
  if (changed) supervisor.dispatchEvent(new Event('change'));
}

/** @param {{kind: string, text: string, request: Pending}} notification */
export function hearApprovals({ kind, text, request }) {
  const known = queue.get(text)?.request;
  if (kind === 'hello') page = text;
  if (kind === 'watching') setApart('');
  if (kind === 'gone') remove(text);
  if (kind === 'decided') decided(text);
  if (kind === 'undecided') undecided(text);
  if (kind === 'request') add(request);
  if (known && (kind === 'live' || kind === 'left')) add(Object.assign(known, { live: kind === 'live' }));
  if (kind === 'apart') {
    setApart(text);
    [...queue.keys()].forEach(remove);
    if (deciding) conclude('The connection broke before the decision was confirmed.', 'bad');
    deciding = undefined;
  }
  refresh();
}

/** @type {View} */
export function approvalsView(root, _settings, signal) {
  fill(guardedArea, state, liveList, leftSection, saved);
  fill(root, h('header', 'title', h('h1', '', 'Approvals')), fill(outcome), guardedArea);
  let shown = new AbortController();
  const showSaved = () => {
    shown.abort();
    shown = new AbortController();
    fill(saved, !supervisor.apart && savedSections(AbortSignal.any([signal, shown.signal])));
  };
  supervisor.addEventListener('change', showSaved, { signal });
  showSaved();
  refresh();
  rest();
}
