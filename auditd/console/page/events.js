// Each kind of record in plain words. A sentence says what the record proves, and no more.
import { code, h } from './dom.js';
import { brief, bytes, count, dayAndClock, duration, plural, shortIds } from './format.js';
import { ruleWords } from './rules.js';
import { lookUp, placeOf, shortPath, statusOf } from './words.js';

/** @import { LogRecord } from './api.js' */
/** @import { Child, IconName, Leaf } from './dom.js' */
/** @typedef {(record: LogRecord) => Child} Teller */

// A refusal was worded for the program: it names its object again, and may tell the agent what to do.
const FOR_THE_PROGRAM = /^Postern refused a (?:connection|push) to \S+: |^\/.*? may not be changed without a person's approval: | Do not try it another way: ask the user\.$/g;

/** @param {string | undefined} reason */
const because = (reason) => reason && `: ${brief(reason.replace(FOR_THE_PROGRAM, ''), 600)}`;

/** The first few of a list. @param {string[]} names @returns {Leaf[]} */
function some(names = [], most = 3) {
  const shown = names.slice(0, most).flatMap((name, i) => [i > 0 && ', ', code(brief(name, 200))]);
  return [...shown, names.length > most && ` and ${plural(names.length - most, 'other')}`];
}

/** @param {LogRecord} record @returns {Leaf[]} */
function doerOf({ server, agent, call_id }) {
  if (server) return ['The server ', code(server)];
  if (agent) return ['The agent ', code(agent)];
  return [call_id ? 'A command' : 'A program in the sandbox'];
}

/** @param {LogRecord} record */
const peerOf = ({ host, port }) => (host === '*' ? 'other hosts' : code(`${host}:${port}`));

/** @param {LogRecord} record */
const timesOf = (record) => record.count > 1 && `, ${count(record.count)} times`;

/** @param {LogRecord} record */
const unsure = ({ ambiguous }) => ambiguous && ' (it was serving other runs too)';

/** @param {LogRecord} record */
const commandLine = (record) => code(brief([record.program, ...(record.arguments ?? [])].join(' '), 300));

/** @type {Record<string, string>} */
const NEEDS = {
  host: 'connect to',
  path: 'write to',
  push: 'push to',
  program: 'start',
};

/** "connect to example.com:443". @param {LogRecord} record @returns {Leaf[]} */
function needOf({ event, kind, targets = [], workspace }) {
  if (kind === 'outside') return ['run outside the sandbox'];
  const names = kind === 'path' ? targets.map((/** @type {string} */ path) => shortPath(path, { workspace })) : targets;
  // A call may ask only to read a folder elsewhere, and the decision's record does not say which it was.
  const mayBeRead = event === 'approval' && kind === 'path' && names.some((/** @type {string} */ name) => name.startsWith('/'));
  return [`${(!mayBeRead && lookUp(NEEDS, kind)) || 'use'} `, ...some(names)];
}

/** @type {Teller} */
function approvalWords(record) {
  const { action, approver, choice, via, grant_id, rule, kind, tool_name } = record;
  if (action === 'revoke') return [`${approver} revoked the saved approval `, code(grant_id)];
  const reach = lookUp({ once: ' once', run: ' for this run', workspace: ' for this workspace' }, choice);
  const what = kind ? [' to ', ...needOf(record)] : tool_name && [' to call ', code(tool_name)];
  return [
    `${approver} ${choice === 'deny' ? 'denied' : 'approved'} the request`,
    what,
    `${reach ?? ''}, ${placeOf(via)}`,
    rule && ['. Rule saved: ', ...ruleWords(rule)],
  ];
}

/** A server, a command, an agent or one of Postern's own processes. @type {Teller} */
function processWords(record) {
  const { action, program, server, agent, role, ran, status, signal, losses, path } = record;
  const own = `Postern’s ${role}`;
  const who = server || agent ? doerOf(record) : program ? code(program) : own;
  const lacking = losses?.length > 0 && ` with less protection: ${losses.join('; ')}`;
  const why = because(record.problem || record.fault);
  switch (action) {
    case 'launch':
    case 'start':
    case 'losses':
      if (action !== 'launch' || !record.call_id) return [who, ' started', lacking];
      return [who, ' was cleared to start', record.outside && ' outside the sandbox'];
    case 'refused':
      return [doerOf(record), ' was not allowed to change ', code(shortPath(path, record)), why];
    case 'leftovers':
      return ['What ', program ? code(program) : own, ' left running has ended', why];
    case 'drain':
      return 'Postern stopped taking new calls, to let the open ones end';
    case 'exit':
      if (!program) return [who, status ? ' failed' : ' ended', why];
      if (ran === false) return [who, ' was not started', why];
      return [who, signal ? ` was killed by signal ${signal}` : ` ended with status ${status}`, why];
    default:
      return undefined;
  }
}

/** @type {Teller} */
function changeWords(record) {
  /** @type {{op: string, path: string, from?: string}[]} */
  const changes = record.changes;
  const verbs = { create: 'created', delete: 'deleted', rename: 'moved files to' };
  const alike = changes.every(({ op }) => op === changes[0].op);
  const paths = changes.map(({ path }) => shortPath(path, record));
  const from = changes.length === 1 && changes[0].op === 'rename' && changes[0].from;
  if (from) return [doerOf(record), ' moved ', code(shortPath(from, record)), ' to ', some(paths), unsure(record)];
  const verb = (alike && lookUp(verbs, changes[0].op)) || 'changed';
  return [doerOf(record), ` ${verb} `, some(paths), unsure(record)];
}

/** @type {Teller} */
function connectionWords(record) {
  const { allowed, reason } = record;
  const verb = !allowed ? 'was not allowed to connect' : reason ? 'failed to connect' : 'connected';
  return [doerOf(record), ` ${verb} to `, peerOf(record), timesOf(record), unsure(record), because(reason)];
}

/** A remote may still decline what was let through. @type {Teller} */
function gitWords({ action, remote, url, refs, allowed, reason }) {
  const what = lookUp({ fetch: 'A fetch from ', list: 'A look at the branches of ', push: 'A push to ' }, action);
  return (
    what && [
      what,
      code(remote || url),
      refs?.length > 0 && [' (', ...some(refs.map(shortIds)), ')'],
      allowed ? ' was let through' : ' was refused',
      because(reason),
    ]
  );
}

/** @type {Teller} */
function undoWords(record) {
  /** @type {string[]} */
  const paths = record.side_effect?.target ?? [];
  if (record.action === 'done') return 'The undo was completed';
  if (record.action === 'rolled_back') return 'The undo failed, and was rolled back';
  return [
    `${record.user} began ${record.forced ? 'a forced' : 'an'} undo of `,
    code(record.of),
    paths.length > 0 && [', for ', ...some(paths.map((path) => shortPath(path, record)))],
  ];
}

/** @type {Teller} */
function pinWords({ action, server, approver, added = [], changed = [] }) {
  if (action === 'accept') return [`${approver} accepted the changed tools of `, code(server)];
  return [
    'What the server ',
    code(server),
    ' offers differs from before',
    added.length + changed.length > 0 && [' (', ...some([...added, ...changed]), ')'],
    action === 'hold' && ', and is held until a person accepts it',
  ];
}

/** @type {Teller} */
function questionWords({ server, method, refusal, result }) {
  const wishes = {
    'elicitation/create': 'to put a question to the user',
    'sampling/createMessage': 'to use the agent’s model',
    'roots/list': 'for the agent’s folders',
  };
  const answers = { accept: 'accepted', decline: 'declined', cancel: 'dismissed' };
  const answer = lookUp(answers, result?.action);
  return [
    'The server ',
    code(server),
    ` asked ${lookUp(wishes, method) ?? 'the agent something'}`,
    refusal ? `, and was refused${because(refusal)}` : answer && `, which was ${answer}`,
  ];
}

/** A teller for each `action`. @param {Record<string, Teller>} tellers @returns {Teller} */
const byAction = (tellers) => (record) => lookUp(tellers, record.action)?.(record);

/** @param {string} words @returns {Teller} */
const ofProject = (words) => ({ problem }) => [code('.postern.json'), ` ${words}`, because(problem)];

/** @param {string} words @returns {Teller} */
const ofConfig = (words) => ({ path, problem }) => [
  'The config ',
  path && [code(path), ' '],
  words,
  because(problem),
];

/** @param {string} verb @returns {Teller} */
const ofKey = (verb) => ({ user, key_id, key_user }) => [
  `${user} ${verb} the API key `,
  code(key_id),
  key_user && [' of ', code(key_user)],
];

/** @param {LogRecord} record */
const stretchOf = ({ first, last }) => `Records ${count(first)} to ${count(last)}`;

/** Every kind in docs/reference/audit.md. @type {Record<string, [IconName, Teller]>} */
export const EVENTS = {
  'call.begin': ['dot', () => 'The call was written to the log, before being sent'],
  call: ['dot', (record) => `The call ended. ${statusOf(record)[2]}`],
  'call.late': ['clock', () => 'A reply came after the call had ended'],
  'run.start': ['dot', ({ servers }) => ['The run began', servers?.length > 0 && [', with the servers ', ...some(servers, 8)]]],
  'run.resume': ['dot', () => 'The run was resumed'],
  'run.turn': ['person', ({ user, prompt }) => (prompt ? [`${user} asked: `, h('q', 'prompt', prompt)] : `${user} began a new turn`)],
  'run.end': ['dot', ({ calls }) => `The run ended after ${plural(calls, 'call')}`],
  'run.agent': ['dot', processWords],
  process: ['dot', processWords],
  job: [
    'command',
    ({ job, exit_code: status, reason }) => [
      'The job ',
      code(job),
      reason ? ` was ended. ${reason}` : status === undefined ? ' ended' : ` ended with status ${status}`,
    ],
  ],
  change: ['write', changeWords],
  exec: [
    'command',
    (record) => [
      doerOf(record),
      record.action === 'deny' ? ' was not allowed to start ' : ' started ',
      commandLine(record),
      unsure(record),
      because(record.reason),
    ],
  ],
  'server.wrote': [
    'alert',
    ({ server, tool_name }) => [
      'The server ',
      code(server),
      ' changed files during a call of ',
      code(tool_name),
      ', which was said to be read-only',
    ],
  ],
  expose: [
    'external',
    ({ action, port, outside_port }) =>
      `Port ${port} of the sandbox was ${action === 'open' ? 'opened' : 'closed'} on 127.0.0.1:${outside_port}`,
  ],
  undo: ['person', undoWords],
  'server.request': ['dot', questionWords],
  'server.notice': [
    'dot',
    ({ server, params }) => [
      'The server ',
      code(server),
      ' sent a notice',
      typeof params?.data === 'string' && [': ', h('q', '', brief(params.data, 300))],
    ],
  ],
  'server.masked': ['shield', ({ method, masked }) => [`Postern masked ${plural(masked, 'secret')} in `, code(method)]],
  caller: ['person', ({ user, address }) => [code(user), ' connected over HTTP, from ', code(address)]],
  'caller.refused': ['alert', ({ address, problem }) => ['A caller at ', code(address), ' was refused', because(problem)]],
  view: ['dot', ({ tools }) => `The agent was offered ${plural(Object.keys(tools ?? {}).length, 'tool')}`],
  catalog: ['dot', ({ server }) => ['The tools of ', code(server), ' were frozen for the run']],
  pin: ['alert', pinWords],
  review: [
    'model',
    ({ model, verdict, risk, reason }) =>
      verdict === 'unavailable'
        ? `The command could not be reviewed: ${reason}`
        : `The model ${model} judged the command ${verdict}, at ${risk} risk. ${reason}`,
  ],
  approval: ['person', approvalWords],
  boundary: [
    'shield',
    (record) => [doerOf(record), record.action === 'allow' ? ' was allowed to ' : ' was not allowed to ', needOf(record)],
  ],
  token: ['person', byAction({ create: ofKey('made'), revoke: ofKey('revoked') })],
  project: [
    'rule',
    byAction({
      trust: ofProject('was trusted'),
      revoke: ofProject('is no longer trusted'),
      load: ofProject('was put in force'),
      ignore: ofProject('was left out'),
    }),
  ],
  observed: [
    'rule',
    ({ rule, would, path }) => ['The observing rule ', code(rule), ' matched ', code(path), `, and would ${would}`],
  ],
  config: ['rule', byAction({ load: ofConfig('was loaded'), reload: ofConfig('was loaded again'), refused: ofConfig('was refused') })],
  forward: [
    'external',
    byAction({
      gap: (record) => [`${stretchOf(record)} were ${record.reason} before `, code(record.collector), ' got them'],
      remove: ({ collector }) => ['The collector ', code(collector), ' was removed'],
      stop: () => 'Postern stopped cleanly, and noted that for its collectors',
    }),
  ],
  heartbeat: ['dot', ({ every_ms }) => `The machine is alive, and says so every ${duration(every_ms)}`],
  key: ['shield', ({ key }) => ['The log’s signing key was replaced by ', code(key)]],
  ci: [
    'runs',
    ({ repository, commit, job }) => [
      'A CI job',
      job && [' (', code(job), ')'],
      ' started Postern',
      repository && [' for ', code(repository)],
      commit && [' at ', code(commit)],
    ],
  ],
  egress: ['external', connectionWords],
  'egress.end': [
    'external',
    (record) => [
      `${bytes(record.bytes_sent)} went to `,
      peerOf(record),
      `, and ${bytes(record.bytes_received)} came back`,
    ],
  ],
  git: ['external', gitWords],
  gap: ['alert', ({ message }) => `The log has a gap here: ${message}`],
  retention: [
    'clock',
    byAction({
      prune: (record) => `${stretchOf(record)}, up to ${dayAndClock(record.until)}, were pruned for their ${record.reason}`,
      drop_attachments: (record) => `Retention removed ${plural(record.count, 'attachment')}`,
      reset_state: () => 'The saved state was reset, with its approvals, pins and API keys',
    }),
  ],
};

/** One line for any record, also one from a later Postern or an altered one. @type {Teller} */
export function eventWords(record) {
  try {
    const words = lookUp(EVENTS, record.event)?.[1](record);
    if (words) return words;
  } catch {
    // Its fields are not those of its kind.
  }
  const kind = [record.event, record.action].filter(Boolean).join(' ');
  return ['A record that this console has no words for: ', code(brief(kind, 100))];
}

/** Whether it tells of something that was stopped. @param {LogRecord} record */
export const isRefusal = ({ action, allowed, refusal, event }) =>
  ['deny', 'refused'].includes(action) || allowed === false || Boolean(refusal) || event === 'caller.refused';
