// Asking the person through the agent's own client, in either era.
import {
  MODERN,
  SDK_CLIENTS,
  assert,
  assertAsked,
  assertDenied,
  assertOk,
  scenario,
} from '../harness/index.js';

// A person who gives these answers in turn, and says yes to whatever the form asks.
function person(...actions) {
  const asked = [];
  function elicit(params) {
    asked.push(params);
    return answer(actions.shift() ?? 'cancel', params);
  }
  return { asked, elicit };
}

function answer(action, { requestedSchema }) {
  const content = Object.fromEntries(
    Object.keys(requestedSchema.properties).map((key) => [key, true]),
  );
  return action === 'accept' ? { action, content } : { action };
}

// In the newer era a question ends one call, and its answer comes with the next.
const isQuestion = ({ result, permission_check }) =>
  result.status === 'needs_approval' && !permission_check.approval;

async function checks(site) {
  const records = (await site.audit('call')).filter((record) => !isQuestion(record));
  return records.map(({ result, permission_check }) => [result.status, permission_check.via]);
}

for (const kind of SDK_CLIENTS) {
  scenario(`the SDK client ${kind} is asked first, about one tool call at a time`, async (site) => {
    site.askUnmatched();
    const server = site.fixture('fx');
    site.addRules({ effect: 'deny', server: 'fx', tool: 'put' });
    const { asked, elicit } = person('accept', 'decline', 'cancel');
    const client = await site.sdkClient(kind, elicit);
    await client.listTools();
    const call = (name, args = {}) => client.callTool({ name, arguments: args });
    const write = () => call('fx__write', { path: 'a.txt', content: 'mar\u202emot' });

    assertOk(await write());
    for (const part of ['write', `${site.workspace}/a.txt`, 'mar'])
      assert.ok(asked[0].message.includes(part), `${part} is in ${asked[0].message}`);
    assert.ok(!asked[0].message.includes('\u202e'));
    assertDenied(await write());
    await site.approve(assertAsked(await write()));
    assertOk(await write());

    assertOk(await call('fx__read'));
    assertDenied(await call('fx__put'));
    assertAsked(await call('run_command', { command: 'touch made' }));
    assert.deepEqual([asked.length, server.calls().length, await site.grants()], [3, 3, []]);
    assert.deepEqual((await checks(site)).slice(0, 4), [
      ['ok', 'elicitation'],
      ['denied', 'elicitation'],
      ['needs_approval', undefined],
      ['ok', 'cli'],
    ]);
    assert.equal((await checks(site)).length, 7);
    const events = await site.audit('approval');
    assert.deepEqual(
      events.map(({ action, via, tool_name }) => `${action} ${tool_name} ${via}`),
      ['approve write elicitation', 'deny write elicitation', 'approve write cli'],
    );
    const [begun] = await site.audit('call.begin');
    assert.deepEqual(
      [events[0].call_id, events[0].approver],
      [begun.call_id, begun.permission_check.approver],
    );
  });

  scenario(
    `with \`elicit\` "all" the SDK client ${kind} may approve a command, and with "none" nothing`,
    async (site) => {
      site.askUnmatched();
      site.fixture('fx');
      site.configure({ approvals: { elicit: 'all' } });
      const { asked, elicit } = person('accept', 'accept');
      const client = await site.sdkClient(kind, elicit);
      await client.listTools();
      assertOk(
        await client.callTool({ name: 'run_command', arguments: { command: 'touch made' } }),
      );
      assert.match(asked[0].message, /touch made/);

      site.configure({ approvals: { elicit: 'none' } });
      await site.ok(['reload']);
      assertAsked(await client.callTool({ name: 'fx__write', arguments: {} }));
      assert.deepEqual([asked.length, site.exists('made')], [1, true]);
      assert.deepEqual(await checks(site), [
        ['ok', 'elicitation'],
        ['needs_approval', undefined],
      ]);
    },
  );

  scenario(`policy is checked again after the SDK client ${kind} has answered`, async (site) => {
    const server = site.fixture('fx');
    const client = await site.sdkClient(kind, async (params) => {
      site.addRules({ effect: 'deny', server: 'fx', tool: 'write' });
      await site.ok(['reload']);
      return answer('accept', params);
    });
    await client.listTools();
    assertDenied(await client.callTool({ name: 'fx__write', arguments: {} }));
    assert.deepEqual([server.calls(), (await site.decisions()).at(-1)], [[], 'denied by rule']);
  });
}

const capabilities = { elicitation: { form: {} } };

scenario('a cancel or an error falls back to the person who watches', async (site) => {
  site.fixture('fx');
  const watcher = await site.watch();
  for (const handlers of [{ 'elicitation/create': person('cancel').elicit }, {}]) {
    const agent = await site.agent({ capabilities, handlers });
    const result = agent.call('fx__write');
    await watcher.prompt();
    assert.ok(agent.messages.some(({ method }) => method === 'elicitation/create'));
    await watcher.choose('once');
    assertOk(await result);
  }
  assert.deepEqual(await checks(site), Array(2).fill(['ok', 'watch']));
});

scenario(
  'a client that never answers holds the call only until `timeouts.approval`',
  async (site) => {
    const server = site.fixture('fx');
    site.configure({ timeouts: { approval: 0.3 } });
    let release;
    const elicit = (params) =>
      new Promise((resolve) => (release = () => resolve(answer('accept', params))));
    const agent = await site.agent({ capabilities, handlers: { 'elicitation/create': elicit } });
    assertAsked(await agent.call('fx__write'));
    release();
    assertOk(await agent.call('fx__read'));
    assertOk(await agent.call('fx__read'));
    assert.ok(server.calls().every(({ params }) => params.name === 'read'));
    assert.deepEqual(await site.statuses(), ['needs_approval', 'ok', 'ok']);
  },
);

scenario(
  'in the newer era an answer counts once, and only for the call that was asked about',
  async (site) => {
    const server = site.fixture('fx');
    const agent = await site.agent({ version: MODERN, capabilities });
    const stranger = await site.agent({ version: MODERN, capabilities });
    async function answered() {
      const { resultType, inputRequests, requestState } = await agent.call('fx__write', { n: 1 });
      assert.equal(resultType, 'input_required');
      const [[key, { params }]] = Object.entries(inputRequests);
      const inputResponses = { [key]: answer('accept', params) };
      return { name: 'fx__write', arguments: { n: 1 }, inputResponses, requestState };
    }
    for (const change of [
      { arguments: { n: 2 } },
      { name: 'fx__put' },
      { requestState: 'made-up' },
      { requestState: undefined },
    ])
      await agent.request('tools/call', { ...(await answered()), ...change });
    await stranger.request('tools/call', await answered());
    assert.deepEqual(server.calls(), []);

    const retry = await answered();
    assertOk(await agent.result('tools/call', retry));
    await agent.request('tools/call', retry);
    assert.equal(server.calls().length, 1);
    assert.equal((await site.audit('call.begin')).length, 1);
  },
);

scenario(
  'a form that comes back empty approves nothing, and one that says no denies',
  async (site) => {
    const server = site.fixture('fx');
    const contents = [undefined, {}, { approve: 'true' }, { approve: false }];
    const handlers = {
      'elicitation/create': () => ({ action: 'accept', content: contents.shift() }),
    };
    const agent = await site.agent({ capabilities, handlers });
    for (const n of [1, 2, 3]) assertAsked(await agent.call('fx__write', { n }), /"approve": true/);
    assertDenied(await agent.call('fx__write', { n: 4 }));
    assert.deepEqual([server.calls(), (await site.decisions()).at(-1)], [[], 'denied by person']);
  },
);
