// Calls that wait for a person. The supervisor holds the rules; this puts the questions.
import { post } from './api.js';
import { argumentList } from './call.js';
import { button, code, emptyState, facts, fill, h, icon } from './dom.js';
import { clock } from './format.js';
import { ruleWords } from './words.js';

/** @import { Argument } from './api.js' */
/** @import { View } from './route.js' */
/**
 * For a command `server` is "", and its text is the one argument. `run` is "" for the command line.
 * One at the boundary has a `question`, and no `tool` if a server asks.
 * @typedef {{id: string, created: number, workspace: string, user: string, run: string,
 *   server: string, tool: string, cwd: string, paths: string[], reason: string, deletion: boolean,
 *   rule: string, question: string, details: string[], arguments: Argument[]}} Pending
 */
/** @typedef {'deny' | 'once' | 'run' | 'workspace'} Choice */

// After anything moves, the buttons rest, so a click meant for one request cannot approve another.
const QUIET_MS = 700;

/** @type {Map<string, HTMLElement>} */
const cards = new Map();
const list = h('fieldset', { class: 'requests', 'aria-label': 'Waiting calls' });
const state = h('div');
const outcome = h('div', { role: 'status', tabindex: -1 });
export const waitingBadge = h('span', 'count');
let page = '';
let apart = 'connecting';
/** @type {{id: string, choice: Choice} | undefined} */
let deciding;
let restTimer = 0;

function rest() {
  list.setAttribute('aria-disabled', 'true');
  clearTimeout(restTimer);
  restTimer = setTimeout(() => deciding || list.removeAttribute('aria-disabled'), QUIET_MS);
}

/** @param {string} label @param {() => void} act */
const guarded = (label, act, kind = '') =>
  button(label, () => list.hasAttribute('aria-disabled') || act(), kind);

/** @param {string} text @param {boolean} worked */
function conclude(text, worked) {
  deciding = undefined;
  fill(
    outcome,
    h('p', `notice ${worked ? 'good' : 'bad'}`, icon(worked ? 'check' : 'alert'), text),
  );
  // Never on a button: a held key must not decide the next request.
  if (outcome.isConnected) outcome.focus();
  rest();
}

/** @param {string} id @param {Choice} choice */
function decide(id, choice) {
  deciding = { id, choice };
  rest();
  post('decide', { page, id, choice }).catch((error) =>
    conclude(`Not done: ${error.message}.`, false),
  );
}

/** @param {string} grant the id of the rule that was saved, if any */
function decided(grant) {
  const saved = `, and saved the rule. “postern grants revoke ${grant}” takes it back`;
  const words =
    deciding?.choice === 'deny'
      ? `Denied ${deciding.id}`
      : `Approved ${deciding?.id}${grant ? saved : ', once'}`;
  conclude(`${words}.`, true);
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
function buttons(request) {
  const { id, deletion, rule } = request;
  const foot = h('footer', { tabindex: -1 });

  /** @param {Choice} choice */
  function showRule(choice) {
    const back = button('Back', () => choices().focus());
    const save = guarded('Save the rule and allow', () => decide(id, choice), 'primary');
    fill(
      foot,
      h(
        'div',
        'rule',
        h('p', 'muted', reachOf(request, choice)),
        h('h3', '', ruleWords(rule)),
        h('pre', '', rule),
      ),
      save,
      back,
    ).focus();
    rest();
  }

  function choices() {
    const onlyOnce = deletion
      ? 'A deletion can only be approved once.'
      : !rule && 'No saved rule can cover this call.';
    rest();
    return fill(
      foot,
      guarded('Allow once', () => decide(id, 'once'), 'primary'),
      guarded('Deny', () => decide(id, 'deny'), 'danger'),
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

/** All of it is shown, and the facts come last, next to the buttons. @param {Pending} request */
function card(request) {
  const { id, server, tool, deletion } = request;
  const picture = deletion ? 'trash' : server ? 'write' : 'command';
  const asker = server ? ['The server ', code(server)] : ['A command'];
  const title = request.question
    ? [...asker, ` wants to ${request.question}`]
    : server
      ? ['An agent wants to call ', code(tool)]
      : 'An agent wants to run a command';
  return h(
    'article',
    { class: 'card request', 'aria-label': `Request ${id}` },
    h(
      'header',
      '',
      h('span', `tile ${picture}`, icon(picture)),
      h('h2', '', title),
      deletion && h('span', 'badge bad', 'Deletes files'),
      h('span', 'muted', `${id} · ${clock(request.created)}`),
    ),
    tool && argumentList(request.arguments),
    facts([
      ['Exactly', request.details.map((line) => h('div', '', code(line)))],
      ['Tool', server && tool && [code(tool), ', of the server ', code(server)]],
      ['Folder', request.cwd && code(request.cwd)],
      [deletion ? 'Deletes' : 'Paths', request.paths.map((path) => h('div', '', code(path)))],
      ['Workspace', code(request.workspace)],
      ['Run', [request.run ? code(request.run) : 'The command line', `, for ${request.user}`]],
      ['Why it asks', request.reason],
    ]),
    buttons(request),
  );
}

function refresh() {
  fill(waitingBadge, cards.size > 0 && String(cards.size));
  document.title = `${cards.size ? `(${cards.size}) ` : ''}Postern`;
  const empty = apart
    ? emptyState(
        'clock',
        'Not watching for requests',
        h('p', '', `${apart[0].toUpperCase()}${apart.slice(1).replace(/\.?$/, '.')}`),
      )
    : emptyState(
        'check',
        'Nothing is waiting',
        h('p', '', 'While this page is open, calls that need approval wait here for you.'),
      );
  fill(state, !cards.size && h('div', 'card', empty));
}

/** @param {string} id */
function remove(id) {
  cards.get(id)?.remove();
  cards.delete(id);
  rest();
}

/** @param {{kind: string, text: string, request: Pending}} notification */
export function hearApprovals({ kind, text, request }) {
  if (kind === 'hello') page = text;
  if (kind === 'watching') apart = '';
  if (kind === 'gone') remove(text);
  if (kind === 'decided') decided(text);
  if (kind === 'undecided') conclude(`Not done: ${text}.`, false);
  if (kind === 'request') cards.set(request.id, list.appendChild(card(request)));
  if (kind === 'apart') {
    apart = text;
    [...cards.keys()].forEach(remove);
    if (deciding) conclude('The connection broke before the decision was confirmed.', false);
  }
  refresh();
}

/** @type {View} */
export function approvalsView(root) {
  fill(root, h('header', 'title', h('h1', '', 'Approvals')), fill(outcome), state, list);
  refresh();
  rest();
}
