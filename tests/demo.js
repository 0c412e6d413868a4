// A tour of Postern, in a scratch folder. Each step checks what it shows.
import { execFileSync } from 'node:child_process';
import path from 'node:path';
import * as harness from './e2e/harness/index.js';

const {
  Site,
  assert,
  assertOk,
  assertStatus,
  descendants,
  officialServer,
  procStatus,
  read,
  text,
  verdict,
} = harness;

const NOTES = 'Ship on Friday.\n';
const site = new Site();
const style = (code, words) => (process.stdout.isTTY ? `\x1b[${code}m${words}\x1b[0m` : words);
const heading = (words) => console.log(`\n${style(1, words)}`);

// Without the scratch folder's name, and wrapped.
function show(words, indent = 2) {
  for (const line of words.replaceAll(site.root, '…').trimEnd().split('\n'))
    for (const [part] of line.matchAll(/.{1,92}(?: |$)|.{92}/g))
      console.log(' '.repeat(indent) + part.trimEnd());
}

function table(rows) {
  const widths = rows[0].map((_, i) => Math.max(...rows.map((row) => row[i].length)));
  for (const row of rows)
    console.log(
      `  ${row
        .map((cell, i) => cell.padEnd(widths[i]))
        .join('  ')
        .trimEnd()}`,
    );
}

const git = (...args) => execFileSync('git', args, { cwd: site.workspace, env: site.env }).toString();
const remoteRefs = () => git('ls-remote', 'origin');

function setUp() {
  site.configure({ mcpServers: { files: officialServer('filesystem', '${workspace}') } });
  site.write('sum.js', 'exports.sum = (a, b) => a - b;\n');
  site.write('test.js', "require('assert').equal(require('./sum').sum(2, 2), 4);\n");
  site.write('../private/diary.txt', 'Not for agents.\n');
  git('init', '-q', '-b', 'main');
  git('config', 'user.name', 'demo');
  git('config', 'user.email', 'demo@example.com');
  git('add', '.');
  git('commit', '-qm', 'Start');
  git('clone', '-q', '--bare', '.', '../origin.git');
  git('remote', 'add', 'origin', path.join(site.root, 'origin.git'));
  site.write('notes.txt', NOTES);
  heading('A project with a failing test, and your notes.txt, which git does not have');
  show('Postern has no rules. A script plays the agent, through the official MCP client.');
}

async function connect() {
  const { decision, reason } = await site.explain('run_command', { command: 'make' });
  if (decision !== 'allow') {
    show(`${reason}\nSo a rule stands in for your answers.`);
    site.addRules({ effect: 'allow', tool: 'run_command' });
    await site.ok(['reload']);
  }
  const client = await site.sdkClient('1.x');
  async function call(name, args, shown = `${name} ${JSON.stringify(args)}`) {
    show(`agent> ${shown}`);
    const result = await client.callTool({ name, arguments: args });
    const { stdout, notes } = result.structuredContent ?? {};
    show(stdout === undefined ? text(result) : stdout + (notes ?? ''), 4);
    return result;
  }
  return { call, run: (command) => call('run_command', { command }, command) };
}

async function work({ call, run }) {
  heading('1. The agent works, with no prompt');
  const source = await call('files__read_text_file', { path: path.join(site.workspace, 'sum.js') });
  assert.match(text(assertOk(source)), /a - b/);
  assertOk(await run("sed -i 's/a - b/a + b/' sum.js"));
  assertOk(await run('node test.js && echo the test passes'));
  assertOk(await run('git commit -am "Fix the sum"'));
  assert.deepEqual(await site.pending(), []);
}

async function push({ call, run }) {
  heading('2. It is stopped at a push. You see each ref, and say no');
  const before = remoteRefs();
  const [{ kind, approval }] = (await run('git push origin main')).structuredContent.refused;
  assert.equal(kind, 'push');
  assert.match((await postern('pending', approval)).stdout, /main/);
  assert.equal((await postern('deny', approval)).code, 0);
  assert.equal(remoteRefs(), before);

  show('\nNor can it read outside the project:');
  const diary = path.join(site.root, 'private/diary.txt');
  assertStatus(await call('files__read_text_file', { path: diary }), 'denied', false);
}

async function wreck({ run }) {
  heading('3. It wrecks a file, and `postern undo` brings it back');
  assertOk(await run('echo TODO > notes.txt'));
  assert.match((await postern('diff', '--', 'notes.txt')).stdout, /^-Ship on Friday/m);
  assert.equal((await postern('undo', '--yes', '--', 'notes.txt')).code, 0);
  assert.equal(site.read('notes.txt'), NOTES);
  assert.match(site.read('sum.js'), /a \+ b/);
  show(`notes.txt says "${NOTES.trim()}" again, and the fix is still there.`);
}

async function postern(...args) {
  show(`$ postern ${args.join(' ')}`);
  const result = await site.run(args);
  show(result.output, 4);
  return result;
}

async function reviewCommands() {
  heading('4. In mode auto a model reads the scripts first. Here a script plays the model');
  site.write('build.sh', 'echo built > app && cat app\n');
  const model = await site.model();
  await site.ok(['reload']);
  const say = (reply) => () => (show(`model: ${JSON.stringify(reply)}`, 4), reply);
  const safe = say(verdict('safe', 'low', 'it only writes app'));
  model.script(say(read('build.sh')), safe);
  assert.equal((await postern('exec', '--', 'sh', 'build.sh')).stdout, 'built\n');

  show('\nThe same again, but build.sh changes after the model has read it:');
  model.script(say(read('build.sh')), () => (site.write('build.sh', 'touch unread\n'), safe()));
  assert.notEqual((await postern('exec', '--', 'sh', 'build.sh')).code, 0);
  assert.ok(!site.exists('unread'));
}

const JOBS = {
  supervisor: 'starts the rest; parses no foreign bytes',
  auditd: 'its own folder; no network, no exec',
  broker: 'speaks MCP; no files, no network, no exec',
  reviewer: 'reads the workspace; no writes, no exec',
  connector: 'calls the model; no workspace, no exec',
  launcher: 'builds a sandbox and reaps it',
  monitor: 'checks, saves and makes each file change',
  resolver: 'fills in the config; no writes, no exec',
  server: 'the workspace and a private HOME',
};

async function showProcesses() {
  heading('5. The processes, and how the kernel says that each is confined');
  const roles = new Map((await site.status()).processes.map(({ pid, role }) => [pid, role]));
  const [supervisor] = await site.pids('supervisor');
  const depths = new Map();
  const rows = [supervisor, ...descendants(supervisor)].map((pid) => {
    const { Name, PPid, Uid, CapEff, NoNewPrivs, Seccomp, NSpid } = procStatus(pid);
    const own = Object.keys(JOBS).find((job) => Name === `postern-${job}`.slice(0, 15));
    const role = Name.startsWith('postern-') ? (roles.get(pid) ?? own ?? 'launcher') : 'server';
    depths.set(pid, (depths.get(Number(PPid)) ?? -1) + 1);
    const locks = [
      /^0+$/.test(CapEff) && 'no capabilities',
      NoNewPrivs === '1' && 'no_new_privs',
      Seccomp === '2' && 'seccomp',
      /\s/.test(NSpid) && 'namespaces',
    ].filter(Boolean);
    if (!['supervisor', 'launcher', 'monitor', 'resolver'].includes(role))
      assert.ok(locks.length >= 3, role);
    return [
      '  '.repeat(depths.get(pid)) + role,
      `uid ${parseInt(Uid)}`,
      JOBS[role],
      locks.join(', '),
    ];
  });
  for (const role of ['auditd', 'broker', 'reviewer', 'server'])
    assert.ok(
      rows.some(([name]) => name.trim() === role),
      `no ${role} is running`,
    );
  table(rows);
}

async function showAudit() {
  heading('6. The audit log, from `postern audit export`');
  const records = await site.audit('call');
  const rows = records.map(({ seq, tool_name, tool_args, result, permission_check }) => [
    String(seq),
    tool_name,
    tool_args.command ?? path.basename(tool_args.path),
    result?.status ?? '',
    permission_check?.approver
      ? `approved by ${permission_check.approver}`
      : (permission_check?.decided_by ?? ''),
  ]);
  table([['seq', 'tool', 'on', 'status', 'decided by'], ...rows]);
  const expected = ['ok', 'ok', 'ok', 'ok', 'tool_error', 'denied', 'ok', 'ok', 'denied'];
  assert.deepEqual(await site.statuses(), expected);
}

for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => site.close().finally(() => process.exit(1)));
try {
  setUp();
  const agent = await connect();
  await work(agent);
  await push(agent);
  await wreck(agent);
  await reviewCommands();
  await showProcesses();
  await showAudit();
  heading('To try your own agent, in a project’s folder:');
  console.log(`  ${path.join(site.bin, 'postern')} run -- claude`);
} finally {
  await site.close();
}
