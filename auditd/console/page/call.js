// One call: as a line in a list, and as its whole story.
import { findRecords, follow, get } from './api.js';
import { code, complainIn, facts, fill, h, icon, openDialog } from './dom.js';
import { clock, duration, fullTime, lastName, plural, when } from './format.js';
import { address, addressWith, change, here, runAddress } from './route.js';
import {
  decisionOf,
  deedOf,
  effectIcon,
  eventWords,
  inOrderOfTime,
  statusBadge,
  statusOf,
  toolOf,
} from './words.js';

/** @import { Argument, LogRecord } from './api.js' */
/** @import { Child } from './dom.js' */

const MAX_STEPS = 200;

/** @param {LogRecord} call */
export function callRow(call) {
  const { picture, who, how } = decisionOf(call);
  const where = `${toolOf(call)} · ${call.client_type ?? call.user} in ${lastName(call.workspace)}`;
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

/** @param {LogRecord} call @param {LogRecord[]} steps */
function decisionCard(call, steps) {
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
    h('h3', '', icon(picture), picture === 'clock' ? 'Nobody approved it' : heading),
    h('p', '', why),
    facts([
      [
        asked ? 'Why it asked' : 'Rule',
        rule === 'unmatched: ask' ? asked && 'No rule allows it.' : rule && code(rule),
      ],
      ['Saved approval', grant_id && code(grant_id)],
      [review?.verdict === 'unavailable' ? 'Why no review' : 'Model’s reason', review?.reason],
      ['Agent’s stated aim', call.intent && h('q', '', call.intent)],
    ]),
  );
}

/** @param {LogRecord} call */
function circumstances(call) {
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
  return section('Step by step', h('ol', 'steps', inOrderOfTime(steps).map(item)));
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
 */
function story(call, steps, more) {
  const answer = answerIn(more.receipt) || call.result?.output_summary;
  const sent = call.result?.sent === false ? ' Nothing was sent to the tool.' : '';
  const limit = call.result?.timeout ? ` It met the ${call.result.timeout} limit.` : '';
  return [
    h('div', 'headline', effectIcon(call), h('p', '', deedOf(call, 400))),
    h('p', 'outcome', statusBadge(call), statusOf(call)[2] + limit + sent),
    decisionCard(call, steps),
    circumstances(call),
    section('What the agent sent', argumentList(more.arguments)),
    answer && section('What it got back', h('pre', { class: 'limited', tabindex: 0 }, answer)),
    stepList(steps),
    more.related.length > 0 && relatedList(more.related),
    h('details', '', h('summary', '', `Record ${call.seq}, as stored`), h('pre', '', more.line)),
  ];
}

/** Shows it in a panel, until `signal` aborts. @param {string} id @param {AbortSignal} signal */
export function openCall(id, signal) {
  const body = h('div', 'story');
  const dialog = openDialog('drawer', 'Call', body);
  signal.addEventListener('abort', () => dialog.close());
  dialog.addEventListener(
    'close',
    () => here().settings.call === id && !signal.aborted && change({ call: undefined }),
  );
  let shown = -1;

  async function load() {
    const { records } = await findRecords({ call: id }, MAX_STEPS, signal);
    if (records.length === shown) return;
    shown = records.length;
    const call =
      records.find(({ event }) => event === 'call') ??
      records.find(({ event }) => event === 'call.begin');
    if (!call) {
      fill(body, records.length ? stepList(records) : h('p', 'muted', 'The log has no such call.'));
      return;
    }
    // Another workspace's broker could have used the same id.
    const steps = records.filter(
      ({ user, workspace }) => user === call.user && workspace === call.workspace,
    );
    fill(body, story(call, steps, await get('call', { seq: call.place ?? call.seq }, signal)));
  }
  follow(load, signal, complainIn(body));
}
