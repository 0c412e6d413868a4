// A tour of Postern, in a scratch folder. Each step checks what it shows.
import fs from 'node:fs';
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

function setUp() {
  const rules = [
    { effect: 'allow', server: 'files', tool: 'write_file' },
    { effect: 'deny', command: ['git', 'push'] },
  ];
  site.configure({ mcpServers: { files: officialServer('filesystem', '${workspace}') } });
  site.addRules(...rules);
  site.write('notes.txt', 'Ship on Friday.\n');
  site.write('../private/diary.txt', 'Not for agents.\n');
  heading('Postern, in front of the official filesystem server, with two rules');
  for (const rule of rules) show(JSON.stringify(rule));
}

async function callTools() {
  const client = await site.sdkClient('1.x');
  const { tools } = await client.listTools();
  assert.ok(tools.some((tool) => tool.name === 'files__read_text_file'));
  async function call(name, args) {
    show(`> ${name} ${JSON.stringify(args)}`);
    const result = await client.callTool({ name, arguments: args });
    show(text(result), 4);
    return result;
  }
  const inside = (name) => path.join(site.workspace, name);

  heading('1. An agent reads a file. Read-only tools need no rule');
  const notes = await call('files__read_text_file', { path: inside('notes.txt') });
  assert.equal(text(assertOk(notes)), 'Ship on Friday.\n');

  heading('2. It writes one. A rule allows that, and the call is on disk before it is sent');
  assertOk(await call('files__write_file', { path: inside('plan.txt'), content: 'Test first.' }));
  assert.equal(fs.readFileSync(inside('plan.txt'), 'utf8'), 'Test first.');

  heading('3. It reaches outside the workspace. The server never sees the call');
  const diary = path.join(site.root, 'private/diary.txt');
  assertStatus(await call('files__read_text_file', { path: diary }), 'denied', false);
}

async function postern(...args) {
  show(`$ postern ${args.join(' ')}`);
  const result = await site.run(args);
  show(result.output, 4);
  return result;
}

async function runCommands() {
  heading('4. Commands run unasked, since what they change can be undone. A deny still wins');
  assert.equal((await postern('exec', '--', 'mkdir', 'out')).code, 0);
  assert.equal((await postern('exec', '--', 'rm', 'plan.txt')).code, 0);
  assert.ok(!site.exists('plan.txt'));
  assert.equal((await postern('undo', '--yes')).code, 0);
  assert.match((await postern('exec', '--', 'cat', 'plan.txt')).stdout, /Test first/);

  assert.notEqual((await postern('exec', '--', 'git', 'push')).code, 0);
}

async function reviewCommands() {
  heading('5. In mode auto a model reads the scripts first. Here a script plays the model');
  site.write('build.sh', 'echo built > out/app && cat out/app\n');
  const model = await site.model();
  await site.ok(['reload']);
  const say = (reply) => () => (show(`model: ${JSON.stringify(reply)}`, 4), reply);
  const safe = say(verdict('safe', 'low', 'it only writes out/app'));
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
  server: 'the workspace and a private HOME',
};

async function showProcesses() {
  heading('6. The processes, and how the kernel says that each is confined');
  const roles = new Map((await site.status()).processes.map(({ pid, role }) => [pid, role]));
  const [supervisor] = await site.pids('supervisor');
  const depths = new Map();
  const rows = [supervisor, ...descendants(supervisor)].map((pid) => {
    const { Name, PPid, Uid, CapEff, NoNewPrivs, Seccomp, NSpid } = procStatus(pid);
    const role = Name.startsWith('postern-') ? (roles.get(pid) ?? 'launcher') : 'server';
    depths.set(pid, (depths.get(Number(PPid)) ?? -1) + 1);
    const locks = [
      /^0+$/.test(CapEff) && 'no capabilities',
      NoNewPrivs === '1' && 'no_new_privs',
      Seccomp === '2' && 'seccomp',
      /\s/.test(NSpid) && 'namespaces',
    ].filter(Boolean);
    if (role !== 'supervisor' && role !== 'launcher') assert.ok(locks.length >= 3, role);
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
  heading('7. The audit log, from `postern audit export`');
  const records = (await site.audit()).filter(({ event }) => /^call(\.begin)?$/.test(event));
  const rows = records.map(({ seq, event, tool_name, tool_args, result, permission_check }) => [
    String(seq),
    event,
    tool_name,
    tool_args.command ?? path.basename(tool_args.path),
    result?.status ?? '',
    permission_check?.approver
      ? `approved by ${permission_check.approver}`
      : (permission_check?.decided_by ?? ''),
  ]);
  table([['seq', 'event', 'tool', 'on', 'status', 'decided by'], ...rows]);
  const expected = ['ok', 'ok', 'denied', 'ok', 'ok', 'ok', 'denied', 'ok', 'denied'];
  assert.deepEqual(await site.statuses(), expected);
  assert.equal(records.filter(({ event }) => event === 'call.begin').length, 6);
}

for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => site.close().finally(() => process.exit(1)));
try {
  setUp();
  await callTools();
  await runCommands();
  await reviewCommands();
  await showProcesses();
  await showAudit();
  heading('To put your own agent behind Postern, add it as an MCP server:');
  console.log(`  claude mcp add postern -- ${path.join(site.bin, 'postern')} stdio`);
} finally {
  await site.close();
}
