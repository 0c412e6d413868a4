// `run_command` with `tools: true`: a script calls tools from inside its sandbox.
import { Caller, serveHttp } from '../harness/endpoint.js';
import { MODERN, assert, assertOk, assertStatus, names, scenario, text, tool, until } from '../harness/index.js';
import { Job } from '../harness/jobs.js';

const script = (agent, command, more) => agent.command(command, { tools: true, ...more });
const stdout = (result) => assertOk(result).structuredContent.stdout;
const gate = (name) => `until [ -e ${name} ]; do sleep 0.02; done`;

scenario('a script searches and calls tools, and each inner call is judged and recorded', async (site) => {
  const forApp = { ...tool('press'), _meta: { ui: { visibility: ['app'] } } };
  const tools = [tool('echo'), tool('wipe'), tool('later'), tool('secret'), forApp];
  const server = site.fixture('fx', { tools }, { toolExposure: { later: 'deferred', secret: 'hidden' } });
  site.allowAllTools();
  site.addRules({ effect: 'deny', server: 'fx', tool: 'wipe' });
  const agent = await site.agent();
  const { description } = agent.listed.find(({ name }) => name === 'run_command').inputSchema.properties.tools;
  assert.match(description, /postern tools.*postern call/);

  // Python passes on no descriptor, and here no variable either.
  site.write(
    'sum.py',
    `import json, shutil, subprocess
def call(name, **arguments):
    words = [shutil.which('postern'), 'call', name, json.dumps(arguments)]
    return json.loads(subprocess.check_output(words, env={}))
found = call('search_mcp_tools', query='later')['tools'][0]['name']
print(sum(call(found, n=n, padding='marmot')['n'] for n in (1, 2)))`,
  );
  const result = await script(agent, 'python3 sum.py');
  assert.equal(stdout(result), '3\n');
  assert.doesNotMatch(JSON.stringify(result), /marmot/);
  assert.deepEqual(names(await agent.tools()), names(agent.listed), 'the search loaded nothing');

  const calls = await site.audit('call');
  const outer = calls.pop();
  assert.deepEqual([outer.tool_name, outer.parent_call_id], ['run_command', undefined]);
  assert.deepEqual(
    calls.map((call) => [call.tool_name, call.parent_call_id, call.session_id]),
    ['search_mcp_tools', 'later', 'later'].map((name) => [name, outer.call_id, outer.session_id]),
  );

  assert.match(stdout(await script(agent, 'postern tools')), /fx__echo/);
  assert.match(stdout(await script(agent, `postern call search_mcp_tools '{"query": "echo"}'`)), /`postern tools` lists/);
  const refusals = 'for t in wipe secret press; do postern call fx__$t --json; echo; done';
  assert.equal(stdout(await script(agent, refusals)).match(/"postern\/status": ?"denied"/g).length, 3);
  assert.equal(server.calls().length, 2);
  assert.match(text(await script(agent, 'postern pending')), /only `postern tools` and `postern call`/);
  const nested = `postern call run_command '{"command": "true", "tools": true}'`;
  assert.match(text(await script(agent, nested)), /comes from such a command/);
  for (const more of [{ background: true }, { outside: true }])
    assertStatus(await script(agent, 'true', more), 'invalid_arguments', false, /cannot have "tools"/);
  const many = 'seq 40 | xargs -P 40 -I N postern call fx__echo \'{"n":N}\' | sort -u | wc -l';
  assert.equal(stdout(await script(agent, many)), '40\n');
});

scenario('no other command, no job and nothing left over has the way in', async (site) => {
  const server = site.fixture('fx', { tools: [tool('echo')] });
  site.allowAllTools();
  const agent = await site.agent();
  const look = 'test -S "$(cat /tmp/socket)" && echo found; grep -ls marmo[t] /proc/[0-9]*/cmdline; echo looked';
  const job = await Job.start(agent, `${gate('started')}; ${look}`);
  const running = script(
    agent,
    `: marmot; echo "$POSTERN_TOOLS_SOCKET" > /tmp/socket; touch started; ${gate('go')}; ${look}
     (${gate('ended')}; postern call fx__echo 2> late.part; mv late.part late) > /dev/null &`,
  );
  await job.ended();
  assert.equal(job.stdout, 'looked\n');
  assert.equal(stdout(await agent.command(look)), 'looked\n');
  site.write('go', '');
  assert.match(stdout(await running), /^found\n\/proc/);
  site.write('ended', '');
  await until('the leftover has tried', () => site.exists('late'));
  assert.match(site.read('late'), /only until the command/);
  assert.equal(server.calls().length, 0);

  const hanging = script(agent, `postern call fx__echo '{"do": "hang"}' & ${gate('stop')}`);
  await until('the inner call is sent', () => server.calls().length);
  site.write('stop', '');
  assertOk(await hanging);
  const inner = (await site.audit('call')).find((call) => call.parent_call_id);
  assert.equal(inner.result.status, 'cancelled');
});

scenario('only a person approves an inner call, and the script waits for that', async (site) => {
  const server = site.fixture('fx', { tools: [tool('echo')] });
  site.addRules({ effect: 'ask', server: 'fx' });
  const agent = await site.agent();
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': MODERN,
    'io.modelcontextprotocol/clientCapabilities': { elicitation: { form: {} } },
  };
  const request = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'fx__echo', _meta } };
  site.write(
    'direct.py',
    `import os, socket, sys
broker = socket.socket(socket.AF_UNIX)
broker.connect(os.environ['POSTERN_TOOLS_SOCKET'])
broker.sendall(b'${JSON.stringify(request)}\\n')
print(broker.makefile().readline())`,
  );
  const { result } = JSON.parse(stdout(await script(agent, 'python3 direct.py')));
  assertStatus(result, 'needs_approval', false);
  await site.approve(result._meta['postern/approval']);
  assertOk(await script(agent, 'postern call fx__echo'));

  await site.watch();
  const params = { name: 'run_command', arguments: { command: 'postern call fx__echo', tools: true } };
  const waiting = agent.result('tools/call', { ...params, _meta: { progressToken: 'script' } });
  await until('the agent hears of the wait', () => /approval/.test(JSON.stringify(agent.notifications('progress'))));
  await site.approve((await site.pending())[0].id);
  assertOk(await waiting);
  assert.equal(server.calls().length, 2);
});

scenario("an HTTP caller's script has that caller's role", async (site) => {
  site.fixture('fx', { tools: [tool('echo'), tool('wipe')] });
  site.allowAllTools();
  site.configure({ permissions: { roles: { reader: { tools: { fx: ['echo'], postern: ['run_command'] } } } } });
  const url = await serveHttp(site, { auth: undefined });
  const { token } = await site.json(['token', 'create', '--user', 'bo', '--role', 'reader']);
  const command = 'postern call fx__echo; postern call fx__wipe; echo $?';
  assert.equal(stdout(await new Caller(url, { token }).call('run_command', { command, tools: true })), '{}\n1\n');
});

scenario('without a sandbox there is no code mode', async (site) => {
  site.fullMode();
  site.configure({ commands: { sandbox: false } });
  assertStatus(await script(await site.agent(), 'touch ran'), 'failed', false, /needs a sandbox/);
  assert.ok(!site.exists('ran'));
});
