// What is running now, as `postern status` and `postern jobs` tell it.
import { ask, attempt, sentence } from './api.js';
import { button, code, complainIn, emptyState, facts, fill, h, icon, keepFocus, openDialog } from './dom.js';
import { brief, duration, fullTime, lastName, plural, when } from './format.js';
import { runAddress } from './route.js';
import { lookUp } from './words.js';

/** @import { Child, IconName } from './dom.js' */
/** @import { View } from './route.js' */
/** The document of `postern status --json`, with `jobs`; see docs/reference/commands.md. @typedef {Record<string, any>} Status */
/** @typedef {Record<string, any>} Item */

const REFRESH_MS = 2000;

/** @type {Record<string, [string, string]>} */
const STATES = {
  ready: ['Ready', 'good'],
  starting: ['Starting', 'cool'],
  stopped: ['Not started', ''],
  failed: ['Failed', 'bad'],
  off: ['Off', 'warn'],
  ok: ['Delivering', 'good'],
  failing: ['Failing', 'bad'],
};
/** @type {Record<string, string>} */
const JOB_KINDS = {
  foreground: 'An agent waits for it',
  background: 'In the background',
  'left running': 'Left running by a command',
};
/** @type {Record<string, [string, string, string]>} */
const PROTECTION = {
  full: ['good', 'Full', 'This kernel offers all that sandboxes use.'],
  reduced: ['warn', 'Reduced', ''],
  none: ['bad', 'None', 'Nothing can be sandboxed here.'],
};

/** @param {string} state */
function stateBadge(state) {
  const [word, tone] = lookUp(STATES, state) ?? [state, ''];
  return h('span', `badge ${tone}`, word);
}

/** @param {string | null} workspace */
const placeOf = (workspace) => (workspace ? `in ${lastName(workspace)}` : 'for every workspace');

/** @param {IconName} picture @param {Child} name @param {Child} detail @param {Child} end */
const item = (picture, name, detail, end) =>
  h('li', '', h('span', `tile ${picture}`, icon(picture)), h('span', 'about', h('span', '', name), h('small', '', detail)), end);

/** @param {string} title @param {Element[]} items @param {string} none */
const group = (title, items, none) =>
  h('section', { class: 'card group', 'aria-label': title }, h('h2', '', title), items.length ? h('ul', '', items) : h('p', 'muted', none));

/** @param {string} title @param {string} tone @param {string} state @param {Child} words */
const vital = (title, tone, state, words) =>
  h('section', { class: `card vital ${tone}`, 'aria-label': title }, h('h2', '', title), h('p', 'standing', state), h('p', 'muted', words));

/** @param {Status} status @param {{level: string, losses: string[]}} [protection] */
function vitals({ audit, draining, on_demand, version, policy_problem, policy_version, policy_sha256 }, protection) {
  const [tone, level, meaning] = lookUp(PROTECTION, protection?.level ?? '') ?? ['', 'Not known yet', ''];
  const life = draining ? 'It takes no new agents, and stops when these have finished.' : on_demand ? 'It started on demand, and exits when idle.' : 'It serves until it is stopped.';
  const health = audit.problem ? `${sentence(audit.problem)} ${sentence(audit.remedy)}` : 'Every call is being recorded.';
  return h(
    'div',
    'vitals',
    vital('Postern', draining ? 'warn' : 'good', draining ? 'Stopping' : 'Running', `${life} Version ${version}.`),
    vital('Audit log', !audit.recording ? 'bad' : audit.problem ? 'warn' : 'good', !audit.recording ? 'Not recording, so calls are refused' : audit.problem ? 'Needs attention' : 'Healthy', health),
    vital('Policy', policy_problem ? 'bad' : 'good', policy_problem ? 'A change is not in force' : 'In force', policy_problem ? sentence(policy_problem) : [policy_version && `Version ${policy_version}, `, policy_version ? 'digest ' : 'Digest ', code(policy_sha256.slice(0, 12))]),
    vital('Sandbox protection', tone, level, protection?.losses.map(sentence).join(' ') || meaning),
  );
}

/** @param {Item} job @param {() => void} stopped */
function askToStop(job, stopped) {
  const foot = h('footer');
  const body = h('div', 'undo', h('pre', 'limited', job.command), h('p', 'muted', 'All of its processes are ended. What it has written stays.'), foot);
  const dialog = openDialog('modal', 'Stop this job?', body);
  const stop = () => {
    fill(foot, h('p', { class: 'muted', role: 'status' }, 'Stopping…'));
    ask('stop-job', { id: job.id }).then(() => dialog.close(), complainIn(foot)).finally(stopped);
  };
  fill(foot, button('Cancel', () => dialog.close()), button('Stop the job', stop, 'danger'));
}

/** @param {Item} job @param {Status} status @param {() => void} stopped */
function jobItem(job, { read_only }, stopped) {
  const stop = button('Stop…', () => askToStop(job, stopped), 'danger');
  stop.id = `stop-${job.id}`;
  const link = h('a', { id: `run-of-${job.id}`, href: runAddress({ session_id: job.run, user: '', workspace: job.workspace }) }, 'its run');
  const since = h('time', { title: fullTime(job.started) }, when(job.started));
  const detail = [`${lookUp(JOB_KINDS, job.kind) ?? job.kind}, ${placeOf(job.workspace)}, since `, since, ' · ', link];
  return item('command', code(brief(job.command, 300)), detail, !read_only && stop);
}

/** @param {Item} run @param {number} index */
function runItem({ id, user, workspace, client, verb, calls, open_calls }, index) {
  const link = h('a', { id: `run-${id}-${index}`, href: runAddress({ session_id: id, user, workspace }) }, code(id));
  const detail = `${client || `postern ${verb}`}, for ${user} ${placeOf(workspace)} · ${plural(calls, 'call')}`;
  return item('runs', link, detail, h('span', open_calls ? 'badge cool' : 'badge', open_calls ? `${plural(open_calls, 'call')} open` : 'No call open'));
}

/** @param {Item} server @param {Status} status */
function serverItem({ name, workspace, state, tools, problem }, { workspaces }) {
  const bare = workspaces.some((/** @type {Item} */ each) => each.workspace === workspace && each.unsandboxed.includes(name));
  const about = state === 'ready' ? `${plural(tools, 'tool')}, ${placeOf(workspace)}` : state === 'stopped' ? `It starts when it is needed, ${placeOf(workspace)}` : placeOf(workspace);
  return item('external', code(name), [sentence(about), problem && ` ${sentence(problem)}`], h('span', 'badges', bare && h('span', 'badge warn', 'No sandbox'), stateBadge(state)));
}

/** @param {Item} collector */
function collectorItem({ name, protocol, state, lag, lag_seconds, pruned, rejected, problem }) {
  const words = [
    protocol && `By ${protocol === 'otlp' ? 'OTLP' : protocol}.`,
    lag > 0 ? `It is ${plural(lag, 'record')}${lag_seconds ? ` and ${duration(lag_seconds * 1000)}` : ''} behind.` : state === 'ok' && 'It has every record.',
    pruned > 0 && `It missed ${plural(pruned, 'record')} that retention pruned first.`,
    rejected > 0 && `It rejected ${plural(rejected, 'message')}.`,
    problem && sentence(problem),
  ];
  return item('download', code(name), words.filter(Boolean).join(' '), stateBadge(state));
}

/** What no card below says. @param {Status} status */
function notices({ problems, pending, held_servers }) {
  const waiting = [
    pending?.count > 0 && `${plural(pending.count, 'request')} for a person to decide`,
    held_servers > 0 && `${plural(held_servers, 'server')} with changed tools on hold`,
  ].filter(Boolean);
  return [
    ...problems
      .filter((/** @type {Item} */ { kind }) => ['down', 'broker', 'hook'].includes(kind))
      .map((/** @type {Item} */ { text }) => h('p', 'notice bad', icon('alert'), sentence(text))),
    waiting.length > 0 && h('p', 'notice warn', icon('person'), h('a', { id: 'waiting', href: '#approvals' }, waiting.join(', and '))),
  ];
}

/** @param {Status} status */
const policyFacts = ({ running, config, policy_sha256, policy_version, policy_problem, state_dir, listeners, counts }) =>
  h(
    'section',
    { class: 'card group', 'aria-label': 'Details' },
    h('h2', '', running ? 'Details' : 'At the next start'),
    facts([
      ['Config', config && code(config)],
      ['Policy version', policy_version],
      ['Policy digest', policy_sha256 && code(policy_sha256)],
      ['Problem', !running && policy_problem && sentence(policy_problem)],
      ['State folder', code(state_dir)],
      ['Listens at', listeners.map((/** @type {Item} */ { url }) => h('div', '', code(url)))],
      ['Since it started', counts && `${plural(counts.records ?? 0, 'record')} written, ${counts.gaps ? plural(counts.gaps, 'gap') : 'no gaps'}`],
    ]),
  );

/** @type {View} */
export function runningView(root, _, signal) {
  const body = h('div', { class: 'running', tabindex: -1 });
  const fresh = h('small');
  let [drawn, timer, asked] = ['', 0, 0];
  /** @type {any} */
  let protection;
  fill(root, h('header', 'title', h('h1', '', 'Running'), fresh), body);

  /** @param {Status} status @returns {Child[]} */
  const parts = (status) =>
    status.running
      ? [
          notices(status),
          vitals(status, protection),
          group('Jobs', status.jobs.map((/** @type {Item} */ job) => jobItem(job, status, refresh)), 'No command is running.'),
          h(
            'div',
            'pair',
            group('Connected agents', status.runs.map(runItem), 'No agent is connected.'),
            group('Servers', status.servers.map((/** @type {Item} */ server) => serverItem(server, status)), 'No open workspace has a server.'),
          ),
          group('Collectors', status.collectors.map(collectorItem), 'The log is not forwarded to any collector.'),
          policyFacts(status),
        ]
      : [notices(status), h('div', 'card', emptyState('clock', 'Postern is not running', !status.down && !status.read_only && 'It starts when an agent connects.')), policyFacts(status)];

  async function refresh() {
    const turn = ++asked;
    clearTimeout(timer);
    try {
      if (document.hidden && drawn) return;
      const status = await ask('running', {}, signal);
      // This tries the kernel out, so it is asked once for each supervisor.
      protection = status.running ? (protection ?? (await attempt('status', {}, signal)).answer?.protection) : undefined;
      if (turn !== asked) return;
      fill(fresh, `As of ${when(Date.now())}`);
      // An unchanged page is left alone, with whatever text the reader has selected.
      const next = h('div', '', ...parts(status));
      if (next.innerHTML === drawn) return;
      drawn = next.innerHTML;
      keepFocus(body, () => fill(body, [...next.children]));
    } catch (error) {
      drawn = '';
      fill(fresh);
      complainIn(body)(/** @type {Error} */ (error));
    } finally {
      if (turn === asked && !signal.aborted) timer = setTimeout(refresh, REFRESH_MS);
    }
  }
  signal.addEventListener('abort', () => clearTimeout(timer));
  refresh();
}
