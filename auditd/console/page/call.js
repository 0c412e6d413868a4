// One call: as a line in a list, and as its whole story.
import { findRecords, follow, get } from './api.js';
import { checkedRow } from './damage.js';
import { code, complainIn, facts, fill, h, icon, openDialog } from './dom.js';
import { EVENTS, eventWords, isRefusal } from './events.js';
import { clock, duration, fullTime, lastName, plural, when } from './format.js';
import { address, addressWith, here, runAddress } from './route.js';
import {
  decisionOf,
  deedOf,
  effectIcon,
  inOrderOfTime,
  lookUp,
  statusBadge,
  statusOf,
  toolOf,
} from './words.js';

/** @import { Argument, LogRecord } from './api.js' */
/** @import { Child } from './dom.js' */

const MAX_STEPS = 100;

/** @param {LogRecord} call */
function callRow(call) {
  const { picture, who, how } = decisionOf(call);
  const changed = call.side_effect?.changed ? `${plural(call.side_effect.changed, 'path')} changed · ` : '';
  const where = `${changed}${toolOf(call)} · ${call.client_type ?? call.user} in ${lastName(call.workspace)}`;
  return h(
    'a',
    { class: 'row call', href: addressWith({ call: call.call_id }) },
    h('time', { title: fullTime(call.timestamp) }, when(call.timestamp)),
    h(
      'span',
      'deed',
      effectIcon(call),
      h('span', 'lines', h('span', '', deedOf(call)), h('small', '', where)),
    ),
    h('span', '', statusBadge(call)),
    h(
      'span',
      `who ${picture}`,
      icon(picture),
      h('span', 'lines', h('span', '', who), h('small', '', how)),
    ),
    h('span', 'took', duration(call.result?.duration_ms)),
  );
}

/** It links to its call, or else to its run, unless that is on the screen. @param {LogRecord} record */
function eventRow(record) {
  const [picture] = lookUp(EVENTS, record.event) ?? ['dot'];
  const ofRun = record.session_id && here().view !== 'run' && runAddress(record);
  const href = record.call_id ? addressWith({ call: record.call_id }) : ofRun || undefined;
  return h(
    href ? 'a' : 'div',
    { class: 'row event', href, tabindex: href ? undefined : -1 },
    h('time', { title: fullTime(record.timestamp) }, when(record.timestamp)),
    h(
      'span',
      'deed',
      h('span', `tile bare ${isRefusal(record) ? 'bad' : picture}`, icon(picture)),
      h('span', '', eventWords(record)),
    ),
  );
}

/** Any record, as a line in a list. @param {LogRecord} record */
export const recordRow = (record) =>
  checkedRow(record, ['call', 'call.begin'].includes(record.event) ? callRow : eventRow);

/** @param {Argument[]} all */
export function argumentList(all) {
  const rows = all.map(({ name, text, is_text }) => [
    name && h('dt', '', code(name), !is_text && h('small', '', ' (not text)')),
    h('dd', '', h('pre', '', text)),
  ]);
  return all.length ? h('dl', 'arguments', rows) : h('p', 'muted', 'None.');
}

/** The text that the agent got back. @param {string} receipt */
function answerIn(receipt) {
  try {
    const result = JSON.parse(receipt);
    /** @type {any[]} */
    const parts = result.content;
    return (
      parts
        .map((part) => (typeof part.text === 'string' ? part.text : `(${part.type})`))
        .join('\n') || receipt
    );
  } catch {
    return receipt;
  }
}

/** @param {string} title @param {Child[]} children */
const section = (title, ...children) => h('section', '', h('h3', '', title), ...children);

/** @param {LogRecord} call @param {LogRecord[]} steps @param {boolean} usersIntent */
function decisionCard(call, steps, usersIntent) {
  const { allowed, picture, who, why } = decisionOf(call);
  const { rule, decided_by, grant_id } = call.permission_check ?? {};
  const review = steps.findLast(({ event }) => event === 'review');
  const asked = decided_by === 'person' || call.result?.status === 'needs_approval';
  const heading =
    picture === 'person'
      ? `${allowed ? 'Allowed' : 'Denied'} by ${who}`
      : `${allowed ? 'Allowed' : 'Refused'}: ${who.toLowerCase()}`;
  return h(
    'section',
    `decision ${allowed ? 'good' : 'bad'}`,
    h('h3', '', icon(picture), picture === 'clock' ? 'Nobody approved it' : decided_by === 'undecided' ? who : heading),
    h('p', '', why),
    facts([
      [
        asked ? 'Why it asked' : 'Rule',
        rule === 'unmatched: ask' ? asked && 'No rule allows it.' : !(allowed && picture === 'model') && rule && code(rule),
      ],
      ['Saved approval', grant_id && code(grant_id)],
      [review?.verdict === 'unavailable' ? 'Why no review' : 'Model’s reason', review?.reason],
      [usersIntent ? `${call.user} asked` : 'Agent’s stated aim', call.intent && h('q', 'prompt', call.intent)],
    ]),
  );
}

/** @param {LogRecord} record */
const runOf = ({ session_id, user, workspace }) => ({ run: session_id, user, workspace });

/** @param {LogRecord} call @param {LogRecord[]} steps */
function circumstances(call, steps) {
  const changed = call.side_effect?.changed ?? steps.filter(({ event }) => event === 'change').length;
  /** @type {string[]} */
  const paths = call.side_effect?.target ?? [];
  const pathLink = (/** @type {string} */ target) =>
    h(
      'div',
      '',
      h(
        'a',
        { href: address('activity', { range: 'all', target }), title: 'Every call on this path' },
        code(target),
      ),
    );
  /** @type {{name: string, bytes: number}[]} */
  const attachments = call.result?.attachments ?? [];
  return facts([
    ['Paths', paths.length > 0 && h('div', 'paths', paths.map(pathLink))],
    ['Changed', changed > 0 && h('a', { href: address('changes', { ...runOf(call), call_id: call.call_id }) }, 'Diff and undo')],
    ['When', fullTime(call.timestamp)],
    [
      'Took',
      duration(call.result?.duration_ms) +
        (call.attempt > 1 ? `, in ${call.attempt} attempts` : ''),
    ],
    ['Tool', code(toolOf(call))],
    ['Agent', `${call.client_type ?? 'An agent'}, for ${call.user}`],
    ['Workspace', code(call.workspace)],
    ['Run', h('a', { href: runAddress(call) }, code(call.session_id))],
    ['Call', code(call.call_id ?? '')],
    [
      'Attachments',
      attachments.map(({ name, bytes }) => h('div', '', code(name), `, ${plural(bytes, 'byte')}`)),
    ],
  ]);
}

/** @param {LogRecord[]} steps */
function stepList(steps) {
  const item = (/** @type {LogRecord} */ step) =>
    h('li', '', h('time', '', clock(step.timestamp)), h('span', '', eventWords(step)));
  const href = address('activity', { range: 'all', kind: 'all', call_id: steps[0].call_id });
  const rest = steps.length >= MAX_STEPS && h('p', '', h('a', { href }, 'All of its steps'));
  return section('Step by step', h('ol', 'steps', inOrderOfTime(steps).map(item)), rest);
}

/** The approval that it used, and other tries of it. @param {LogRecord[]} records */
function relatedList(records) {
  const item = (/** @type {LogRecord} */ record) => {
    const href = addressWith({ call: record.call_id });
    const words =
      record.event === 'call'
        ? [h('a', { href }, deedOf(record)), ' ', statusBadge(record)]
        : eventWords(record);
    return h('li', '', h('time', '', when(record.timestamp)), h('span', '', words));
  };
  return section('Related', h('ol', 'steps', inOrderOfTime(records).map(item)));
}

/**
 * @param {LogRecord} call @param {LogRecord[]} steps
 * @param {{arguments: Argument[], related: LogRecord[], receipt: string, line: string}} more
 * @param {boolean} usersIntent
 */
function story(call, steps, more, usersIntent) {
  const answer = answerIn(more.receipt) || call.result?.output_summary;
  const sent = call.result?.sent === false ? ' Nothing was sent to the tool.' : '';
  const limit = call.result?.timeout ? ` It met the ${call.result.timeout} limit.` : '';
  return [
    h('div', 'headline', effectIcon(call), h('p', '', deedOf(call, 400))),
    h('p', 'outcome', statusBadge(call), statusOf(call)[2] + limit + sent),
    decisionCard(call, steps, usersIntent),
    circumstances(call, steps),
    section('What the agent sent', argumentList(more.arguments)),
    answer && statusOf(call)[0] !== 'Allowed' && section('What it got back', h('pre', { class: 'limited', tabindex: 0 }, answer)),
    stepList(steps),
    more.related.length > 0 && relatedList(more.related),
    h('details', '', h('summary', '', `Record ${call.seq}, as stored`), h('pre', '', more.line)),
  ];
}

/** Whether its intent is a prompt, or came with `postern run --intent`. @param {LogRecord} call @param {AbortSignal} signal */
async function hasUsersIntent(call, signal) {
  if (!call.intent) return false;
  const before = call.place ?? call.seq;
  const [start] = (await findRecords({ ...runOf(call), event: 'run.start', before }, 1, signal)).records;
  if (start?.intent === call.intent) return true;
  // A later prompt may have come while the call was open.
  const { records } = await findRecords({ ...runOf(call), event: 'run.turn', sort: 'newest', before }, 20, signal);
  return records.some(({ prompt }) => prompt === call.intent);
}

/** Shows it in a panel, until `signal` aborts. @param {string} id @param {AbortSignal} signal */
export function openCall(id, signal) {
  const body = h('div', 'story');
  const dialog = openDialog('drawer', 'Call', body);
  signal.addEventListener('abort', () => dialog.close());
  dialog.addEventListener(
    'close',
    () => here().settings.call === id && !signal.aborted && location.replace(addressWith({ call: undefined })),
  );
  let shown = '';

  async function load() {
    const { records, next } = await findRecords({ call: id }, MAX_STEPS, signal);
    // Its end comes after all the programs that it started.
    if (next && !records.some(({ event }) => event === 'call'))
      records.push(...(await findRecords({ call: id, event: 'call', after: next }, 1, signal)).records);
    if (String(records.at(-1)?.seq) === shown) return;
    shown = String(records.at(-1)?.seq);
    const call =
      records.find(({ event }) => event === 'call') ??
      records.find(({ event }) => event === 'call.begin');
    if (!call) {
      fill(body, records.length ? stepList(records) : h('p', 'muted', 'The log has no such call.'));
      return;
    }
    // Another workspace's broker could have used the same id.
    const accountOf = (/** @type {LogRecord} */ record) => record.account ?? record.user;
    const steps = records.filter((step) => accountOf(step) === accountOf(call) && step.workspace === call.workspace);
    const [more, usersIntent] = await Promise.all([
      get('call', { seq: call.place ?? call.seq }, signal),
      hasUsersIntent(call, signal),
    ]);
    fill(body, story(call, steps, more, usersIntent));
  }
  follow(load, signal, complainIn(body));
}
