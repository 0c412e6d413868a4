// Tasks, between agents and servers of either era.
import { connectHttpSdk, serveHttp } from '../harness/endpoint.js';
import { LEGACY, MODERN, assert, assertDenied, assertOk, assertStatus, officialServer } from '../harness/index.js';
import { scenario, text, tool, until } from '../harness/index.js';
import { Remote, json } from '../harness/remote.js';

const EXTENSION = 'io.modelcontextprotocol/tasks';
const RELATED = 'io.modelcontextprotocol/related-task';
const SECRET = 'plum-0123456789abcdef';
const ACCEPTED = { action: 'accept', content: { name: 'Ada' } };
const FORM = { message: 'Who?', requestedSchema: { type: 'object', properties: {} } };
const QUESTION = { method: 'elicitation/create', params: FORM };
const required = { annotations: {}, execution: { taskSupport: 'required' } };
const TOOLS = ['job', 'brief', 'forbidden'].map((name) => tool(name, required));

// An agent that takes tasks, behind one face for both eras.
async function taskAgent(site, version, options = {}) {
  const modern = version === MODERN;
  const capabilities = { elicitation: {}, ...(modern ? { extensions: { [EXTENSION]: {} } } : { tasks: {} }) };
  const asked = [];
  const handlers = { 'elicitation/create': (params) => (asked.push(params), ACCEPTED) };
  const agent = await site.agent({ version, capabilities, handlers, ...options });
  const get = (taskId) => agent.result('tasks/get', { taskId });
  const reaches = (taskId, what, holds) => until(what, async () => [await get(taskId)].find(holds));
  return Object.assign(agent, {
    asked,
    get,
    reaches,
    async start(name, args) {
      const created = await agent.result('tools/call', { name, arguments: { do: 'task', ...args }, task: modern ? undefined : {} });
      const { taskId, status } = modern ? created : created.task;
      assert.equal(status, 'working');
      return taskId;
    },
    // {status, result, error}
    async outcome(taskId) {
      const state = await reaches(taskId, 'it ends', ({ status }) => !/working|input/.test(status));
      return modern ? state : { ...state, ...(await agent.request('tasks/result', { taskId })) };
    },
  });
}

function addServer(site, era, settings = {}) {
  site.addRules({ effect: 'deny', server: 'fx', tool: 'forbidden' }, { effect: 'allow', server: 'fx', tool: '*' });
  const own = { env: { API_TOKEN: SECRET }, toolTimeouts: { brief: { call: 0.3 } } };
  return site.fixture('fx', { era, tasks: true, tools: TOOLS }, { ...own, ...settings });
}

for (const version of [LEGACY, MODERN])
  for (const era of ['legacy', 'modern'])
    scenario(`a ${era} server's task is one call for an agent of ${version}`, async (site) => {
      const server = addServer(site, era);
      const [agent, other] = [await taskAgent(site, version), await taskAgent(site, version)];
      const modern = version === MODERN;

      // It runs, tells of its work, and ends. Another run can do nothing with it by either id.
      const result = { content: [{ type: 'text', text: `made with ${SECRET}` }] };
      const first = await agent.start('fx__job', { words: `using ${SECRET}`, until: 'go', result });
      await agent.reaches(first, 'it tells', ({ statusMessage }) => /^using .*redacted/.test(statusMessage));
      for (const taskId of [first, 'task-1'])
        for (const method of ['tasks/get', 'tasks/cancel', modern ? 'tasks/update' : 'tasks/result'])
          assert.equal((await other.request(method, { taskId })).error.code, -32602);
      if (!modern) {
        assert.deepEqual((await other.result('tasks/list')).tasks, []);
        assert.deepEqual((await agent.result('tasks/list')).tasks.map(({ taskId }) => taskId), [first]);
      }
      assert.deepEqual([(await site.audit('call.begin')).length, await site.statuses()], [1, []]);
      server.open('go');
      const done = await agent.outcome(first);
      assert.equal(done.status, 'completed');
      assert.match(text(done.result), /^made with .*redacted/);
      assert.deepEqual(done.result._meta?.[RELATED], modern ? undefined : { taskId: first });

      // Its question is labelled, and the answer gets back.
      const asking = await agent.start('fx__job', { question: QUESTION });
      if (modern) {
        const { inputRequests } = await agent.reaches(asking, 'it asks', (state) => state.inputRequests);
        const [[key, { params }]] = Object.entries(inputRequests);
        agent.asked.push(params);
        await agent.result('tasks/update', { taskId: asking, inputResponses: { [key]: ACCEPTED } });
      }
      assert.deepEqual(JSON.parse(text((await agent.outcome(asking)).result)), ACCEPTED);
      assert.deepEqual(agent.asked.map(({ message }) => /^The server "fx" asks[^]*> Who\?$/.test(message)), [true]);

      // A cancel and a time limit both reach the server.
      const cancelled = await agent.start('fx__job', { words: 'busy', until: 'never' });
      await agent.reaches(cancelled, 'it runs', ({ statusMessage }) => statusMessage);
      await agent.result('tasks/cancel', { taskId: cancelled });
      assert.equal((await agent.get(cancelled)).status, 'cancelled');
      assert.equal((await server.got('tasks/cancel')).params.taskId, 'task-3');
      const created = await agent.result('tools/call', { name: 'fx__brief', arguments: { do: 'task', until: 'never' }, task: {} });
      const { taskId: brief } = created.task ?? created; // on a slow machine, the limit comes first
      assertStatus(brief ? (await agent.outcome(brief)).result : created, 'timeout', true);
      assert.equal((await server.got('tasks/cancel', 2)).params.taskId, 'task-4');

      // The server fails it, cancels it, forgets it, or dies.
      const failed = await agent.outcome(await agent.start('fx__job', { error: { code: -32602, message: `no ${SECRET}` } }));
      assert.deepEqual([failed.status, failed.error.code], ['failed', -32602]);
      assert.equal((await agent.outcome(await agent.start('fx__job', { then: 'cancel' }))).status, 'cancelled');
      assertStatus((await agent.outcome(await agent.start('fx__job', { then: 'forget' }))).result, 'unknown', true);
      const orphan = await agent.start('fx__job', { words: 'last', until: 'never' });
      await agent.reaches(orphan, 'it runs', ({ statusMessage }) => statusMessage);
      for (const pid of server.pids()) process.kill(pid, 'SIGKILL');
      assertStatus((await agent.outcome(orphan)).result, 'unknown', true, /Check whether it took effect/);

      const statuses = ['ok', 'ok', 'cancelled', 'timeout', 'failed', 'cancelled', 'unknown', 'unknown'];
      assert.deepEqual(await site.statuses(), statuses);
      const [begins, calls] = [await site.audit('call.begin'), await site.audit('call')];
      assert.deepEqual(begins.map((record) => record.call_id), calls.map((record) => record.call_id));
      assert.equal(calls[0].result.task, first);
      assert.equal(server.calls().length, statuses.length);
      assert.ok(!agent.messages.some(({ raw }) => raw.includes(SECRET) || raw.includes('task-1')));

      // A denied call is not sent, whatever form its answer takes.
      const denied = modern ? await agent.call('fx__forbidden') : (await agent.outcome(await agent.start('fx__forbidden'))).result;
      assertDenied(denied);
      assert.equal(server.calls().length, statuses.length);
    });

for (const [era, connectionScope] of [['legacy', 'workspace'], ['modern', 'workspace'], ['legacy', 'global'], ['modern', 'global']])
  scenario(`Postern follows a ${era} ${connectionScope} server's task for an agent without Tasks`, async (site) => {
    const server = addServer(site, era, { connectionScope });
    const agent = await site.agent({ capabilities: { elicitation: {} }, handlers: { 'elicitation/create': () => ACCEPTED } });
    assert.equal(agent.listed[0].execution.taskSupport, 'optional');
    assert.deepEqual(JSON.parse(text(await agent.call('fx__job', { do: 'task', question: QUESTION }))), ACCEPTED);

    // A cancel that comes before the task does still ends it.
    const early = agent.begin('fx__job', { do: 'task', gate: 'late', until: 'never' });
    await server.got('tools/call', 2);
    agent.cancel(early);
    await server.got('notifications/cancelled');
    server.open('late');
    assert.equal((await server.got('tasks/cancel')).params.taskId, 'task-2');

    const holder = await taskAgent(site, MODERN);
    assert.equal(text((await holder.outcome(await holder.start('fx__job'))).result), 'done');
    assert.deepEqual(await site.statuses(), ['ok', 'cancelled', 'ok']);
  });

scenario('a task ends with its agent or its broker, and is not sent again', async (site) => {
  const server = addServer(site, 'legacy');
  await site.serve();
  const begin = async (words) => {
    const agent = await taskAgent(site, LEGACY, { run: 'named' });
    const taskId = await agent.start('fx__job', { words, until: 'never' });
    await agent.reaches(taskId, 'it runs', ({ statusMessage }) => statusMessage);
    return { agent, taskId };
  };
  await (await begin('first')).agent.close();
  await server.got('tasks/cancel');

  const { agent, taskId } = await begin('second');
  for (const pid of await site.pids('broker')) process.kill(pid, 'SIGKILL');
  await agent.closed;
  await site.recorded('call', 2);
  const back = await taskAgent(site, LEGACY, { run: 'named' });
  assert.match((await back.request('tasks/get', { taskId })).error.message, /Postern restarts/);
  const repeat = await back.call('fx__job', { do: 'task', words: 'second', until: 'never' });
  assertStatus(repeat, 'failed', false, /may already have happened/);
  assert.deepEqual(await site.statuses(), ['cancelled', 'unknown', 'failed']);
  assert.equal(server.calls().length, 2);
});

scenario("a remote server's task outlasts a lost connection", async (site, context) => {
  const remote = await Remote.add(site, context, 'r', { modern: true });
  remote.capabilities = { tools: {}, extensions: { [EXTENSION]: {} } };
  site.allowAllTools();
  const result = { content: [{ type: 'text', text: 'done' }] };
  remote.gate = ({ message: { id, method }, response }) => {
    const answer = (value) => (json(response, { jsonrpc: '2.0', id, result: { taskId: 'far', ...value } }), true);
    if (method === 'tools/call') return answer({ resultType: 'task', status: 'working', pollIntervalMs: 1 });
    if (method !== 'tasks/get') return false;
    return remote.sent(method).length === 1 ? response.writeHead(502).end() : answer({ status: 'completed', result });
  };
  const agent = await taskAgent(site, MODERN);
  assert.equal(text((await agent.outcome(await agent.start('r__write'))).result), 'done');
  assert.deepEqual(remote.sent('tasks/get').map(({ headers }) => headers['mcp-name']), ['far', 'far']);
  assert.equal(remote.sent('tools/call').length, 1);
});

scenario("a server's question may be a task", async (site) => {
  site.fixture('fx');
  const handlers = { 'elicitation/create': ({ message }) => (/Who/.test(message) ? ACCEPTED : new Promise(() => {})) };
  const agent = await site.agent({ capabilities: { elicitation: {} }, handlers });
  const ask = async (args) => JSON.parse(text(await agent.call('fx__read', { do: 'askAsTask', ...QUESTION, ...args })));
  const { task, end, after } = await ask();
  assert.deepEqual([task.status, after.status], ['working', 'completed']);
  assert.deepEqual(end.result, { ...ACCEPTED, _meta: { [RELATED]: { taskId: task.taskId } } });
  assert.equal((await ask({ params: { ...FORM, message: 'Slow' }, cancel: true })).after.status, 'cancelled');
  assert.equal(agent.notifications('cancelled').length, 1);
  const refused = await ask({ method: 'sampling/createMessage' });
  assert.deepEqual([refused.after.status, /sampling is off/.test(refused.end.error.message)], ['failed', true]);
});

scenario("the official client runs the official server's task, over HTTP", async (site, context) => {
  site.configure({ mcpServers: { all: officialServer('everything') } });
  site.allowAllTools();
  const elicit = () => ({ action: 'accept', content: { interpretation: 'snake' } });
  const client = await connectHttpSdk('1.x', await serveHttp(site), { elicit });
  context.after(() => client.close());
  await client.listTools();
  const call = { name: 'all__simulate-research-query', arguments: { topic: 'python', ambiguous: true } };
  const plain = client.callTool({ ...call, arguments: { topic: 'tea' } });
  const seen = [];
  for await (const message of client.experimental.tasks.callToolStream(call)) seen.push(message);
  assert.deepEqual([seen[0].type, seen.at(-1).type], ['taskCreated', 'result']);
  assert.match(text(seen.at(-1).result), /snake/);
  assert.match(text(assertOk(await plain)), /tea/);
  assert.deepEqual(await site.statuses(), ['ok', 'ok']);
});

const killAll = async (site, role) => (await site.pids(role)).forEach((pid) => process.kill(pid, 'SIGKILL'));

for (const [version, era, connectionScope] of [[LEGACY, 'legacy', 'workspace'], [MODERN, 'modern', 'global']])
  scenario(`a ${era} task has one end record and an answer, whatever restarts`, async (site) => {
    const server = addServer(site, era, { connectionScope });
    const interrupt = async (words, restart) => {
      const agent = await taskAgent(site, version, { run: 'named' });
      const taskId = await agent.start('fx__job', { words, until: words });
      await agent.reaches(taskId, 'it runs', ({ statusMessage }) => statusMessage);
      const waiting = version === LEGACY && agent.request('tasks/result', { taskId }).catch(({ message }) => message);
      await agent.get(taskId);
      await restart();
      return { agent, taskId, waiting };
    };

    const outlasts = await interrupt('logger', async () => {
      await killAll(site, 'auditd');
      await site.ok(['reload']);
      server.open('logger');
    });
    assert.equal(text((await outlasts.agent.outcome(outlasts.taskId)).result), 'done');
    await outlasts.agent.close();

    for (const [words, restart] of Object.entries({
      broker: () => killAll(site, 'broker'),
      supervisor: () => killAll(site, 'supervisor'),
      stop: () => site.ok(['stop']),
    })) {
      const { agent, taskId, waiting } = await interrupt(words, restart);
      if (waiting) assert.match(JSON.stringify(await waiting), words === 'stop' ? /Postern was stopped/ : /connection closed/);
      await agent.closed;
      const back = await taskAgent(site, version, { run: 'named' });
      assert.match((await back.request('tasks/get', { taskId })).error.message, /Postern restarts/);
      await back.close();
    }

    await site.recorded('call', 4);
    const [begins, calls] = [await site.audit('call.begin'), await site.audit('call')];
    assert.deepEqual(calls.map((record) => record.call_id), begins.map((record) => record.call_id));
    assert.deepEqual(await site.statuses(), ['ok', 'unknown', 'unknown', 'cancelled']);
    assert.equal(server.calls().length, 4);
  });
