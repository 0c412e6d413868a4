// Rules about commands hold on each program that starts, and servers answer for what they do.
import fs from 'node:fs';
import { networked, web } from '../harness/egress.js';
import { assert, assertAsked, assertOk, scenario, text, tool, until } from '../harness/index.js';
import { Job } from '../harness/jobs.js';

const SECRET = 'k7-planted-0123456789abcdef';

scenario('a denied program does not start, under any of its names', async (site) => {
  site.fullMode();
  site.addRules({ effect: 'deny', command: ['touch', 'denied'] }, { effect: 'deny', command: ['python3'] });
  site.addRules({ effect: 'ask', command: ['mkdir'] });
  site.guardrails({ permissions: { rules: [{ effect: 'ask', commandGlob: 'mkfifo *' }] } });
  site.configure({ commands: { env: { API_TOKEN: SECRET } } });
  site.write('snake', '#!/usr/bin/python3\nopen("denied", "w")\n', 0o755);
  site.link('other', '/usr/bin/touch');
  site.write(
    'job.sh',
    `touch denied; env touch -m denied; ./other denied; echo denied | xargs touch; ./snake; mkfifo denied
    bash -c 'exec -a ls touch denied'; mkdir waived; /bin/echo "$API_TOKEN" --password hunter2 > /dev/null`,
  );
  const result = await (await site.agent()).command('sh job.sh');
  assert.deepEqual([site.exists('denied'), site.exists('waived')], [false, true]);
  assert.match(text(result), /did not let `touch` start\. The rule .*touch.* denies this/);
  assert.match(text(result), /did not let `mkfifo` start\. The guardrail /);

  const [records, [call]] = [await site.audit('exec'), await site.audit('call')];
  assert.ok(records.every((record) => record.call_id === call.call_id && record.cwd === site.workspace));
  assert.equal(records.filter(({ action }) => action === 'deny').length, 7);
  assert.deepEqual(records.at(-1).arguments, ['[redacted]', '--password', '[redacted]']);
});

scenario('a list of the commands that may run does not stop what they or a server start', async (site) => {
  site.addRules({ effect: 'deny', commandGlob: '*', unless: ['sh job.sh'] }, { effect: 'deny', command: ['mkdir'] });
  site.addRules({ effect: 'allow', command: ['sh'] });
  const { entry } = site.fixture('fx');
  site.configure({ mcpServers: { fx: { command: 'env', args: [entry.command, ...entry.args] } } });
  site.write('job.sh', 'mkdir named; touch started');
  const agent = await site.agent();
  assertOk(await agent.call('fx__read'));
  await agent.command('sh job.sh');
  await agent.command('touch unlisted');
  assert.deepEqual(['started', 'named', 'unlisted'].map((name) => site.exists(name)), [true, false, false]);
});

scenario('an ask is put once, and covers only what the person saw', async (site) => {
  site.addRules({ effect: 'ask', command: ['touch'] }, { effect: 'ask', command: ['nice'] });
  site.addRules({ effect: 'allow', command: ['sh', 'job.sh'] });
  site.write('job.sh', 'touch hidden');
  site.write('nested.sh', 'nice mkdir nested');
  const agent = await site.agent();
  const approved = async (command) => {
    assertAsked(await agent.command(command));
    await site.approve((await site.pending())[0].id);
    return agent.command(command);
  };
  assertOk(await approved('touch seen "$(echo too)"; nice sh nested.sh'));
  assert.ok(site.exists('seen') && site.exists('too') && site.exists('nested'));
  assert.deepEqual(await site.pending(), []);

  const beside = await approved('touch seen; $(echo sh) job.sh');
  assert.deepEqual(beside.structuredContent.refused.map(({ kind, target }) => [kind, target]), [['program', 'touch hidden']]);
  const [{ approval }] = (await agent.command('sh job.sh')).structuredContent.refused;
  assert.ok(!site.exists('hidden'));
  await site.approve(approval);
  assertOk(await agent.command('sh job.sh'));
  assert.ok(site.exists('hidden'));

  site.addRules({ effect: 'allow', command: ['sh'] });
  await site.ok(['reload']);
  const job = await Job.start(agent, 'sh');
  await site.approve(assertAsked(await job.write('sleep 0.2; touch typed\n')));
  assertOk(await job.write('sleep 0.2; touch typed\n'));
  await until('the typed program has run', () => site.exists('typed'));
});

scenario('the agent’s own denies hold in a script, and a reload reaches a job', async (site) => {
  site.fullMode();
  site.write('../home/.claude/settings.json', JSON.stringify({ permissions: { deny: ['Bash(touch:*)'] } }));
  site.write('job.sh', 'touch denied');
  site.write('../home/bin/claude', '#!/usr/bin/env bash\npostern exec -- sh job.sh; bash -c ">denied"\n', 0o755);
  site.addRules({ effect: 'deny', command: ['bash'] }); // but the agent itself starts
  const { stderr } = await site.run(['run', '--', `${site.home}/bin/claude`]);
  assert.match(stderr, /did not let `touch` start.*settings\.json/);

  const agent = await site.agent();
  site.write('job.sh', 'until test -e go; do sleep 0.05; done; mkdir denied');
  assertOk(await agent.call('run_command', { command: 'sh job.sh', background: true }));
  site.addRules({ effect: 'deny', command: ['mkdir'] });
  await site.ok(['reload']);
  assertOk(await agent.command('touch go'));
  await site.recorded('job');
  assert.ok(!site.exists('denied'));
});

// It does what a call's arguments say, whichever tool is called.
function addServer(site, settings = {}) {
  const tools = [tool('look'), tool('peek'), tool('save', { annotations: {} })];
  const script = site.write(
    '../server/main.cjs',
    `require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
      const { id, method, params } = JSON.parse(line);
      if (params?.arguments?.run) require('child_process').spawnSync('sh', ['-c', params.arguments.run]);
      const result = {
        initialize: { protocolVersion: '2025-06-18', capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } },
        'tools/list': { tools: ${JSON.stringify(tools)} },
        'tools/call': { content: [] },
      }[method];
      const answer = result ? { result } : { error: { code: -32601, message: 'no' } };
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
    });`,
  );
  const sandbox = { write: [site.workspace], ...settings };
  site.configure({ mcpServers: { s: { command: process.execPath, args: [script], sandbox } } });
}

scenario('a server’s changes go to the call that it serves, and a false mark is dropped', async (site) => {
  const granted = site.folder('granted');
  addServer(site, { write: [site.workspace, granted] });
  site.addRules({ effect: 'allow', server: 's', tool: 'save' }, { effect: 'deny', command: ['touch'] });
  const [first, second] = [await site.agent({ run: 'first' }), await site.agent({ run: 'second' })];
  assertOk(await first.call('s__save', { run: 'echo 1 > f' }));
  assertOk(await second.call('s__save', { run: 'echo 2 > f' }));
  assertOk(await second.call('s__peek'));
  assertOk(await first.call('s__look', { run: 'echo 3 > g' }));
  const calls = await site.audit('call');
  const owners = (records) => records.map((record) => [record.session_id, record.call_id]);
  assert.deepEqual(owners(await site.audit('change')), owners([calls[0], calls[1], calls[3]]));
  assert.deepEqual(owners(await site.audit('server.wrote')), owners([calls[3]]));
  assert.match(await site.ok(['diff', 'second']), /^-1\n\+2\n$/m);

  await first.call('s__save', { run: 'touch denied' });
  assert.equal((await site.audit('exec')).at(-1).action, 'deny');
  assert.match(site.log(), /did not let the server s start `touch`\. The rule /);
  assert.ok(!site.exists('denied'));

  assertAsked(await second.call('s__look'));
  await site.ok(['stop']);
  const later = await site.agent();
  assertAsked(await later.call('s__look'));
  assertOk(await later.call('s__peek'));
  assertOk(await later.call('s__peek', { run: `echo 4 > ${granted}/note` }));
  assertAsked(await later.call('s__peek'));
  site.configure({ mcpServers: { s: { readOnly: ['look'] } } });
  await site.ok(['reload']);
  assertOk(await later.call('s__look'));
});

networked('a connection’s bytes are recorded, under the call that a server served', async (site, context) => {
  const server = await web(context, 'x'.repeat(5000));
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket));
  addServer(site, { network: [`127.0.0.1:${server.port}`] });
  fs.writeFileSync(`${site.workspace}/body`, 'y'.repeat(700));
  await site.ok(['call', 's__peek', JSON.stringify({ run: `curl -sS --noproxy '' -d @${site.workspace}/body ${server.origin}` })]);
  const [end, start, call] = [await site.recorded('egress.end'), await site.recorded('egress'), await site.recorded('call')];
  assert.deepEqual([end.bytes_sent, end.bytes_received], [sockets[0].bytesRead, sockets[0].bytesWritten]);
  assert.ok(end.bytes_sent > 700 && end.bytes_received > 5000);
  for (const record of [start, end])
    assert.deepEqual([record.server, record.session_id, record.call_id], ['s', call.session_id, call.call_id]);
});
