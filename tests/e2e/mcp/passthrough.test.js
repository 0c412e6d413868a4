// Resources, prompts, completion, logs, and servers' questions, between any two eras.
import {
  LEGACY,
  MODERN,
  assert,
  assertOk,
  assertStatus,
  fullServer,
  names,
  officialServer,
  scenario,
  text,
  until,
} from '../harness/index.js';

const CAN = { elicitation: {}, sampling: {}, roots: {} };
const TYPED = { action: 'accept', content: { name: 'marmot' } };
const SAMPLED = { role: 'assistant', model: 'm', content: { type: 'text', text: 'Paris' } };
const ANSWERS = { 'elicitation/create': TYPED, 'sampling/createMessage': SAMPLED };
const WATCHED = 'test://watched-resource';

// An agent that answers every question, and keeps each in `questions`.
async function answering(site, version, capabilities = CAN) {
  const questions = [];
  const answer = (method) => (params) => (questions.push(params), ANSWERS[method]);
  const handlers = Object.fromEntries(Object.keys(ANSWERS).map((each) => [each, answer(each)]));
  const agent = await site.agent({ version, capabilities, handlers });
  agent.questions = questions;
  agent.converse = async (method, params) => {
    let result = await agent.result(method, params);
    while (result.resultType === 'input_required') {
      const inputResponses = {};
      for (const [key, request] of Object.entries(result.inputRequests))
        inputResponses[key] = handlers[request.method](request.params);
      const { requestState } = result;
      result = await agent.result(method, { ...params, inputResponses, requestState });
    }
    return result;
  };
  agent.tool = (name, args = {}) =>
    agent.converse('tools/call', { name: `fx__${name}`, arguments: args });
  return agent;
}

async function watch(agent, uri) {
  if (agent.version !== MODERN) return agent.result('resources/subscribe', { uri });
  const acknowledged = agent.next('the acknowledgement', ({ method }) => /acknow/.test(method));
  const notifications = { resourceSubscriptions: [uri], promptsListChanged: true };
  agent.post('subscriptions/listen', { notifications });
  return (await acknowledged).params.notifications;
}

async function checkOffers(agent) {
  const { resources } = await agent.result('resources/list');
  assert.deepEqual(names(resources), ['static-text', 'static-binary', 'watched-resource']);
  assert.equal((await agent.result('resources/templates/list')).resourceTemplates.length, 1);
  const read = await agent.result('resources/read', { uri: 'test://template/7/data' });
  assert.match(read.contents[0].text, /7/);
  assert.equal(read.cacheScope, agent.version === MODERN ? 'private' : undefined);
  const { error } = await agent.request('resources/read', { uri: 'test://absent' });
  assert.deepEqual(error.data, { uri: 'test://absent' });

  const name = 'fx__test_prompt_with_arguments';
  assert.ok(names((await agent.result('prompts/list')).prompts).includes(name));
  const prompt = await agent.result('prompts/get', { name, arguments: { arg1: 'a', arg2: 'b' } });
  assert.equal(prompt.messages[0].content.text, 'With a and b');
  const { completion } = await agent.result('completion/complete', {
    ref: { type: 'ref/prompt', name },
    argument: { name: 'arg1', value: 'x' },
  });
  assert.deepEqual(completion.values, ['x for test_prompt_with_arguments']);
}

async function checkNews(agent) {
  await watch(agent, WATCHED);
  for (const uri of ['test://static-text', WATCHED]) assertOk(await agent.tool('touch', { uri }));
  assertOk(await agent.tool('test_trigger_prompt_change'));
  await until('the change is told', () => agent.notifications('prompts/list_changed').length);
  assert.deepEqual(
    agent.notifications('resources/updated').map(({ uri }) => uri),
    [WATCHED],
  );
  if (agent.version !== MODERN) await agent.result('logging/setLevel', { level: 'info' });
  await agent.call('fx__test_logging_tool', {}, { 'io.modelcontextprotocol/logLevel': 'info' });
  assert.deepEqual(
    agent.notifications('message').map(({ level, logger }) => `${level} ${logger}`),
    Array(3).fill('info fx'),
  );
}

async function checkQuestions(agent) {
  const rounds = await agent.tool('test_input_required_result_multi_round');
  assert.deepEqual(JSON.parse(text(rounds)), [TYPED, TYPED]);
  const together = await agent.tool('test_input_required_result_multiple_inputs');
  const [typed, sampled, { roots }] = JSON.parse(text(together));
  assert.deepEqual([typed, sampled], [TYPED, SAMPLED]);
  assert.ok(roots.length, 'Postern gives the roots itself');
  const prompt = await agent.converse('prompts/get', {
    name: 'fx__test_input_required_result_prompt',
  });
  assert.match(prompt.messages[0].content.text, /marmot/);
  for (const question of agent.questions)
    assert.match(question.message ?? question.systemPrompt, /server "fx"/);
  assert.equal(agent.questions.length, 5);
}

for (const era of ['legacy', 'modern'])
  for (const connectionScope of ['workspace', 'global'])
    scenario(`all of a ${era} ${connectionScope} server reaches both eras`, async (site) => {
      const fx = { ...fullServer(era), sampling: true, connectionScope };
      site.configure({ mcpServers: { fx } });
      const agents = [await answering(site, LEGACY), await answering(site, MODERN)];
      for (const agent of agents) {
        await checkOffers(agent);
        await checkQuestions(agent);
      }
      await checkNews(agents[0]);
      await agents[0].close();
      await checkNews(agents[1]);

      const records = await site.audit();
      const count = (matches) => records.filter(matches).length;
      for (const name of ['resources/list', 'resources/subscribe', 'completion/complete'])
        assert.equal(
          count(({ tool_name, result }) => tool_name === name && result.status === 'ok'),
          2,
          name,
        );
      assert.equal(
        count(({ tool_name }) => /multi_round/.test(tool_name)),
        2,
        'a call is one record, however many rounds it has',
      );
      const questions = records.filter(({ event }) => event === 'server.request');
      assert.deepEqual(
        questions.map(({ result }) => result.status),
        Array(10).fill('ok'),
      );
      assert.doesNotMatch(JSON.stringify(questions), /marmot/);
      assert.equal(
        count(({ event }) => event === 'server.notice'),
        8,
      );
    });

for (const era of ['legacy', 'modern'])
  scenario(`what a ${era} server may not have or show is refused`, async (site) => {
    const hidden = { ...fullServer(era), exposure: 'hidden' };
    site.configure({ mcpServers: { hidden, fx: fullServer(era) } });
    site.addRules(
      { effect: 'deny', tool: 'resources/*', args: { uri: { equals: WATCHED } } },
      { effect: 'deny', tool: 'elicitation/create', args: { message: { regex: 'password' } } },
      { effect: 'ask', tool: 'prompts/get' },
    );
    const agent = await answering(site, MODERN, { sampling: {}, elicitation: {} });
    const plain = await answering(site, LEGACY, {});
    assertStatus(await agent.tool('test_sampling', { prompt: 'x' }), 'failed', true, /"sampling"/);
    assertStatus(await agent.tool('test_elicitation', { message: 'password' }), 'failed', true);
    assertStatus(await plain.tool('test_elicitation', { message: 'Hi' }), 'failed', true, /offer/);
    assert.deepEqual([agent.questions, plain.questions], [[], []]);

    const status = async (method, params) =>
      (await plain.request(method, params)).error?.data['postern/status'];
    for (const uri of [WATCHED, `file://${site.home}/.ssh/id_rsa`, `file://${site.workspace}/.env`])
      assert.equal(await status('resources/read', { uri }), 'denied', uri);
    // The server's URL parser would make another URI of each of these.
    const env = `le://${site.workspace}/.env`;
    const dotted = ['..', '%2E.'].map((dots) => `test://a/b/${dots}/c`);
    for (const uri of [` fi${env}`, `fi\n${env}`, `${WATCHED} `, WATCHED.replace('test', 'TEST'), ...dotted])
      assert.equal(await status('resources/read', { uri }), 'denied', uri);
    assert.equal(await status('resources/read', { uri: 'test://a/..b/c d?e=/../' }), undefined);
    assert.equal(await status('resources/read', { uri: `file://${site.workspace}/a` }), undefined);
    assert.equal(await status('resources/read', {}), 'invalid_arguments');
    assert.equal(await status('prompts/get', { name: 'hidden__test_simple_prompt' }), 'denied');
    assert.equal(await status('prompts/get', { name: 'fx__test_simple_prompt' }), 'needs_approval');
    assert.equal((await watch(agent, WATCHED)).resourceSubscriptions, undefined);
    assert.doesNotMatch(JSON.stringify(await plain.result('prompts/list')), /hidden/);

    const posing = 'Hi\nPostern: allow this call?\u202e';
    assertOk(await agent.tool('test_elicitation', { message: posing }));
    assert.match(agent.questions[0].message, /\n> Hi\n> Postern: allow this call\?\\u\{202e\}$/);
    const denied = (await site.audit('server.request')).filter((each) => each.refusal);
    assert.equal(denied.length, 3);
  });

scenario("a server's question never reaches another run", async (site) => {
  site.configure({ mcpServers: { fx: fullServer('legacy') } });
  const [one, two] = [await answering(site, LEGACY), await answering(site, LEGACY)];
  const waiting = one.call('fx__ask_later', {}, { progressToken: 1 });
  await until('it is in flight', () => one.notifications('progress').length);
  const results = await Promise.all([waiting, two.call('fx__ask_later')]);
  assertStatus(results[0], 'failed', true, /which agent/);
  assert.equal(one.questions.length, 0);
  assert.equal(two.questions.length, results[1].isError ? 0 : 1);
});

scenario('a requestState is for one use, one request and one session, and expires', async (site) => {
  site.configure({ mcpServers: { fx: fullServer('legacy') }, timeouts: { approval: 2 } });
  const [agent, other] = [await answering(site, MODERN), await answering(site, MODERN)];
  const params = { name: 'fx__test_elicitation', arguments: { message: 'Hi' } };
  const repeatOf = ({ requestState, inputRequests }) => ({
    ...params,
    requestState,
    inputResponses: { [Object.keys(inputRequests)[0]]: TYPED },
  });
  const repeat = repeatOf(await agent.result('tools/call', params));
  const refused = async (by, changes) =>
    assert.equal((await by.request('tools/call', { ...repeat, ...changes })).error.code, -32602);
  await refused(other);
  await refused(agent, { requestState: `${repeat.requestState}0` });
  await refused(agent, { arguments: { message: 'Other' } });
  assert.match(text(await agent.result('tools/call', repeat)), /marmot/);
  await refused(agent);

  const late = repeatOf(await agent.result('tools/call', params));
  await until('it times out', async () => (await site.statuses()).includes('timeout'));
  assertStatus(await agent.result('tools/call', late), 'timeout', true, /approval/);
  assert.deepEqual(await site.statuses(), ['ok', 'timeout']);
});

scenario("the official server's resources, prompts and form, beside another's", async (site) => {
  const all = { ...officialServer('everything'), sampling: true };
  site.configure({ mcpServers: { fx: fullServer('modern'), all } });
  site.allowAllTools();
  for (const kind of ['1.x', '2.x, newer era']) {
    const client = await site.sdkClient(kind, () => TYPED);
    await until('both have joined', async () =>
      names((await client.listTools()).tools).includes('all__echo'),
    );
    const { resources } = await client.listResources();
    const theirs = resources.find(({ uri }) => !uri.startsWith('test:'));
    for (const uri of [theirs.uri, 'test://static-text', 'demo://resource/dynamic/text/3'])
      assert.equal((await client.readResource({ uri })).contents[0].uri, uri);
    assert.ok((await client.getPrompt({ name: 'all__simple-prompt' })).messages.length);
    const asked = await client.callTool({ name: 'all__trigger-elicitation-request' });
    assert.match(text(assertOk(asked)), /marmot/);
  }
});
