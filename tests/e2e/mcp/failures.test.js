// Servers that fail, models that insist, and writes that must not run twice.
import { assert, assertOk, assertStatus, scenario, text, until } from '../harness/index.js';

const MAY_HAVE_HAPPENED = /side effects|may (already )?have/i;
const INVALID = { do: 'raw', json: '{"content":"not a list"}' };
const key = (name) => ({ 'postern/idempotencyKey': name });

scenario('an error or an invalid result is a tool error, and the run goes on', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  const error = await agent.call('fx__write', {
    do: 'error',
    code: -32000,
    message: 'Disk is full',
  });
  assertStatus(error, 'failed', true, /Disk is full/, MAY_HAVE_HAPPENED);
  for (const json of [INVALID.json, '"text"', '{"content":[],"content":[]}'])
    assertStatus(
      await agent.call('fx__write', { do: 'raw', json }),
      'failed',
      true,
      MAY_HAVE_HAPPENED,
    );
  assertOk(await agent.call('fx__write', { do: 'strayError' }));
  assert.deepEqual([server.calls().length, server.starts().length], [5, 1]);
  assert.deepEqual(await site.statuses(), [...Array(4).fill('failed'), 'ok']);
});

scenario('a crash leaves a write unknown, with a redacted tail of stderr', async (site) => {
  const server = site.fixture('fx', {}, { env: { API_TOKEN: 'plum-walrus-0451' } });
  site.allowAllTools();
  const agent = await site.agent();
  const result = await agent.call('fx__write', {
    do: 'crash',
    stderr: 'rejected:',
    variable: 'API_TOKEN',
  });
  assertStatus(result, 'unknown', true, /rejected: \[redacted\]/, MAY_HAVE_HAPPENED);
  assertOk(await agent.call('fx__read'));
  assert.deepEqual(
    server.calls().map(({ params }) => params.name),
    ['write', 'read'],
  );
  assert.deepEqual(await site.statuses(), ['unknown', 'ok']);
});

scenario('a read that meets a crash is retried once', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  assertOk(await agent.call('fx__read', { do: 'crash', once: true }));
  assertStatus(await agent.call('fx__read', { do: 'crash' }), 'failed', true);
  assert.equal(server.calls().length, 4);
  const records = await site.audit('call');
  assert.deepEqual(
    records.map(({ result, attempt }) => [result.status, attempt]),
    [
      ['ok', 2],
      ['failed', 2],
    ],
  );
});

scenario('a server that cannot start again fails the call unsent, and says why', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  server.update({ startError: 'the database is locked' });
  assertStatus(await agent.call('fx__write', { do: 'crash' }), 'unknown', true);
  assertStatus(await agent.call('fx__put'), 'failed', false, /database is locked/);
  assert.equal(server.calls().length, 1);
  assert.deepEqual(
    (await site.audit('call')).map(({ result }) => result.sent),
    [true, false],
  );
});

for (const [place, idLast] of [
  ['starts', false],
  ['ends', true],
]) {
  scenario(`an oversize result that ${place} with its id fails that call alone`, async (site) => {
    const server = site.fixture('fx');
    site.configure({ limits: { messageBytes: 1 << 20 } });
    const agent = await site.agent();
    const neighbour = agent.call('fx__read', { gate: 'go' });
    assertStatus(
      await agent.call('fx__read', { do: 'huge', bytes: 5 << 20, idLast }),
      'failed',
      true,
      /messageBytes/,
    );
    server.open('go');
    assertOk(await neighbour);
    assert.deepEqual([server.calls().length, server.starts().length], [2, 1]);
    assert.deepEqual(await site.statuses(), ['failed', 'ok']);
  });
}

// Repeats a call until Postern lets it through, and returns that result.
const nextSent = (call) =>
  until('a call is sent', async () => {
    const result = await call();
    return result._meta?.['postern/sent'] !== false && result;
  });

scenario(
  'repeats of a failing call are capped, then answered unsent for longer each time',
  async (site) => {
    const server = site.fixture('fx');
    const agent = await site.agent();
    const failing = () => agent.call('fx__read', { do: 'error', message: 'No such row' });
    for (let i = 0; i < 3; i++) assertStatus(await failing(), 'failed', true);
    assertStatus(await failing(), 'failed', false, /\b1(\.0)? ?s/);
    assertOk(await agent.call('fx__read', { other: 'arguments' }));
    assert.equal(server.calls().length, 4);

    await nextSent(failing);
    assertStatus(await failing(), 'failed', false, /\b2(\.0)? ?s/);
    assert.equal(server.calls().length, 5);
    assert.equal((await site.audit('call')).filter(({ result }) => result.sent).length, 5);
  },
);

scenario("a tool's own errors are capped too, until a write may have mended them", async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  const result = { isError: true, content: [{ type: 'text', text: 'Tests fail' }] };
  const failing = (n) => agent.call('fx__read', { do: 'result', result, n });
  for (let i = 0; i < 3; i++) assert.equal(text(await failing()), 'Tests fail');
  assertStatus(await failing(), 'failed', false, /3 times/);
  assertOk(await agent.call('fx__write'));
  assert.equal(text(await failing()), 'Tests fail');
  for (let n = 0; n < 8; n++) assert.equal(text(await failing(n)), 'Tests fail', 'no breaker');
  assert.equal(server.calls().length, 13);
  assert.equal((await site.statuses()).filter((status) => status === 'tool_error').length, 12);
});

scenario("five failures in a row open a server's breaker, and one call probes it", async (site) => {
  const server = site.fixture('fx');
  site.fixture('other');
  const agent = await site.agent();
  for (let n = 0; n < 5; n++)
    assertStatus(await agent.call('fx__read', { ...INVALID, n }), 'failed', true);
  assertStatus(await agent.call('fx__read'), 'failed', false);
  assertOk(await agent.call('other__read'));
  assert.equal(server.calls().length, 5);

  let n = 0;
  const probe = nextSent(() => agent.call('fx__read', { gate: 'go', n: n++ }));
  await server.got('tools/call', 6);
  assertStatus(await agent.call('fx__read', { during: 'the probe' }), 'failed', false);
  server.open('go');
  assertOk(await probe);
  assertOk(await agent.call('fx__read', { after: 'the probe' }));
  const sent = (await site.audit('call')).filter(
    (record) => record.server === 'fx' && record.result.sent,
  );
  assert.deepEqual([sent.length, server.calls().length], [7, 7]);
});

scenario('each write has its own operation id, upstream and in the log', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  for (let i = 0; i < 2; i++)
    assertOk(await agent.call('fx__write', {}, { 'postern/operationId': 'forged' }));
  const ids = server.calls().map(({ params }) => params._meta['postern/operationId']);
  assert.equal(new Set([...ids, 'forged']).size, 3);
  for (const event of ['call.begin', 'call'])
    assert.deepEqual(
      (await site.audit(event)).map((record) => record.call_id),
      ids,
    );
});

scenario('an idempotency key gives the stored result, across restarts too', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  let agent = await site.agent();
  const first = assertOk(await agent.call('fx__write', { pay: 10 }, key('k1')));
  assert.equal(first._meta?.['postern/replayed'], undefined);
  for (const restart of [false, true]) {
    if (restart) {
      await site.ok(['stop']);
      agent = await site.agent();
    }
    const again = assertOk(await agent.call('fx__write', { pay: 10 }, key('k1')));
    assert.deepEqual([again.content, again._meta['postern/replayed']], [first.content, true]);
    assertStatus(
      await agent.call('fx__write', { pay: 99 }, key('k1')),
      'invalid_arguments',
      false,
      /key/i,
    );
  }
  assert.equal(server.calls().length, 1);
  assertOk(await agent.call('fx__write', { pay: 10 }, key('k2')));
  const records = (await site.audit('call')).map(({ result }) => `${result.status} ${result.sent}`);
  const repeats = ['ok false', 'invalid_arguments false'];
  assert.deepEqual(records, ['ok true', ...repeats, ...repeats, 'ok true']);
});

scenario('calls that race with one idempotency key write once', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agents = [await site.agent(), await site.agent()];
  const racing = [...agents, ...agents].map((agent) =>
    agent.call('fx__write', { gate: 'go' }, key('k')),
  );
  await server.got('tools/call');
  server.open('go');
  assert.ok((await Promise.all(racing)).some((result) => !result.isError));
  assert.equal(server.calls().length, 1);
  assert.equal((await site.audit('call')).filter(({ result }) => result.sent).length, 1);
});

scenario('a keyed write of unknown outcome is never sent again', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  const write = () => agent.call('fx__write', { do: 'crash', once: true }, key('k'));
  assertStatus(await write(), 'unknown', true);
  for (let i = 0; i < 2; i++) assert.equal((await write()).isError, true);
  assert.equal(server.calls().length, 1);
  assert.deepEqual(
    (await site.audit('call')).map(({ result }) => result.sent),
    [true, false, false],
  );
});

for (const [status, action] of [
  ['timeout', 'hang'],
  ['unknown', 'crash'],
]) {
  scenario(`after a write ends as ${status}, the first identical repeat is held`, async (site) => {
    const server = site.fixture('fx', {}, { timeouts: { call: status === 'timeout' ? 1 : 30 } });
    site.allowAllTools();
    const agent = await site.agent();
    const write = () => agent.call('fx__write', { do: action, once: true });
    assertStatus(await write(), status, true);
    assertOk(await agent.call('fx__write', { other: 'arguments' }));
    assertStatus(await write(), 'failed', false, /already/);
    assert.equal(server.calls().length, 2);
    assertOk(await write());
    assert.equal(server.calls().length, 3);
    assert.deepEqual(await site.statuses(), [status, 'ok', 'failed', 'ok']);
  });
}

scenario('the repeat of an idempotent tool is not held', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  const put = () => agent.call('fx__put', { do: 'crash', once: true });
  assertStatus(await put(), 'unknown', true);
  assertOk(await put());
  assert.equal(server.calls().length, 2);
  assert.deepEqual(await site.statuses(), ['unknown', 'ok']);
});

scenario('calls that fail together open the breaker once, for the shortest time', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  const calls = Array.from({ length: 12 }, (_, n) =>
    agent.call('fx__read', { ...INVALID, gate: 'go', n }),
  );
  await server.got('tools/call', 12);
  server.open('go');
  await Promise.all(calls);
  const next = await agent.call('fx__read');
  if (next.isError) assertStatus(next, 'failed', false, /failed 5 times/, /retry in [12] s/);
  assert.deepEqual((await site.statuses()).slice(0, 12), Array(12).fill('failed'));
});

scenario('oversize results never open the breaker', async (site) => {
  site.fixture('fx');
  site.configure({ limits: { messageBytes: 65_536 } });
  const agent = await site.agent();
  for (let n = 0; n < 6; n++) {
    const result = await agent.call('fx__read', { do: 'huge', bytes: 70_000, n });
    assertStatus(result, 'failed', true, /messageBytes/, /ask for less/);
  }
  assertOk(await agent.call('fx__read'));
});
