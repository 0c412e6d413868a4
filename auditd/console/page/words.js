// Records in plain words.
import { code, h, icon } from './dom.js';
import { brief, plural } from './format.js';

/** @import { LogRecord } from './api.js' */
/** @import { Child, IconName, Leaf } from './dom.js' */

/** For a key that comes from a record. @template T @param {Record<string, T>} table @param {string} key */
export const lookUp = (table, key) => (Object.hasOwn(table, key) ? table[key] : undefined);

/** Label, tone and meaning. @type {Record<string, [string, string, string]>} */
export const STATUSES = {
  ok: ['Done', 'good', 'It succeeded.'],
  denied: ['Denied', 'bad', 'Postern refused it.'],
  needs_approval: ['Not approved', 'bad', 'It needed a person’s approval, and had none.'],
  invalid_arguments: ['Invalid', 'bad', 'Its arguments did not fit the tool.'],
  tool_error: ['Error', 'warn', 'The tool reported an error.'],
  failed: ['Failed', 'warn', 'Postern could not complete it.'],
  timeout: ['Timed out', 'warn', 'It ran out of time.'],
  cancelled: ['Cancelled', 'warn', 'The agent cancelled it.'],
  unknown: ['Unknown', 'warn', 'Its outcome was never learnt, so it may have taken effect.'],
};

/** Label, icon, what was done and what was tried. @type {Record<string, [string, IconName, string, string]>} */
export const EFFECTS = {
  file_delete: ['Deleted files', 'trash', 'Deleted', 'Tried to delete'],
  file_write: ['Changed files', 'write', 'Changed', 'Tried to change'],
  command: ['Ran a command', 'command', 'Ran', 'Tried to run'],
  external: ['Acted elsewhere', 'external', 'Called', 'Tried to call'],
  none: ['Changed nothing', 'read', 'Looked at', 'Tried to look at'],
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
  contained: ['Contained command', 'It ran in a sandbox whose changes are recorded and can be undone.'],
  path_policy: ['Path policy', 'An agent’s own file tool needs no approval within the workspace.'],
  unmatched: ['No rule allows it', 'No rule allows this call.'],
  schema: ['Argument check', 'The arguments do not fit the tool’s definition.'],
  visibility: ['No such tool', 'This run has no tool of that name.'],
  definition: ['Tool changed', 'The tool’s definition changed after the run began.'],
  recheck: ['Files changed', 'A file changed between the review and the start.'],
  run_time: ['Run’s time limit', 'The run had used up its time.'],
  supervisor: ['Postern', 'The command could not be checked, so it was refused.'],
  undecided: ['Undecided', 'The call ended before anything was decided.'],
};

/** @type {Record<string, string>} */
const PLACES = {
  console: 'in the console',
  cli: 'on the command line',
  watch: 'at a terminal prompt',
  elicitation: 'in the agent’s own prompt',
};

/** @param {string} via */
const placeOf = (via) => lookUp(PLACES, via) ?? `by way of ${via}`;

/** @param {LogRecord} call */
export function statusOf(call) {
  const status = call.result?.status;
  if (!status) return ['Running', 'plain', 'It has begun, and has not ended yet.'];
  return lookUp(STATUSES, status) ?? [status, 'warn', ''];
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

/** "Deleted notes.txt". @param {LogRecord} call @returns {Leaf[]} */
export function deedOf(call, most = 200) {
  // A command that exits with an error has run all the same.
  const command = commandOf(call);
  const worked = command ? call.result?.sent !== false : (call.result?.status ?? 'ok') === 'ok';
  const verb = (/** @type {string} */ type) =>
    (lookUp(EFFECTS, type) ?? EFFECTS.external)[worked ? 2 : 3];
  if (command) return [`${verb('command')} `, code(brief(command, most))];

  /** @type {string[]} */
  const [path, ...others] = call.side_effect?.target ?? [];
  if (!path) {
    const text = Object.values(call.tool_args ?? {}).find((value) => typeof value === 'string');
    const hint = text && h('span', 'muted', ` ${brief(text, most / 2)}`);
    return [`${verb('external')} `, code(brief(call.tool_name ?? '', most)), hint];
  }
  const inside = path.startsWith(`${call.workspace}/`);
  const shown = inside ? path.slice(call.workspace.length + 1) : path;
  const more = others.length > 0 && ` and ${plural(others.length, 'other')}`;
  return [`${verb(effectOf(call))} `, code(brief(shown, most)), more];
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
    const why = 'It needed a person’s approval, and nobody gave it in time.';
    return { allowed, picture: 'clock', who: 'Nobody', how: 'a person had to approve', why };
  }
  const picture = decided_by === 'review' ? 'model' : 'rule';
  return {
    allowed,
    picture,
    who,
    how: allowed ? 'allowed it' : 'refused it',
    why: allowed ? yes : no,
  };
}

/**
 * A saved rule as a sentence. One of any other shape than approvals make is left as it is.
 * @param {string} text @returns {Leaf[]}
 */
export function ruleWords(text) {
  try {
    const { effect, command, server, tool, args = {}, ...rest } = JSON.parse(text);
    const folders = Object.entries(args).map(([name, { under, ...more }]) => {
      Object.assign(rest, more);
      return [
        code(name),
        ' is inside ',
        under === '.' ? 'the workspace' : code([under].flat().join(' or ')),
      ];
    });
    if (effect !== 'allow' || Object.keys(rest).length) return [code(text)];
    if (command) return ['Allow commands that start with ', code(command.join(' ')), '.'];
    const conditions = folders.flatMap((words, index) => [index ? ' and ' : ', if ', ...words]);
    return ['Allow ', code(tool), ' of the server ', code(server), ...conditions, '.'];
  } catch {
    return [code(text)];
  }
}

/** @param {LogRecord[]} records */
export function inOrderOfTime(records) {
  // Each process sends its own batches, and a decision can share its millisecond with the call.
  const place = (/** @type {LogRecord} */ { timestamp, event }) =>
    Date.parse(timestamp) - (['review', 'approval'].includes(event) ? 0.5 : 0);
  return records.toSorted((a, b) => place(a) - place(b));
}

/** @param {LogRecord} record @returns {Child} */
function approvalWords({ action, approver, choice, via, grant_id, rule }) {
  if (action === 'revoke') return [`${approver} revoked the saved approval `, code(grant_id)];
  const reach = lookUp(
    { once: ' once', run: ' for this run', workspace: ' for this workspace' },
    choice,
  );
  const verb = choice === 'deny' ? 'denied' : 'approved';
  const saved = rule && ['. Rule saved: ', ...ruleWords(rule)];
  return [`${approver} ${verb} the request${reach ?? ''}, ${placeOf(via)}`, saved];
}

/** A server, a command or one of Postern's own processes. @param {LogRecord} record @returns {Child} */
function processWords({ action, program, server, role, call_id, ran, status, signal, losses, problem, fault }) {
  const who = server ? ['The server ', code(server)] : program ? code(program) : `Postern’s ${role}`;
  const lacking = losses?.length > 0 && ` with less protection: ${losses.join('; ')}`;
  const why = (problem || fault) && `: ${problem || fault}`;
  if (action === 'launch' && call_id) return [who, ' was cleared to start'];
  if (action === 'launch' || action === 'start' || action === 'losses') return [who, ' started', lacking];
  if (action === 'leftovers') return ['What ', who, ' left running has ended', why];
  if (action !== 'exit') return undefined;
  if (!program) return [who, status ? ' failed' : ' ended', why];
  if (ran === false) return [who, ' was not started', why];
  return [who, signal ? ` was killed by signal ${signal}` : ` ended with status ${status}`, why];
}

/** @param {LogRecord} record @returns {Leaf[]} */
const doerOf = ({ server, agent }) =>
  server ? ['The server ', code(server)] : agent ? ['The agent ', code(agent)] : ['The command'];

/** @param {LogRecord} record @returns {Child} */
function changeWords(record) {
  /** @type {{op: string, path: string}[]} */
  const [{ op, path }, ...others] = record.changes;
  const verb = op === 'delete' ? 'deleted' : op === 'create' && !others.length ? 'created' : 'changed';
  const shown = path.startsWith(`${record.workspace}/`) ? path.slice(record.workspace.length + 1) : path;
  const more = others.length > 0 && ` and ${plural(others.length, 'other')}`;
  return [...doerOf(record), ` ${verb} `, code(brief(shown, 200)), more];
}

/** @type {Record<string, (record: LogRecord) => Child>} */
const EVENTS = {
  'run.start': ({ servers }) => [
    'The run began',
    servers?.length > 0 && [', with the servers ', code(servers.join(', '))],
  ],
  'run.resume': () => 'The run was resumed',
  'run.agent': ({ agent, action, status }) => [
    'The agent ',
    code(agent),
    action === 'exit' ? ` ended with status ${status}` : ' started in a sandbox',
  ],
  process: processWords,
  change: changeWords,
  exec: (record) => [
    ...doerOf(record),
    record.reason ? ' was not let start ' : ' started ',
    code(brief([record.program, ...record.arguments].join(' '), 300)),
    record.reason && `. ${record.reason}`,
  ],
  observed: ({ rule, would, path }) => ['The observing rule ', code(rule), ' matched ', code(path), `, and would ${would}`],
  project: ({ action, problem }) => [
    code('.postern.json'),
    new Map([['trust', ' was trusted'], ['revoke', ' is no longer trusted'], ['load', ' was put in force']]).get(action) ??
      ' was left out',
    problem && `: ${problem}`,
  ],
  'egress.end': ({ host, port, bytes_sent: sent, bytes_received: received }) => [
    `${plural(Number(sent), 'byte')} went to `,
    code(`${host}:${port}`),
    `, and ${plural(Number(received), 'byte')} came back`,
  ],
  'server.wrote': ({ server, tool_name: tool }) => [
    'The server ',
    code(server),
    ' changed files during a call of ',
    code(tool),
    ', which was said to be read-only',
  ],
  gap: ({ message }) => `The log has a gap here: ${message}`,
  job: ({ job, exit_code: status, reason }) => [
    'The job ',
    code(job),
    reason ? ` was ended. ${reason}` : ` ended with status ${status}`,
  ],
  expose: ({ action, port, outside_port: outside }) =>
    `Port ${port} of the sandbox was ${action === 'open' ? 'opened' : 'closed'} on 127.0.0.1:${outside}`,
  'run.turn': () => 'The user gave the agent a new prompt',
  'run.end': ({ calls }) => `The run ended after ${plural(Number(calls), 'call')}`,
  view: ({ tools }) => `The agent was shown ${plural(Object.keys(tools ?? {}).length, 'tool')}`,
  catalog: ({ server }) => ['The tools of ', code(server), ' were frozen for the run'],
  pin: ({ server }) => ['The tools of ', code(server), ' differ from those seen before'],
  approval: approvalWords,
  review: ({ model, verdict, risk, reason }) =>
    verdict === 'unavailable'
      ? `The command could not be reviewed: ${reason}`
      : `The model ${model} judged the command ${verdict}, at ${risk} risk. ${reason}`,
  'call.begin': () => 'The call was written to the log, before being sent',
  call: (record) => `The call ended. ${statusOf(record)[2]}`,
  caller: ({ user, address }) => [code(user), ' connected over HTTP, from ', code(address)],
  'call.late': () => 'A reply came after the call had ended',
  'server.request': ({ server }) => ['The server ', code(server), ' asked the agent something'],
  'server.notice': ({ server }) => ['The server ', code(server), ' sent a notice'],
  'server.masked': ({ method }) => ['A secret was masked in ', code(method)],
};

const COMMON = [
  'seq',
  'event',
  'event_id',
  'timestamp',
  'workspace',
  'session_id',
  'call_id',
  'user',
  'schema_version',
  'log_id',
  'log_host',
  'place',
];

/** One line for any record. @param {LogRecord} record @returns {Child} */
export function eventWords(record) {
  const own = Object.entries(record).filter(
    ([name, value]) => !COMMON.includes(name) && typeof value !== 'object' && (name !== 'host' || !record.log_id || record.log_host),
  );
  const rest = own.map(([name, value]) => `${name.replaceAll('_', ' ')} ${value}`).join(', ');
  return lookUp(EVENTS, record.event)?.(record) ?? [`${record.event}: `, code(brief(rest, 300))];
}
