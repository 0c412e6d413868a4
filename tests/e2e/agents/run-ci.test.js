// `postern run --ci`: a job that asks nobody, and leaves evidence however it ends.
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { assert, REPOSITORY, scenario, until } from '../harness/index.js';
import { Network } from '../harness/network.js';

const BUNDLE = 'postern-audit.bundle';
const SUMMARY = 'postern-summary.md';
const job = (script, ...flags) => ['run', '--ci', ...flags, '--', 'sh', '-c', script];

// The records of a bundle that verifies.
async function verified(site, file = BUNDLE, ...flags) {
  await site.ok(['audit', 'verify', file, ...flags]);
  const records = site.read(file).trim().split('\n').map((line) => JSON.parse(line));
  return (event) => records.filter((record) => record.event === event);
}
const statuses = (records) => records('call').map((record) => record.result.status);

scenario('a job leaves a signed bundle and a summary, and nothing else', async (site) => {
  site.fixture('fx');
  const keys = generateKeyPairSync('ed25519');
  const pem = keys.privateKey.export({ type: 'pkcs8', format: 'pem' });
  const pub = site.write('../key.pub', keys.publicKey.export({ type: 'spki', format: 'pem' }));
  const step = site.write('../step.md', 'earlier\n');
  const env = { TMPDIR: site.folder('scratch'), GITHUB_STEP_SUMMARY: step, POSTERN_SIGNING_KEY: pem };
  const script = 'env; postern call fx__read; postern call fx__write; exit 0';
  const output = await site.ok(job(script, '--intent', 'fix the build'), { env });
  assert.doesNotMatch(output, /PRIVATE KEY/);

  const records = await verified(site, BUNDLE, '--key', pub);
  assert.deepEqual(statuses(records), ['ok', 'needs_approval']);
  assert.equal(records('run.agent')[0].limit_ms, 600_000);
  assert.match(site.read(SUMMARY), /fix the build[^]*\| ok \| 1 \|[^]*\| needs_approval \| write \|/);
  assert.equal(site.read(step), `earlier\n${site.read(SUMMARY)}`);
  assert.deepEqual([fs.readdirSync(env.TMPDIR), site.exists(site.state)], [[], false]);

  const places = ['--bundle', 'out/log', '--summary', 'out/log.md'];
  const failed = await site.run(job('exit 9', '--signing-key', site.write('../key', pem), ...places));
  assert.equal(failed.code, 9);
  await verified(site, 'out/log', '--key', pub);
  assert.match(site.read('out/log.md'), /exited with status 9/);

  for (const [file, text, message] of [['key', pem, /outside the workspace/], ['../bad', 'x', /Ed25519/]]) {
    const refused = await site.run(job('touch made', '--signing-key', site.write(file, text)));
    assert.deepEqual([refused.code, site.exists('made')], [1, false]);
    assert.match(refused.stderr, message);
  }
});

scenario('--fail-on denied counts denials and calls that need approval', async (site) => {
  site.fixture('fx');
  site.addRules({ effect: 'deny', server: 'fx', tool: 'put' });
  for (const [tool, code] of [['read', 0], ['put', 1], ['write', 1]])
    assert.equal((await site.run(job(`postern call fx__${tool}; true`, '--fail-on', 'denied'))).code, code, tool);
  assert.equal((await site.run(job('postern call fx__put; exit 4', '--fail-on', 'denied'))).code, 4);
  const outside = (script) => site.run(['run', '--run', 'resumed', '--fail-on', 'denied', 'sh', '-c', script]);
  assert.equal((await outside('postern call fx__put; true')).code, 1);
  assert.equal((await outside('postern call fx__read')).code, 0);
  assert.equal((await site.run(job('true', '--fail-on', 'deny'))).code, 2);
});

scenario('SIGTERM ends the agent, and the evidence is still written', async (site) => {
  site.fixture('fx');
  const child = site.spawn(job('trap "" TERM; postern call fx__read; touch started; sleep 600'));
  await until('the agent has started', () => site.exists('started'));
  child.kill('SIGTERM');
  assert.equal((await once(child, 'exit'))[0], 143);
  assert.deepEqual(statuses(await verified(site)), ['ok']);
  assert.match(site.read(SUMMARY), /stopped by SIGTERM/);
});

scenario('a runner that signals the supervisor too gets the same status and evidence', async (site) => {
  const env = { TMPDIR: site.folder('scratch') };
  const child = site.spawn(job('trap "" TERM; touch started; sleep 600'), { env });
  await until('the agent has started', () => site.exists('started'));
  const state = path.join(env.TMPDIR, fs.readdirSync(env.TMPDIR)[0]);
  const { processes } = await site.json(['status', '--state-dir', state]);
  child.kill('SIGTERM');
  process.kill(processes.find(({ role }) => role === 'supervisor').pid, 'SIGTERM');
  assert.equal((await once(child, 'exit'))[0], 143);
  await verified(site);
});

scenario('at the run limit calls fail, a prompt buys no time, and the agent is ended', async (site) => {
  site.fixture('fx');
  site.configure({ timeouts: { run: 0.5 } });
  site.write('prompt', JSON.stringify({ session_id: 's', cwd: site.workspace, hook_event_name: 'UserPromptSubmit', prompt: 'more' }));
  const script = 'sleep 0.6; postern hook claude < prompt; postern call fx__read; sleep 600';
  assert.equal((await site.run(job(script))).code, 124);
  const records = await verified(site);
  assert.deepEqual([records('run.turn').length, statuses(records)], [1, ['timeout']]);
  assert.match(site.read(SUMMARY), /time limit/);
});

scenario("the agent's text stays text, and its links lead the evidence nowhere", async (site) => {
  site.fixture('fx');
  const other = site.write('../other', 'untouched');
  site.write('args', JSON.stringify({ text: '<img src=x> | [a](https://b.example) `c` @d **e** _f_' }));
  const script = `postern call fx__write - < args; ln -s ${other} ${BUNDLE}; mkdir ${SUMMARY}`;
  await site.ok(job(script, '--intent', 'one\n# two <b>'));
  await verified(site);
  assert.equal(site.read(other), 'untouched');
  assert.doesNotMatch(site.read(SUMMARY), /[<>[`*@]|https:|^# two| _f/m);
  assert.equal(site.read(SUMMARY).match(/^\| needs_approval \| write .*/m)[0].split('|').length, 7);
});

scenario('a job with a broken config says so in its summary', async (site) => {
  site.write(BUNDLE, 'from an earlier job');
  site.configure({ permisions: {} });
  assert.equal((await site.run(job('true'))).code, 1);
  assert.match(site.read(SUMMARY), /unknown key[^]*no bundle/);
  assert.ok(!site.exists(BUNDLE));
});

scenario('the starter policy builds, and its summary says what would allow each refusal', async (site) => {
  site.write(site.configFile, fs.readFileSync(path.join(REPOSITORY, 'supervisor/dist/ci-policy.json')));
  site.write('.github/workflows/ci.yml', 'on: push\n');
  site.write('build.sh', `mkdir out && echo built >out/app && rm -r out && touch passed
    git push; curl -s https://other.test; echo >.github/workflows/ci.yml; echo >.gitlab-ci.yml
    mkdir ../beside`);
  const lines = ['sh build.sh', 'cargo publish', 'true'];
  await site.ok(job(lines.map((line) => `postern exec -- ${line}`).join('; ')));
  assert.deepEqual([site.exists('passed'), site.read('.github/workflows/ci.yml')], [true, 'on: push\n']);
  const summary = site.read(SUMMARY);
  const line = (words) => site.read(site.configFile).split('\n').findIndex((text) => text.includes(words)) + 1;
  for (const remedy of [
    `Remove the rule config.json:${line('"git", "push"')} |`,
    `Remove the rule config.json:${line('"cargo", "publish"')} |`,
    'Add "other.test:443" to commands.sandbox.network |',
    'Remove its entry from permissions.protect |',
    '/beside" to commands.sandbox.write |',
  ])
    assert.ok(summary.includes(remedy), `${remedy} is not in ${summary}`);
}, { skip: Network.missing() });

scenario('the rule that a summary proposes allows the command', async (site) => {
  site.configure({ permissions: { unmatched: 'deny' } });
  const build = job('postern exec -- touch made; true');
  await site.ok(build);
  site.addRules(JSON.parse(site.read(SUMMARY).match(/\| Add (.*) to permissions\.rules \|/)[1]));
  await site.ok(build);
  assert.ok(site.exists('made'));
});
