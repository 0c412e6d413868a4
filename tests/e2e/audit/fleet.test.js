// Three machines, the shipped recipe for rsyslog and PostgreSQL, and questions to the collector alone.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { FleetCollector } from '../harness/collectors.js';
import { assert, assertAsked, assertOk, scenario, Site, until } from '../harness/index.js';

// What SQL's quoting, syslog's escapes or PostgreSQL's JSON could trip over. It takes several parts.
const AWKWARD = `'); DROP TABLE postern.messages; -- \\' \\u0000 \0 \x7f \t é 😀 ${'"\\'.repeat(3000)}`;

// Runs `postern serve` on a machine that has this name.
function boot(site, name) {
  const unshare = ['unshare', process.getuid() === 0 ? '-u' : '-Uru'];
  return site.serve({ through: [...unshare, 'sh', '-c', `hostname ${name} && exec "$@"`, 'sh'] });
}

async function shutDown(site, supervisor) {
  await Promise.all([once(supervisor, 'exit'), site.ok(['stop'])]);
}

scenario('the collector alone answers the four questions, and catches the machine that rewrote its log', async (desk, context) => {
  const collector = new FleetCollector(context);
  const siem = await collector.start();
  const [honest, cheat, dead] = [new Site(), new Site(), new Site()];
  const sites = [honest, cheat, dead];
  const closed = [];
  const closeAll = () => Promise.all(sites.map((site, i) => (closed[i] ??= site.close())));
  context.after(closeAll);
  for (const site of sites) {
    site.addRules({ effect: 'ask', command: ['rm'] }, { effect: 'allow', command: ['python3'] });
    site.configure({ audit: { forward: { siem: { ...siem, ...(site === dead && { heartbeat: 0.3 }) } } } });
  }
  const received = (where) => until(`the database has ${where}`, () => collector.rows(`SELECT 1 FROM postern.records WHERE ${where}`).length);

  let supervisor = await boot(honest, 'honest');
  honest.write('report.txt', 'figures');
  const agent = await honest.agent();
  const remove = () => agent.call('run_command', { command: 'rm report.txt' });
  assertAsked(await remove());
  await honest.approve((await honest.pending())[0].id);
  assertOk(await remove());
  await agent.call('no_such_tool', { text: AWKWARD });
  agent.child.stdin.end();
  await shutDown(honest, supervisor);

  // It keeps a copy of its store, deletes a file, and then puts the copy back.
  await shutDown(cheat, await boot(cheat, 'cheat'));
  const [store, copy] = [path.join(cheat.state, 'store'), path.join(cheat.root, 'copy')];
  execFileSync('cp', ['-a', store, copy]);
  supervisor = await boot(cheat, 'cheat');
  cheat.write('evidence.txt', 'x');
  await cheat.ok(['exec', '--', 'python3', '-c', 'import os; os.remove("evidence.txt")']);
  await shutDown(cheat, supervisor);
  fs.rmSync(store, { recursive: true });
  fs.renameSync(copy, store);
  await shutDown(cheat, await boot(cheat, 'cheat'));
  assert.match(await cheat.ok(['audit', 'verify']), /^OK/);
  assert.doesNotMatch(await cheat.ok(['audit', 'export']), /evidence/);

  // It has a policy of its own, and dies without a word.
  await boot(dead, 'dead');
  await received(`host = 'dead' AND event = 'heartbeat'`);
  const keys = await Promise.all(sites.map((site) => site.ok(['audit', 'key'])));
  const pids = [...(await dead.pids('supervisor')), ...(await dead.pids('auditd'))];
  for (const signal of ['SIGSTOP', 'SIGKILL']) for (const pid of pids) process.kill(pid, signal);
  const policy = (await honest.audit('config')).at(-1).policy_sha256;
  const user = (await honest.audit('approval')).at(-1).approver;
  await closeAll();
  assert.ok(sites.every((site) => !fs.existsSync(site.root)));

  collector.psql('-c', `INSERT INTO postern.current_policies VALUES ('${policy}')`);
  await until('the dead machine is missed', () => collector.rows('SELECT 1 FROM postern.silent_machines').length);
  const [deleted, allowed, silent, outdated] = collector.answers();
  assert.deepEqual(deleted.map((row) => [row.host, path.basename(row.path)]), [['honest', 'report.txt'], ['cheat', 'evidence.txt']]);
  assert.deepEqual(allowed.map((row) => [row.decided_by === 'person', row.approver]), [[true, user], [false, null]]);
  assert.deepEqual(silent.map((row) => [row.host, row.state]), [['dead', 'silent']]);
  assert.deepEqual(outdated.map((row) => row.host), ['dead']);
  const [awkward] = collector.rows(`SELECT record -> 'tool_args' ->> 'text' AS text FROM postern.records WHERE record ->> 'tool_name' = 'no_such_tool'`);
  assert.equal(awkward.text, AWKWARD.replace('\0', '\ufffd'));

  const trusted = desk.write('keys', keys.join(''));
  const select = 'SELECT body FROM postern.messages ORDER BY md5(body)';
  for (const style of [['-At'], ['--csv']]) {
    const input = collector.psql(...style, '-c', select);
    const { code, stdout } = await desk.run(['audit', 'verify', '--feed', '-', '--key', trusted, '--json'], { input });
    const { ok, logs, damaged } = JSON.parse(stdout);
    assert.deepEqual([code, ok, damaged], [1, false, []]);
    assert.deepEqual(
      logs.map((log) => [log.host, log.ok, log.state, log.policy_sha256 === policy]),
      [['cheat', false, 'stopped', true], ['dead', true, 'silent', false], ['honest', true, 'stopped', true]],
    );
    assert.match(logs[0].problem, /forks at record \d+, so it was rolled back or rewritten/);
  }

  const table = collector.psql('-c', `SELECT body FROM postern.messages WHERE body LIKE '%"host":"dead"%'`);
  assert.match(await desk.ok(['audit', 'verify', '--feed', '-'], { input: table }), /^OK +dead /);

  const feed = desk.write('feed', collector.psql('-Atc', select));
  const asked = await desk.run(['audit', 'export', '--from', feed, '--event', 'change', '--effect', 'file_delete', '--format', 'text']);
  assert.match(asked.stdout, /^honest .*report\.txt.*\ncheat .*evidence\.txt.*\n$/);
  assert.match(asked.stderr, /\(cheat\): the log forks/);

  // What is no record is kept for `verify` to name, and holds up nothing.
  collector.psql('-U', 'postern_collector', '-c', `INSERT INTO postern.messages (body) VALUES ('{"seq":'), ('{"seq":"x","log_id":"y"}')`);
  assert.throws(() => collector.psql('-U', 'postern_collector', '-c', 'DELETE FROM postern.messages'), /permission denied/);
});
