// Calls in plain words. events.js has the other records.
import { code, h, icon } from './dom.js';
import { brief, plural } from './format.js';

/** @import { LogRecord } from './api.js' */
/** @import { IconName, Leaf } from './dom.js' */

/** For a key that comes from a record. @template T @param {Record<string, T>} table @param {string} key */
export const lookUp = (table, key) => (Object.hasOwn(table, key) ? table[key] : undefined);

/** Label, tone and meaning. @type {Record<string, [string, string, string]>} */
export const STATUSES = {
  ok: ['Done', 'good', 'The tool reported success.'],
  denied: ['Denied', 'bad', 'Postern refused it.'],
  needs_approval: ['Not approved', 'bad', 'It needed a person’s approval, and had none.'],
  invalid_arguments: ['Invalid', 'bad', 'Its arguments did not fit the tool.'],
  tool_error: ['Error', 'warn', 'The tool reported an error.'],
  failed: ['Failed', 'warn', 'Postern could not complete it.'],
  timeout: ['Timed out', 'warn', 'It ran out of time.'],
  cancelled: ['Cancelled', 'warn', 'The agent cancelled it, or never went on with it.'],
  unknown: ['Unknown', 'warn', 'Its outcome was never learnt, so it may have taken effect.'],
};

export const REFUSALS = ['denied', 'needs_approval', 'invalid_arguments'];

/** Label, icon, and what such a call sets out to do. @type {Record<string, [string, IconName, string]>} */
export const EFFECTS = {
  file_delete: ['Deleted files', 'trash', 'delete'],
  file_write: ['Changed files', 'write', 'change'],
  command: ['Ran a command', 'command', 'run'],
  external: ['Acted elsewhere', 'external', 'call'],
  none: ['Changed nothing', 'read', 'look at'],
};

/** Who, and why it allows or refuses. @type {Record<string, [string, string, string?]>} */
const DECIDERS = {
  rule: ['A rule', 'A rule in the config allows this.', 'A rule in the config stops this.'],
  guardrail: ['A guardrail', 'The administrator’s guardrails cover this.'],
  hard_limit: ['A hard limit', 'This is beyond a limit that no rule, mode or person can lift.'],
  role: ['A role', 'This user’s roles do not include the tool.'],
  review: ['Model review', 'A model judged the command safe.', 'A model’s review did not pass it.'],
  mode: ['Full mode', 'In full mode, whatever is not denied is allowed without asking.'],
  read_only: ['Read-only tool', 'Tools that only read need no approval.'],
  harmless: ['Harmless command', 'Commands that only inspect need no approval.'],
  contained: ['Contained command', 'A command needs no approval in a sandbox whose changes are recorded and can be undone.'],
  path_policy: ['Path policy', 'An agent’s own file tool needs no approval within the workspace.'],
  unmatched: ['No rule allows it', 'No rule allows this call.'],
  schema: ['Argument check', 'The arguments do not fit the tool’s definition.'],
  visibility: ['No such tool', 'This run has no tool of that name.'],
  definition: ['Tool changed', 'The tool’s definition changed after the run began.'],
  recheck: ['Files changed', 'A file changed between the review and the start.'],
  run_time: ['Run’s time limit', 'The run had used up its time.'],
  boundary: ['The sandbox', 'It asks for more than the sandbox gives.'],
  supervisor: ['Postern', 'The command could not be checked, so it was refused.'],
  undecided: ['Undecided', 'The call ended before anything was decided.'],
};

/** @type {Record<string, string>} */
const PLACES = {
  console: 'in the console',
  cli: 'on the command line',
  watch: 'at a terminal prompt',
  terminal: 'in the agent’s terminal',
  elicitation: 'in the agent’s own prompt',
};

/** @param {string} via */
export const placeOf = (via) => lookUp(PLACES, via) ?? `by way of ${via}`;

/** A file tool that the agent carries out itself, once a hook has let it. @param {LogRecord} call */
const isAgentsOwn = (call) =>
  call.server === 'postern' && !commandOf(call) && call.side_effect?.target?.length > 0;

/** Label, tone and meaning. @param {LogRecord} call */
export function statusOf(call) {
  const { status, exit_code: exit, job, replay_of } = call.result ?? {};
  if (!status) return ['Begun', 'plain', 'It was cleared to go ahead. No end is recorded so far.'];
  const known = lookUp(STATUSES, status) ?? [String(status), 'warn', ''];
  if (replay_of) return ['Repeated', 'plain', 'It got the answer of an earlier call.'];
  if (status === 'ok' && isAgentsOwn(call))
    return ['Allowed', 'cool', 'The agent’s own tool was let go ahead. This does not show that it did.'];
  if (!commandOf(call) || !['ok', 'tool_error'].includes(status)) return known;
  if (exit !== undefined) return [known[0], known[1], `It ended with status ${exit}.`];
  return job ? ['Started', 'cool', 'It went on as a job, whose end has a record of its own.'] : known;
}

/** @param {LogRecord} call */
export function statusBadge(call) {
  const [label, tone] = statusOf(call);
  return h('span', `badge ${tone}`, label);
}

/** @param {LogRecord} call */
const commandOf = (call) =>
  call.server === 'postern' &&
  typeof call.tool_args?.command === 'string' &&
  call.tool_args.command;

/** @param {LogRecord} call */
function effectOf(call) {
  const type = call.side_effect?.intended ?? call.side_effect?.type;
  return commandOf(call) && type !== 'file_delete' ? 'command' : type;
}

/** @param {LogRecord} call */
export function effectIcon(call) {
  const [, picture] = lookUp(EFFECTS, effectOf(call)) ?? EFFECTS.none;
  return h('span', `tile ${picture}`, icon(picture));
}

/** @param {LogRecord} call */
export const toolOf = (call) => [call.server, call.tool_name].filter(Boolean).join(' › ');

/** From the workspace, if it is inside. @param {string} path @param {{workspace?: string}} where */
export const shortPath = (path, { workspace }) =>
  workspace && path.startsWith(`${workspace}/`) ? path.slice(workspace.length + 1) : path;

/**
 * "Ran make". A call's paths are only what it named, so the words for a write never say that a file
 * changed: `change` records do.
 * @param {LogRecord} call @returns {Leaf[]}
 */
export function deedOf(call, most = 200) {
  const { result } = call;
  const command = commandOf(call);
  const attempt = (/** @type {string} */ type) =>
    `${result ? 'Tried' : 'Asked'} to ${(lookUp(EFFECTS, type) ?? EFFECTS.external)[2]} `;
  // A command that exits with an error has run all the same.
  if (command) return [result?.sent && !call.recovered ? 'Ran ' : attempt('command'), code(brief(command, most))];

  const worked = result?.status === 'ok' && result.sent !== false;
  const tool = code(brief(call.tool_name ?? '', most));
  /** @type {string[]} */
  const [path, ...others] = call.side_effect?.target ?? [];
  if (!path) {
    const text = Object.values(call.tool_args ?? {}).find((value) => typeof value === 'string');
    const hint = text && h('span', 'muted', ` ${brief(text, most / 2)}`);
    return [worked ? 'Called ' : attempt('external'), tool, hint];
  }
  const effect = effectOf(call);
  const paths = [code(brief(shortPath(path, call), most)), others.length > 0 && ` and ${plural(others.length, 'other')}`];
  if (result?.status === 'ok' && isAgentsOwn(call)) return [attempt(effect).replace('Tried', 'Asked'), ...paths];
  if (!worked) return [attempt(effect), ...paths];
  return effect === 'none' ? ['Looked at ', ...paths] : ['Called ', tool, ' on ', ...paths];
}

/**
 * @param {LogRecord} call
 * @returns {{allowed: boolean, picture: IconName, who: string, how: string, why: string}}
 */
export function decisionOf(call) {
  const { tool_allowed, data_allowed, decided_by, approver, via, grant_id } =
    call.permission_check ?? {};
  const allowed = Boolean(tool_allowed && data_allowed);
  if (via === 'grant') {
    const why = `${approver} approved a call like it earlier, and saved a rule.`;
    return { allowed, picture: 'person', who: approver, how: 'by a saved approval', why };
  }
  if (decided_by === 'person') {
    const who = approver ?? 'A person';
    const verb = allowed ? 'approved' : 'denied';
    const saved = grant_id ? ', and saved a rule for calls like it' : '';
    const why = `Postern asked, and ${who} ${verb} it ${placeOf(via)}${saved}.`;
    return { allowed, picture: 'person', who, how: `${verb} ${placeOf(via)}`, why };
  }
  const [who, yes, no = yes] = lookUp(DECIDERS, decided_by) ?? [decided_by ?? 'Unknown', ''];
  if (call.result?.status === 'needs_approval') {
    const why = 'It needed a person’s approval, and nobody gave it while it waited.';
    return { allowed, picture: 'clock', who: 'Nobody', how: 'a person had to approve', why };
  }
  const picture = decided_by === 'review' ? 'model' : 'rule';
  return {
    allowed,
    picture,
    who,
    how: allowed ? 'allowed it' : decided_by === 'undecided' ? 'it ended first' : 'refused it',
    why: allowed ? yes : no,
  };
}

/** @param {LogRecord[]} records */
export function inOrderOfTime(records) {
  // Each process sends its own batches, and a decision can share its millisecond with the call.
  const place = (/** @type {LogRecord} */ { timestamp, event }) =>
    Date.parse(timestamp) - (['review', 'approval'].includes(event) ? 0.5 : 0);
  return records.toSorted((a, b) => place(a) - place(b));
}
