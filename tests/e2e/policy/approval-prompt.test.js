// `postern approve --watch`, driven in a real terminal.
import os from 'node:os';
import path from 'node:path';
import {
  assert,
  assertAsked,
  assertDenied,
  assertOk,
  assertStatus,
  scenario,
  tool,
  until,
} from '../harness/index.js';

const USER = os.userInfo().username;

scenario('a watched call waits, with progress, and one key lets it through once', async (site) => {
  const server = site.fixture('fx');
  site.link('alias', site.folder('workspace/src'));
  const agent = await site.agent();
  const watcher = await site.watch();
  const args = { path: 'alias/a.c', content: 'marmot' };
  const result = agent.call('fx__write', args, { progressToken: 'waiting' });
  const shown = await watcher.prompt();
  for (const part of ['write', 'marmot', path.join(site.workspace, 'src/a.c'), 'No rule allows'])
    assert.ok(shown.includes(part), `${part} is in ${shown}`);
  const progress = await until('progress comes', () => agent.notifications('progress')[0]);
  assert.equal(progress.progressToken, 'waiting');
  assert.deepEqual([server.calls(), await site.audit('call.begin')], [[], []]);
  await watcher.choose('once');
  assertOk(await result);

  const repeat = agent.call('fx__write', args);
  await watcher.answer('deny');
  assertDenied(await repeat, /person/);
  assert.equal(server.calls().length, 1);
  assert.deepEqual(await site.decisions(), ['ok by person', 'denied by person']);
  const calls = await site.audit('call');
  for (const { permission_check } of calls)
    assert.deepEqual([permission_check.approver, permission_check.via], [USER, 'watch']);
  assert.deepEqual(
    (await site.audit('approval')).map(({ choice, via, call_id }) => [choice, via, call_id]),
    [
      ['once', 'watch', calls[0].call_id],
      ['deny', 'watch', calls[1].call_id],
    ],
  );
});

for (const scope of ['run', 'workspace']) {
  scenario(`the prompt shows the rule before it saves it for the ${scope}`, async (site) => {
    site.askUnmatched();
    const agent = await site.agent();
    const watcher = await site.watch();
    const result = agent.command('touch first');
    await watcher.answer(scope);
    assert.ok((await watcher.prompt()).includes('{"effect":"allow","command":["touch"]}'));
    assert.deepEqual([await site.grants(), site.exists('first')], [[], false]);
    await watcher.choose('yes');
    assertOk(await result);
    assertOk(await agent.command('touch second'));

    const [grant] = await site.grants();
    assert.equal(grant.scope, scope);
    assert.deepEqual(await site.decisions(), ['ok by person', 'ok by grant']);
    for (const { permission_check } of await site.audit('call'))
      assert.deepEqual([permission_check.approver, permission_check.grant_id], [USER, grant.id]);
  });
}

scenario('a deletion offers only once or deny, and other keys do nothing', async (site) => {
  const server = site.fixture('fx', { tools: [tool('delete_file', { annotations: {} })] });
  const agent = await site.agent();
  const watcher = await site.watch();
  const result = agent.call('fx__delete_file', { path: 'old.txt' });
  await watcher.prompt();
  assert.deepEqual(await watcher.offered(), ['once', 'deny', 'quit']);
  await watcher.choose('run');
  await watcher.answer('workspace');
  await watcher.answer('deny');
  assertDenied(await result);
  assert.deepEqual([server.calls(), await site.grants()], [[], []]);
});

scenario('policy is checked again after the wait', async (site) => {
  site.askUnmatched();
  const server = site.fixture('fx');
  site.link('current', site.folder('workspace/src'));
  const agent = await site.agent();
  const watcher = await site.watch();
  const tighten = (rule) => (site.addRules({ effect: 'deny', ...rule }), site.ok(['reload']));
  for (const [call, meanwhile] of [
    [['fx__write', { path: 'current/a' }], () => site.link('current', site.folder('outside'))],
    [['fx__put'], () => tighten({ server: 'fx', tool: 'put' })],
    [['run_command', { command: 'touch made' }], () => tighten({ command: ['touch'] })],
  ]) {
    const result = agent.call(...call);
    await watcher.prompt();
    await meanwhile();
    await watcher.choose('once');
    assertDenied(await result);
  }
  assert.deepEqual([server.calls(), site.exists('made')], [[], false]);
  assert.deepEqual(await site.statuses(), Array(3).fill('denied'));
});

scenario('the same call, waiting twice, is asked about twice', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  const watcher = await site.watch();
  const results = [agent.call('fx__write'), agent.call('fx__write')];
  for (const choice of ['once', 'deny']) await watcher.answer(choice);
  await Promise.all(results);
  assert.equal(server.calls().length, 1);
  assert.deepEqual((await site.statuses()).sort(), ['denied', 'ok']);
});

scenario(
  'a wait ends at `timeouts.approval`, and a late yes is kept for the repeat',
  async (site) => {
    const server = site.fixture('fx');
    site.configure({ timeouts: { approval: 0.3 } });
    const agent = await site.agent();
    const watcher = await site.watch();
    assertAsked(await agent.call('fx__write'));
    await watcher.answer('once');
    await site.recorded('approval');
    assert.deepEqual(server.calls(), []);
    assertOk(await agent.call('fx__write'));
    const [waited] = await site.audit('call');
    assert.ok(waited.result.duration_ms >= 290);
  },
);

scenario(
  "the wait for a person counts against the run's time, but not the call's",
  async (site) => {
    site.fixture('fx', {}, { timeouts: { call: 0.2 } });
    site.configure({ timeouts: { run: 3 } });
    const watcher = await site.watch();
    const agent = await site.agent();
    assertStatus(await agent.call('fx__write'), 'timeout', false, /wrap up/i);
    await watcher.prompt();
    assert.equal((await site.audit('call'))[0].result.timeout, 'run');
  },
);

scenario('live requests come first, and one that nothing waits for says so', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  const asked = await agent.call('fx__write', { n: 1 });
  const dead = assertAsked(asked);
  assert.match(asked.content[0].text.split('\n')[0], new RegExp(`^.{0,40}postern approve ${dead}`));
  const watcher = await site.watch();
  assert.match(await watcher.prompt(), /State +The call is no longer waiting/);

  const call = agent.begin('fx__write', { n: 2 });
  assert.match(await watcher.prompt(), /"n": 1[^]*"n": 2/);
  assert.match(await site.ok(['pending']), new RegExp(`s +waiting .*\\n${dead} .* not waiting `));
  const [{ id }] = await site.pending();
  agent.cancel(call);
  await watcher.terminal.shows(new RegExp(`request ${id} is no longer waiting`));
  await watcher.answer('once');
  await watcher.terminal.shows(new RegExp(`Nothing runs until it is repeated.\\nApproved ${id}`));
});

scenario('a call that was cancelled while it waited is not sent by a later yes', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  const watcher = await site.watch();
  const id = agent.begin('fx__write');
  await watcher.prompt();
  agent.cancel(id);
  const { result } = await site.recorded('call');
  await watcher.answer('once');
  await site.recorded('approval');
  assertOk(await agent.call('fx__read'));
  assert.deepEqual([result.status, result.sent, server.calls().length], ['cancelled', false, 1]);
});

scenario('Ctrl-C restores the terminal, and waiting calls are answered at once', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  const watcher = await site.watch();
  const result = agent.call('fx__write');
  await watcher.prompt();
  await watcher.terminal.press('C-c');
  const id = assertAsked(await result);
  const screen = await watcher.terminal.shows(/^exit \d+/m);
  assert.match(screen, / icanon .* echo /s);
  assert.deepEqual(
    (await site.pending()).map((item) => item.id),
    [id],
  );
});

scenario('a key pressed before a request was shown does not answer it', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  const watcher = await site.watch();
  await watcher.choose('once');
  const result = agent.call('fx__write');
  await watcher.answer('deny');
  assertDenied(await result);
  assert.deepEqual(server.calls(), []);
});

scenario('what an agent wrote cannot steer the terminal', async (site) => {
  site.askUnmatched();
  const agent = await site.agent();
  const watcher = await site.watch();
  const title = await watcher.terminal.title();
  const result = agent.command(`touch 'first\r\x1b[2J\x1b]2;retitled\x07\u202elast'`);
  const shown = await watcher.prompt();
  assert.match(shown, /first\S+\[2J\S+retitled\S+202e\S*last/i);
  assert.ok(!shown.includes('\u202e'));
  assert.equal(await watcher.terminal.title(), title);
  await watcher.choose('deny');
  assertDenied(await result);
});

scenario("a command's paths are judged again after the wait", async (site) => {
  site.askUnmatched();
  site.addRules({ effect: 'ask', command: ['cat'] });
  site.link('current', site.write('notes.txt', 'ordinary'));
  const agent = await site.agent();
  const watcher = await site.watch();
  const result = agent.command('cat current');
  await watcher.prompt();
  site.link('current', site.write('api/.env', 'marmot'));
  await watcher.choose('once');
  assertDenied(await result, /environment files/);
  assert.deepEqual(await site.statuses(), ['denied']);
});

scenario(
  'a request can be skipped, and one that is decided elsewhere leaves the prompt',
  async (site) => {
    site.askUnmatched();
    const agent = await site.agent();
    const first = assertAsked(await agent.command('touch first'));
    const second = assertAsked(await agent.command('touch second'));
    const watcher = await site.watch();
    await watcher.answer('skip');
    assert.match(await watcher.prompt(), new RegExp(`${first}.*${second}`, 's'));
    await site.ok(['deny', second]);
    await watcher.answer('once');
    await watcher.terminal.shows(new RegExp(`decided elsewhere.*Approved ${first}`, 's'));
    await watcher.choose('quit');
    await watcher.terminal.shows(/^exit 0/m);
    assertOk(await agent.command('touch first'));
    assertDenied(await agent.command('touch second'));
  },
);
