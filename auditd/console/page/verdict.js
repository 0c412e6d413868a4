// Whether the log is whole, as `postern audit verify` finds it.
import { findRecords, post, sentence } from './api.js';
import { placeAddress, setDoubts } from './damage.js';
import { button, code, complainIn, facts, fill, h, icon } from './dom.js';
import { count, dayAndClock, plural, when } from './format.js';
import { setNotice } from './notices.js';
import { address } from './route.js';

/** @import { Query } from './api.js' */
/** @import { Child, IconName } from './dom.js' */
/**
 * @typedef {{ok: boolean, problem?: string, seq?: number, last_seq?: number, altered?: number[]}} Finding
 * @typedef {Finding & {log_id: string, host: string | null, state: string, records: number, proven: number}} FeedLog
 * @typedef {Finding & {logs: FeedLog[], damaged: {file: string, line: number, problem: string}[]}} FeedVerdict
 * @typedef {Finding & {key: string, origin: string, size: number, root: string, pruned: number,
 *   gap_count: number, gaps: {seq: number, message: string}[]}} StoreVerdict
 */

const MOST_NAMED = 20;
const BEYOND_A_FAULT =
  'Signatures prove nothing past the first fault of a log. A later edit is marked only if it left the record’s stored hash behind.';

export const proofState = h('a', { href: '#proof' });
export const report = h('section', { class: 'card proof', 'aria-live': 'polite' });
/** Fires `change` with each verdict. */
export const verification = Object.assign(new EventTarget(), { failed: false });

/** @param {string} tone @param {IconName} picture @param {[string, string]} short @param {[string, Child]} long */
function show(tone, picture, short, long) {
  const hadFocus = report.contains(document.activeElement);
  const again = button('Verify again', () => tone && verify());
  again.ariaDisabled = tone ? null : 'true';
  proofState.className = `state ${tone}`;
  fill(proofState, icon(picture), h('span', 'lines', h('span', '', short[0]), h('small', '', short[1])));
  const words = h('div', '', h('h2', '', long[0]), h('p', '', long[1]));
  fill(report, h('div', `verdict ${tone}`, h('span', `tile ${tone}`, icon(picture)), words, again));
  if (hadFocus) again.focus();
}

/** @param {string} title @param {string} problem @param {number} [seq] */
function showFailure(title, problem, seq) {
  const href = seq ? placeAddress({ seq }) : '#proof';
  const link = () => h('a', { href }, seq ? `Go to record ${count(seq)}` : 'See why');
  show('bad', 'alert', ['Log not verified', seq ? `from record ${count(seq)}` : 'See why'], [title, [sentence(problem.replace(/^audit\.db/, 'the file')), ' ', !!seq && link()]]);
  proofState.href = href;
  setNotice('log', 'bad', 'alert', `${title}. Its records may not tell all that happened.`, link());
}

/** @param {StoreVerdict} verdict */
function showStore({ ok, problem = '', seq, size, pruned, key, origin, root, gap_count, gaps }) {
  if (!ok) {
    const title = /damaged|malformed/.test(problem) ? 'The log is damaged' : seq ? 'The log was tampered with' : 'The log does not verify';
    return showFailure(title, problem, seq);
  }
  const time = when(Date.now());
  const meaning = `At ${time}, all ${plural(size - pruned, 'record')} matched their signed checkpoints. None was changed, removed, added or moved.`;
  const missing = plural(gap_count, 'gap');
  if (gap_count > 0) show('warn', 'alert', ['Log verified', `with ${missing}`], [`The log has ${missing}`, meaning]);
  else show('good', 'shield', ['Log verified', `at ${time}`], ['The log is whole', meaning]);
  report.append(
    facts([
      ['Records', `${count(pruned + 1)} to ${count(size)}`],
      ['Pruned', pruned > 0 && `Retention removed the first ${plural(pruned, 'record')}, and recorded that.`],
      ['Gaps', gap_count > 0 && gaps.map(({ seq, message }) => `Before record ${count(seq)}: ${message}.`).join(' ')],
      ['Log', code(origin)],
      ['Public key', code(key)],
      ['Root hash', code(root)],
    ]),
  );
}

/** @param {FeedLog} log */
function machineItem({ ok, problem, host, log_id, state, records, proven, altered = [] }) {
  const href = address('activity', { host: host ?? undefined, range: 'all' });
  return h(
    'li',
    '',
    h('span', `badge ${ok ? 'good' : 'bad'}`, ok ? 'Verified' : 'Failed'),
    h(
      'div',
      '',
      h('a', { href }, host ?? 'An unnamed machine'),
      problem && h('p', '', sentence(problem)),
      altered.length > 0 && h('p', '', `Altered: ${altered.map((seq) => `record ${count(seq)}`).slice(0, MOST_NAMED).join(', ')}${altered.length > MOST_NAMED ? ' and more' : ''}.`),
      h('small', '', `${count(proven)} of ${plural(records, 'record')} proven · ${state} · `, code(log_id)),
    ),
  );
}

/** @param {FeedVerdict} verdict */
function showFeeds({ ok, problem = '', logs, damaged }) {
  const time = when(Date.now());
  const unproven = logs.reduce((sum, log) => sum + log.records - log.proven, 0);
  const meaning = `At ${time}, the records of ${plural(logs.length, 'log')} matched their signed checkpoints.`;
  const rest = unproven > 0 && ` No checkpoint here covers ${plural(unproven, 'record')}.`;
  if (ok) show('good', 'shield', ['Logs verified', `at ${time}`], ['The logs are whole', [meaning, rest]]);
  else showFailure(/edited|forks/.test(problem) ? 'This copy was tampered with' : 'This copy does not verify', problem);
  report.append(
    h('ul', { class: 'machines', 'aria-label': 'Machines' }, logs.map(machineItem)),
    facts([['Damaged lines', damaged.map(({ file, line, problem }) => h('div', '', code(file), `: line ${count(line)} ${problem}`))]]),
  );
}

/** A stretch is in doubt only if no record in it is known to be at fault. @param {Finding & {log_id?: string}} finding */
function doubtsOf({ log_id, seq = 0, last_seq = seq, altered = [] }) {
  const placed = altered.map((each) => ({ log_id, first: each, last: each }));
  const explained = !seq || altered.some((each) => each >= seq && each <= last_seq);
  return explained ? placed : [...placed, { log_id, first: seq, last: last_seq }];
}

/** @param {StoreVerdict | FeedVerdict} verdict */
function showVerdict(verdict) {
  proofState.href = '#proof';
  if (verdict.ok) setNotice('log');
  if ('logs' in verdict) showFeeds(verdict);
  else showStore(verdict);
  if (!verdict.ok) report.append(h('p', 'muted', BEYOND_A_FAULT));
  setDoubts(('logs' in verdict ? verdict.logs : [verdict]).flatMap(doubtsOf));
  verification.failed = !verdict.ok;
  verification.dispatchEvent(new Event('change'));
}

export async function verify() {
  show('', 'clock', ['Verifying…', 'every record'], ['Verifying…', 'Every record is being read and hashed.']);
  await post('verify', {}).then(showVerdict, ({ message }) =>
    show('warn', 'alert', ['Log not checked', 'See why'], ['The check could not run', message]),
  );
}

/** @param {Query} query @param {AbortSignal} signal */
async function startWords({ since }, signal) {
  const [oldest] = (await findRecords({ marks: 1 }, 1, signal)).records;
  if (!(oldest?.seq > 1) || Date.parse(String(since)) >= Date.parse(oldest.timestamp)) return undefined;
  const before = `from before ${dayAndClock(oldest.timestamp)}`;
  // In a copy of feeds, which may begin anywhere, a record has a `place`.
  const log = oldest.place && oldest.log_id;
  const { records } = await findRecords({ event: 'retention', contains: 'prune', sort: 'newest', log }, 20, signal);
  const pruned = records.find(({ action }) => action === 'prune')?.last ?? 0;
  if (pruned >= oldest.seq - 1)
    return h('p', 'notice warn', icon('clock'), `Retention has pruned the records ${before}, so this period is incomplete.`);
  if (oldest.place) return h('p', 'notice warn', icon('clock'), `This copy has no records ${before}.`);
  const href = placeAddress(oldest);
  return h('p', 'notice bad', icon('alert'), h('span', '', `Tampering: the records ${before} were deleted, and not by Postern. `, h('a', { href }, 'See where')));
}

/**
 * Says so if the query reaches back beyond the log's start. Only a record of retention's own makes
 * that retention.
 * @param {Query} query @param {AbortSignal} signal
 */
export function prunedNotice(query, signal) {
  const place = h('div');
  startWords(query, signal).then((words) => fill(place, words), complainIn(place));
  return place;
}
