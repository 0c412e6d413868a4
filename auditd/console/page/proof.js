// Whether the log is whole, as `postern audit verify` finds it.
import { findRecords, post } from './api.js';
import { button, code, complainIn, facts, fill, h, icon } from './dom.js';
import { download } from './export.js';
import { count, dayAndClock, plural, when } from './format.js';

/** @import { Query } from './api.js' */
/** @import { IconName } from './dom.js' */
/** @import { View } from './route.js' */
/**
 * @typedef {{ok: true, key: string, origin: string, size: number, root: string, pruned: number,
 *   gap_count: number, gaps: {seq: number, message: string}[]}
 *   | {ok: true, logs: {log_id: string, host: string | null, state: string, proven: number}[]}
 *   | {ok: false, problem: string, seq?: number}} Verdict
 */

export const proofState = h('a', { href: '#proof' });
const report = h('section', { class: 'card proof', 'aria-live': 'polite' });
let checking = false;

/** @param {string} tone @param {IconName} picture @param {[string, string]} short @param {[string, string]} long */
function show(tone, picture, short, long) {
  proofState.className = `state ${tone}`;
  fill(
    proofState,
    icon(picture),
    h('span', 'lines', h('span', '', short[0]), h('small', '', short[1])),
  );
  const words = h('div', '', h('h2', '', long[0]), h('p', '', long[1]));
  fill(
    report,
    h(
      'div',
      `verdict ${tone}`,
      h('span', `tile ${tone}`, icon(picture)),
      words,
      !checking && button('Verify again', verify),
    ),
  );
}

/** @param {Verdict} verdict */
function showVerdict(verdict) {
  const time = when(Date.now());
  if (!verdict.ok) {
    const where = verdict.seq ? `from record ${count(verdict.seq)}` : 'See why';
    show('bad', 'alert', ['Log not verified', where], ['The log does not verify', verdict.problem]);
    return;
  }
  if ('logs' in verdict) {
    const meaning = `At ${time}, the records of ${plural(verdict.logs.length, 'log')} matched their signed checkpoints.`;
    show('good', 'shield', ['Logs verified', `at ${time}`], ['The logs are whole', meaning]);
    report.append(facts(verdict.logs.map((log) => [log.host ?? log.log_id, `${plural(log.proven, 'record')}, ${log.state}`])));
    return;
  }
  const { size, pruned, key, origin, root, gap_count, gaps } = verdict;
  const records = plural(size - pruned, 'record');
  const meaning = `At ${time}, all ${records} matched their signed checkpoints. None was changed, removed, added or moved.`;
  const missing = plural(gap_count, 'gap');
  if (gap_count > 0) show('warn', 'alert', ['Log verified', `with ${missing}`], [`The log has ${missing}`, meaning]);
  else show('good', 'shield', ['Log verified', `at ${time}`], ['The log is whole', meaning]);
  report.append(
    facts([
      ['Records', `${count(pruned + 1)} to ${count(size)}`],
      [
        'Pruned',
        pruned > 0 && `Retention removed the first ${plural(pruned, 'record')}, and recorded that.`,
      ],
      ['Gaps', gap_count > 0 && gaps.map(({ seq, message }) => `Before record ${count(seq)}: ${message}.`).join(' ')],
      ['Log', code(origin)],
      ['Public key', code(key)],
      ['Root hash', code(root)],
    ]),
  );
}

export async function verify() {
  checking = true;
  show(
    '',
    'clock',
    ['Verifying…', 'every record'],
    ['Verifying…', 'Every record is being read and hashed.'],
  );
  await post('verify', {})
    .finally(() => (checking = false))
    .then(showVerdict, ({ message }) =>
      show('warn', 'alert', ['Log not checked', 'See why'], ['The check could not run', message]),
    );
}

/** Says so if the query reaches time that retention has pruned. @param {Query} query @param {AbortSignal} signal */
export function prunedNotice({ since }, signal) {
  const place = h('div');
  findRecords({}, 1, signal).then(({ records: [oldest] }) => {
    if (!(oldest?.seq > 1) || Date.parse(String(since)) >= Date.parse(oldest.timestamp)) return;
    const text = `Retention has pruned the records from before ${dayAndClock(oldest.timestamp)}, so this period is incomplete.`;
    fill(place, h('p', 'notice warn', icon('clock'), text));
  }, complainIn(place));
  return place;
}

/** @type {View} */
export function proofView(root) {
  const trouble = h('div');
  fill(
    root,
    h('header', 'title', h('h1', '', 'Integrity')),
    report,
    h(
      'section',
      'card proof',
      h('h2', '', 'Prove it to someone else'),
      h(
        'p',
        'muted',
        'This check takes the key from the log itself, so it cannot tell if the key’s holder rewrote everything. ' +
          'Keep the key and a checkpoint on another machine, and check a bundle against them there.',
      ),
      h(
        'pre',
        '',
        'postern audit key > key\npostern audit checkpoint > checkpoint\npostern audit verify BUNDLE --key key --checkpoint checkpoint',
      ),
      h(
        'div',
        '',
        button([icon('download'), 'Download a signed bundle'], () =>
          download('bundle').catch(complainIn(trouble)),
        ),
      ),
    ),
    trouble,
  );
}
