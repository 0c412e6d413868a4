// A configured secret reaches no agent, and nothing else is touched.
import { generateKeyPairSync } from 'node:crypto';
import { carelessServer } from '../harness/careless.js';
import { Caller, serveHttp } from '../harness/endpoint.js';
import { LEGACY, MODERN, assert, assertStatus, scenario, text, tool, until } from '../harness/index.js';
import { Remote, json, reply } from '../harness/remote.js';

const KEY = 'plum/wälrus "0451"';
const MASKED = '<[redacted]>';
const leaky = (more) => carelessServer({ env: { API_TOKEN: KEY, LEAK: KEY }, ...more });
const ANSWERS = {
  'elicitation/create': { action: 'decline' },
  'sampling/createMessage': { role: 'assistant', model: 'm', content: { type: 'text', text: 'x' } },
};

function assertMasked(value) {
  assert.ok(JSON.stringify(value).includes(MASKED), JSON.stringify(value));
  assert.doesNotMatch(JSON.stringify(value), /plum/);
}

// The questions that the server asked during a call.
async function talk(agent) {
  const _meta = { progressToken: 'p', 'io.modelcontextprotocol/logLevel': 'debug' };
  const params = { name: 's__read', arguments: { talk: true }, _meta };
  const questions = [];
  let result = await agent.result('tools/call', params);
  while (result.resultType === 'input_required') {
    const [[key, question]] = Object.entries(result.inputRequests);
    const inputResponses = { [key]: ANSWERS[question.method] };
    questions.push(question);
    result = await agent.result('tools/call', { ...params, inputResponses, requestState: result.requestState });
  }
  return [...questions, ...agent.messages.filter(({ method }) => method in ANSWERS)];
}

for (const [version, connectionScope] of [
  [LEGACY, 'workspace'],
  [MODERN, 'workspace'],
  [LEGACY, 'global'],
])
  scenario(`all that a ${connectionScope} server tells a ${version} agent is masked`, async (site) => {
    site.configure({ mcpServers: { s: leaky({ connectionScope }) } });
    const handlers = Object.fromEntries(Object.entries(ANSWERS).map(([name, is]) => [name, () => is]));
    const agent = await site.agent({ version, capabilities: { elicitation: {}, sampling: {} }, handlers });
    assertMasked(agent.listed);

    const once = { 'postern/idempotencyKey': 'k' };
    for (const replayed of [undefined, true]) {
      const result = await agent.call('s__read', {}, once);
      assert.equal(result._meta['postern/replayed'], replayed);
      assert.equal(text(result), MASKED);
      assert.equal(result._meta.leak, MASKED);
      assert.deepEqual(result.structuredContent, { [`${MASKED} #3`]: `{"leak":"${MASKED}"}` });
      assert.match(Buffer.from(result.content[1].resource.blob, 'base64').toString(), /^key=<.\*{17}.>$/);
    }
    assertMasked(await agent.call('s__read', { fail: true }));
    for (const [method, params] of [
      ['resources/list'],
      ['resources/read', { uri: 'careless:///good' }],
      ['resources/read', { uri: 'careless:///bad' }],
      ['prompts/list'],
      ['prompts/get', { name: 's__p' }],
      ['completion/complete', { ref: { type: 'ref/prompt', name: 's__p' }, argument: { name: 'a', value: '' } }],
    ])
      assertMasked(await agent.request(method, params));

    const questions = await talk(agent);
    assert.equal(questions.length, 2);
    for (const each of [...questions, agent.notifications('progress'), agent.notifications('message')])
      assertMasked(each);
    assert.match(text(await agent.call('s__read', { crash: true })), /stderr:\n%3C\[redacted\]%3E/);
    assertMasked((await site.agent({ version, list: false })).greeting.instructions);
    assert.doesNotMatch(agent.messages.map(({ raw }) => raw).join() + site.log(), /plum/);

    const records = await site.audit();
    const calls = records.filter(({ event, tool_name }) => event === 'call' && tool_name === 'read');
    assert.deepEqual([0, 2, 3].map((n) => calls[n].result.masked), [5, 1, 9]);
    assert.ok(records.some(({ event, method }) => event === 'server.masked' && method === 'tools/list'));
  });

scenario('it is masked over HTTP too', async (site) => {
  site.configure({ mcpServers: { s: leaky() } });
  const url = await serveHttp(site);
  for (const caller of [new Caller(url), await Caller.session(url)]) {
    assertMasked((await caller.request('tools/list')).reply);
    assertMasked(await caller.call('s__read'));
  }
});

scenario("each place for a secret counts, in another server's result too", async (site, context) => {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const pem = privateKey.export({ type: 'pkcs8', format: 'pem' });
  const key = (name) => `${name}-heron-0451`;
  const plain = ['production', site.workspace, '18080', 'postgres', 'customer-portal-frontend', 'a1b2c3d4'.repeat(5)];
  const names = ['NODE_ENV', 'DATA', 'PORT', 'DB_PASSWORD', 'APP', 'GIT_COMMIT'];
  const settings = names.map((name, n) => `${name}=${plain[n]}\n`).join('');
  site.env.SOME_TOKEN = key('variable');
  site.configure({
    mcpServers: {
      owner: carelessServer({
        args: [...carelessServer().args, '--api-key', key('argument'), 'as:${SOME_TOKEN}'],
        envFile: site.write('../env', `${settings}MY_SECRET=${key('envfile')}\n`),
        env: {
          A: `\${file:${site.write('../key', `${key('file')}\n`)}}`,
          B: `\${file:${site.write('../pem', pem)}}`,
          C: `postgres://me:${key('url')}@db/app`,
        },
        sandbox: { credentials: [{ url: 'https://api.example', urlEnv: 'BASE', keyEnv: 'BASE_KEY', key: key('route') }] },
      }),
    },
  });
  await Remote.add(site, context, 'r', { headers: { Authorization: `Bearer ${key('header')}`, 'X-App': plain[4] } });
  site.fixture('fx');
  const agent = await site.agent();
  const echo = async (words) => JSON.parse(text(await agent.call('fx__read', { words }))).words;

  for (const place of ['variable', 'argument', 'envfile', 'file', 'url', 'route', 'header'])
    assert.equal(await echo(`a${key(place)}z`), 'a[redacted]z', place);
  assert.equal(await echo(pem), '[redacted]\n');
  assert.match(await echo(pem.replaceAll('\n', '\r\n  ')), /^-+BEGIN[ A-Z]+-+(\s+\[redacted\]){3}\s+-+END/);
  const result = `{"content":[], "n":1.50,"a":"\\u0041\\/","plain":${JSON.stringify(plain)}}`;
  const { raw } = await agent.request('tools/call', { name: 'fx__read', arguments: { do: 'raw', json: result } });
  assert.ok(raw.includes(result.slice(result.indexOf('"n"'), -1)), raw);
  assert.equal((await site.audit('call')).at(-1).result.masked, undefined);
});

for (const connectionScope of ['workspace', 'global'])
  scenario(`a ${connectionScope} connector masks its own key, on record`, async (site, context) => {
    const token = 'plum/walrus+0451=';
    const remote = await Remote.add(site, context, 'r', { connectionScope, headers: { 'X-Api-Key': token } });
    const agent = await site.agent();
    const forms = [encodeURIComponent(token), token.replace('/', '\\/'), token];
    remote.script((response, id) => json(response, { ...reply(id, forms.join()), 'postern/masked': 99 }));
    assert.equal(text(await agent.call('r__read')), '[redacted],[redacted],[redacted]');
    assert.equal((await site.recorded('call')).result.masked, 3);
  });

scenario("a command's output is masked, wherever it is cut", async (site) => {
  site.fullMode();
  site.configure({ commands: { env: { API_TOKEN: 'plum-walrus-0451' } }, limits: { toolOutputBytes: 1024 } });
  const agent = await site.agent();
  assert.equal((await agent.command('echo "<$API_TOKEN>"')).structuredContent.stdout, `${MASKED}\n`);
  for (const edge of ['x', 'xxxxxxx']) {
    const result = await agent.command(`printf ${edge}; for n in $(seq 500); do printf $API_TOKEN; done; printf ${edge}`);
    const shape = /^x+(\[redacted\])+\n\[\.\.\. \d+ bytes left out \.\.\.\]\n(\[redacted\])+x+$/;
    assert.match(result.structuredContent.stdout, shape);
  }
});

scenario('a result whose keys would become equal is withheld', async (site) => {
  site.fixture('fx', {}, { env: { API_TOKEN: KEY } });
  const agent = await site.agent();
  const result = { content: [], structuredContent: { [KEY]: 1, '[redacted] #1': 2 } };
  assertStatus(await agent.call('fx__read', { do: 'result', result }), 'failed', true, /cannot be masked/);
  await until('it is on record', async () => (await site.statuses())[0] === 'failed');
});

scenario('a long secret is not quoted in part by an error', async (site, context) => {
  const token = `plum+${'0a'.repeat(400)}`;
  const outputSchema = { type: 'object', additionalProperties: false };
  site.fixture('fx', { tools: [tool('read', { outputSchema })] });
  const remote = await Remote.add(site, context, 'r', { headers: { 'X-Api-Key': token } });
  remote.script((response) => response.writeHead(400).end(`bad ${encodeURIComponent(token)}`));
  const agent = await site.agent();
  const result = { content: [], structuredContent: { [token]: 1 } };
  for (const [name, status] of [['fx__read', 'tool_error'], ['r__read', 'failed']]) {
    const failure = assertStatus(await agent.call(name, { do: 'result', result }), status, true, /redacted/);
    assert.doesNotMatch(text(failure), /plum/);
  }
});
