// Servers that bend JSON-RPC a little are understood, and the others fail with the cause.
import { carelessServer } from '../harness/careless.js';
import { assert, assertStatus, scenario, text, until } from '../harness/index.js';
import { Remote, events } from '../harness/remote.js';

const RESULT = '"result":{"content":[{"type":"text","text":"answered"}]}';
const REPLY = `{"jsonrpc":"2.0","id":ID,${RESULT}}`;
const PROGRESS = '{"jsonrpc":"2.0","id":null,"method":"notifications/progress","params":{"progressToken":TOKEN,"progress":1}}';

const BENT_MESSAGES = [
  ...['"ID"', 'ID.0', '"ID.0"', 'ID0e-1'].map((id) => REPLY.replace('ID', id)),
  `\ufeff${REPLY}`,
  `{"id":ID,${RESULT}}`,
  `{"jsonrpc":2.0,"id":ID,${RESULT}}`,
  `{"jsonrpc":"2.0","id":ID,"method":null,"params":null,"error":null,${RESULT}}`,
  `{"jsonrpc":"2.0","id":ID,"method":"tools/call","params":{"name":"t"},${RESULT}}`,
];
const BENT_LINES = [
  `Starting\r\n\r\n \n${REPLY}\r`,
  `\x1b[0m\0${REPLY}`,
  `${REPLY} done`,
  `{"jsonrpc":"2.0","method":"notifications/message","params":null}${REPLY}`,
  `{"level":30,"id":ID,"result":{}}\n{"id":ID,"error":"slow"}\n{"id":ID,"method":"GET"}\n${REPLY}`,
  `sending ${REPLY.replace('answered', 'logged')}\n${REPLY}`,
];

for (const connectionScope of ['workspace', 'global']) {
  scenario(`a ${connectionScope} server's bent lines are taken`, async (site) => {
    site.configure({ mcpServers: { s: carelessServer({ connectionScope }) } });
    const agent = await site.agent();
    const answer = (line, meta) => agent.call('s__read', { line: `${line}\n` }, meta);
    for (const line of [...BENT_MESSAGES, ...BENT_LINES]) assert.equal(text(await answer(line)), 'answered', line);
    for (const progressToken of ['"ID"', 'ID.0']) {
      await answer(`${PROGRESS.replace('TOKEN', progressToken)}\n${REPLY}`, { progressToken });
      assert.equal(agent.notifications('progress').at(-1)?.progressToken, progressToken);
    }

    assert.doesNotMatch(site.log(), /matches no call/);
    const stray = '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}';
    await answer(`${REPLY.replace('ID', '"other"')}\n${stray}\n${REPLY}`);
    await until('both are logged', () => /matches no call: id "other"\n.*matches no call: .*Parse error/.test(site.log()));
    assert.equal(text(await agent.call('s__read', { line: REPLY, exit: true })), 'answered');
  });

  scenario(`a remote ${connectionScope} server's bent replies are taken`, async (site, context) => {
    const remote = await Remote.add(site, context, 'r', { connectionScope });
    const agent = await site.agent();
    for (const message of BENT_MESSAGES) {
      remote.script(
        (response, id) => response.writeHead(200, { 'content-type': 'application/json' }).end(message.replace('ID', id)),
        (response, id) => events(response).write(`data: ${message.replace('ID', id)}\n\n`),
      );
      for (const way of ['JSON', 'events']) assert.equal(text(await agent.call('r__read')), 'answered', `${way}: ${message}`);
    }
  });
}

scenario('a reply that cannot be taken ends its call with the cause', async (site) => {
  const cases = [
    [`Working...${REPLY}`, /not on a line of its own/],
    [`{\n  "jsonrpc": "2.0",\n  "id": ID,\n  ${RESULT}\n}`, /not on a line of its own/],
    ['{"jsonrpc":"2.0","id":"ID","result":{"n":NaN}}', /not valid: byte \d+/],
    [`{"jsonrpc":"2.0","id":ID,"error":{"code":1,"message":"no"},${RESULT}}`, /one of result and error/],
    ['{"jsonrpc":"2.0","id":ID,"result":null}', /not an object/],
    ['{"jsonrpc":"2.0","id":ID,"error":"out of tea"}', /out of tea/],
  ];
  site.configure({ mcpServers: Object.fromEntries(cases.map((_, n) => [`s${n}`, carelessServer()])) });
  const agent = await site.agent();
  const results = await Promise.all(cases.map(([line], n) => agent.call(`s${n}__read`, { line: `${line}\n` })));
  for (const [n, [, cause]] of cases.entries()) assertStatus(results[n], 'failed', true, cause);
});
