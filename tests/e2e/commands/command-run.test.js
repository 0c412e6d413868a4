// How a command that was allowed runs and ends, through `run_command` and `postern exec`.
import {
  assert,
  assertDenied,
  assertOk,
  assertStatus,
  names,
  processesWith,
  scenario,
  text,
  until,
} from '../harness/index.js';

// Runs until it is stopped, with a child that ignores SIGTERM in a session of its own.
function endless(site) {
  const child = site.write('child.sh', `trap '' TERM; touch started; while :; do sleep 0.1; done`);
  return {
    command: 'echo so far; setsid sh "$PWD/child.sh" & wait',
    started: () => until('the command runs', () => site.exists('started')),
    gone: () => until('its whole tree has ended', () => !processesWith(child).length),
  };
}

scenario(
  "a command's exit code and both streams come back, and its record is complete",
  async (site) => {
    site.fullMode();
    const agent = await site.agent();
    const fine = assertOk(await agent.command('echo out; echo err >&2; cat'));
    assert.deepEqual(fine.structuredContent, { exit_code: 0, stdout: 'out\n', stderr: 'err\n' });
    assert.match(text(fine), /out.*err/s);
    const failed = await agent.command('echo no >&2; exit 3');
    assert.deepEqual(
      [failed.isError, failed.structuredContent],
      [true, { exit_code: 3, stdout: '', stderr: 'no\n' }],
    );
    assert.equal((await agent.command('kill -KILL $$')).structuredContent.exit_code, 137);
    const binary = await agent.command(`printf 'a\\377\\0b'`);
    assert.match(binary.structuredContent.stdout, /^a.+b$/s);

    assert.deepEqual(await site.statuses(), ['ok', 'tool_error', 'tool_error', 'ok']);
    const [[begin], [record]] = [await site.audit('call.begin'), await site.audit('call')];
    assert.deepEqual([begin.call_id, begin.tool_args], [record.call_id, record.tool_args]);
    assert.deepEqual([record.tool_name, record.side_effect.type], ['run_command', 'command']);
    assert.match(JSON.stringify(record.side_effect), /unknown/);
  },
);

scenario('arguments that make no sense are refused before anything is judged', async (site) => {
  site.fullMode();
  const agent = await site.agent();
  const command = 'touch made';
  const senseless = [
    {},
    { command: 7 },
    { command: `${command}\0 more` },
    { command, cwd: 1 },
    { command, timeout: -1 },
    { command, env: {} },
  ];
  for (const args of senseless)
    assertStatus(await agent.call('run_command', args), 'invalid_arguments', false);
  assertStatus(await agent.command(command, { cwd: 'absent' }), 'failed', false, /absent/);
  assert.ok(!site.exists('made'));
  assert.deepEqual(await site.statuses(), [...senseless.map(() => 'invalid_arguments'), 'failed']);
});

scenario('with `commands.enabled` off there is no way to run one', async (site) => {
  site.fullMode();
  site.configure({ commands: { enabled: false } });
  const agent = await site.agent();
  assert.deepEqual(names(agent.listed), []);
  assertDenied(await agent.command('touch made'));
  assert.equal((await site.run(['exec', '--', 'touch made'])).code, 1);
  assert.deepEqual([site.exists('made'), await site.statuses()], [false, ['denied', 'denied']]);
});

for (const [limit, timeouts, args, layer] of [
  ['its own timeout', {}, { timeout: 1 }, 'call'],
  ['the call limit, which its own timeout cannot raise', { call: 1 }, { timeout: 600 }, 'call'],
  ['the idle limit', { idle: 1 }, {}, 'idle'],
]) {
  scenario(`a command and its whole tree end at ${limit}`, async (site) => {
    site.fullMode();
    site.configure({ timeouts });
    const { command, gone } = endless(site);
    const agent = await site.agent();
    const source = args.timeout === 1 ? /its own "timeout"/ : new RegExp(`timeouts.${layer}`);
    const answer = await agent.command(command, args);
    assertStatus(answer, 'timeout', true, source, /side effects/i, /so far/);
    await gone();
    const [{ result }] = await site.audit('call');
    assert.deepEqual([result.status, result.sent, result.timeout], ['timeout', true, layer]);
    assertOk(await agent.command('true'));
  });
}

scenario('output is progress: it reaches the agent and holds off the idle limit', async (site) => {
  site.fullMode();
  site.configure({ timeouts: { idle: 1.5 } });
  const agent = await site.agent();
  assertOk(await agent.command('echo quick', {}, { progressToken: 'quick' }));
  const early = agent.notifications('progress').length;
  const command = 'for i in $(seq 40); do echo "step $i"; sleep 0.05; done';
  assertOk(await agent.command(command, {}, { progressToken: 'build' }));
  const steps = agent.notifications('progress').slice(early);
  const [quick, { result }] = await site.audit('call');
  assert.ok(early === 0 || quick.result.duration_ms >= 150, 'progress right before the result');
  assert.ok(steps.length >= 2 && steps.length <= result.duration_ms / 150 + 2, `${steps.length}`);
  assert.ok(steps.every(({ progressToken }) => progressToken === 'build'));
  assert.ok(steps.slice(1).every(({ progress }, index) => progress > steps[index].progress));
});

for (const [how, giveUp] of Object.entries({
  cancels: (agent, id) => agent.cancel(id),
  disconnects: (agent) => agent.child.kill('SIGKILL'),
})) {
  scenario(`a command and its whole tree end when the agent ${how}`, async (site) => {
    site.fullMode();
    const { command, started, gone } = endless(site);
    const agent = await site.agent();
    const id = agent.begin('run_command', { command });
    await started();
    assertOk(await agent.command('true'));
    giveUp(agent, id);
    await gone();
    const { result } = await site.recorded('call', 2);
    assert.deepEqual([result.status, result.sent], ['cancelled', true]);
    assert.ok(!agent.messages.some((message) => message.id === id));
  });
}

scenario('what a command leaves in the background does not hold its result back', async (site) => {
  site.fullMode();
  const { command, gone } = endless(site);
  const agent = await site.agent();
  assertOk(
    await agent.command(command.replace('wait', 'until test -e started; do sleep 0.01; done')),
  );
  await site.ok(['stop']);
  await gone();
});

scenario(
  'output at the limit is whole; past it, head and tail come, and an attachment has all',
  async (site) => {
    site.fullMode();
    site.configure({ limits: { toolOutputBytes: 1000 } });
    const agent = await site.agent();
    const output = (bytes) => `${'head'.padEnd(bytes - 4, '.')}tail`;
    const print = async (bytes) => {
      site.write('output', output(bytes));
      return assertOk(await agent.command('cat output')).structuredContent.stdout;
    };
    assert.equal(await print(1000), output(1000));
    for (const bytes of [1001, 3_000_000]) {
      const shown = await print(bytes);
      assert.match(shown, /^head\.+[^.].*\.tail$/s);
      assert.ok(shown.length < 1300, `${shown.length} characters`);
      const { call_id } = (await site.audit('call')).at(-1);
      assert.ok((await site.ok(['audit', 'show', call_id, '--attachment', '1'])) === output(bytes));
    }
    assert.deepEqual((await site.audit('call'))[0].result.attachments ?? [], []);
  },
);

scenario('a flood of output is drained, and cut at whole characters', async (site) => {
  site.fullMode();
  const agent = await site.agent();
  const command = `yes 'é€' | head -c 48000000; echo last; yes | head -c 100000 >&2`;
  const { stdout, stderr } = assertOk(await agent.command(command)).structuredContent;
  assert.ok(stdout.endsWith('last\n') && !stdout.includes('\ufffd'));
  assert.ok(Buffer.byteLength(stdout + stderr) < 70_000);
  const [{ result }] = await site.audit('call');
  assert.ok(result.attachments.every(({ bytes }) => bytes <= 32 * 1024 * 1024));
});

scenario(
  'a secret that a command prints is not in its record, receipt or attachment',
  async (site) => {
    site.fullMode();
    site.env.TOKEN = 'dummy-value-for-commands';
    site.configure({ commands: { env: { API_TOKEN: '${TOKEN}' } } });
    const agent = await site.agent();
    assertOk(await agent.command('test -n "$API_TOKEN" && yes "$API_TOKEN" | head -n 5000'));
    await site.ok(['stop']);
    assert.deepEqual(site.stateFilesWith(site.env.TOKEN), []);
  },
);

scenario("`postern exec` passes on a command's words, streams and exit code", async (site) => {
  site.fullMode();
  site.addRules({ effect: 'deny', command: ['mkdir'] });
  const exec = (...words) => site.run(['exec', '--', ...words]);
  const { code, stdout, stderr } = await exec('echo out; echo err >&2; exit 3');
  assert.deepEqual([code, stdout, stderr], [3, 'out\n', 'err\n']);
  const words = ['two words', "it's", '$(touch made)', '*', ''];
  assert.equal(
    (await exec('printf', '[%s]', ...words)).stdout,
    words.map((word) => `[${word}]`).join(''),
  );
  const denied = await exec('mkdir', 'made');
  assert.deepEqual([denied.code, denied.stdout, site.exists('made')], [1, '', false]);
  assert.match(denied.stderr, /denies/);
  assert.deepEqual(await site.decisions(), ['tool_error by mode', 'ok by mode', 'denied by rule']);
});

scenario('Ctrl-C in `postern exec` ends the command', async (site) => {
  site.fullMode();
  const { command, started, gone } = endless(site);
  const terminal = await site.terminal(['exec', '--', command]);
  await started();
  await terminal.press('C-c');
  await terminal.shows(/exit [1-9]/);
  await gone();
  assert.equal((await site.recorded('call')).result.status, 'cancelled');
});

scenario(
  'a command is not run twice by a repeated key, or by a blind repeat after a timeout',
  async (site) => {
    site.fullMode();
    const agent = await site.agent();
    const key = { 'postern/idempotencyKey': 'only-once' };
    assertOk(await agent.command('echo ran >> keyed', {}, key));
    assert.ok(
      assertOk(await agent.command('echo ran >> keyed', {}, key))._meta['postern/replayed'],
    );
    const slow = () => agent.command('sleep 60', { timeout: 0.5 });
    assertStatus(await slow(), 'timeout', true);
    assertStatus(await slow(), 'failed', false, /already/);
    assert.deepEqual([site.read('keyed'), (await site.audit('call.begin')).length], ['ran\n', 2]);
  },
);

scenario('a failing test may be run again after every edit', async (site) => {
  site.fullMode();
  const agent = await site.agent();
  for (let edit = 1; edit <= 6; edit++) {
    assertOk(await agent.command(`echo 'exit ${6 - edit}' > check.sh`));
    assert.equal((await agent.command('sh check.sh')).structuredContent?.exit_code, 6 - edit);
  }
});

scenario("a command ends when the run's time is spent", async (site) => {
  site.fullMode();
  site.configure({ timeouts: { run: 2 } });
  const { command, gone } = endless(site);
  const agent = await site.agent();
  assert.match(text(await agent.command(command)), /wrap up/i);
  await gone();
  assertStatus(await agent.command('touch made'), 'timeout', false, /wrap up/i);
  const layers = (await site.audit('call')).map(({ result }) => result.timeout);
  assert.deepEqual([layers, site.exists('made')], [['run', 'run'], false]);
});
