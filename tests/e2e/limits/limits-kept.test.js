// The limits on what is kept of a call, in the audit store and in memory: at each, and one past it.
import { assert, assertAsked, assertOk, assertStatus, text, tool, until } from '../harness/index.js';
import { COSTLY, KIB, MIB, cappedScenario, members, sized, times, x } from '../harness/limits.js';

const NOTHING = { do: 'result', result: { content: [] } };
const saying = (words) => ({ content: [{ type: 'text', text: words }] });

cappedScenario('a record has 2 KiB of an intent, 16 KiB of a string and 256 attachments', async (site) => {
  const fixture = site.fixture('fx', { act: NOTHING });
  const agent = await site.agent();
  const blob = (n) => ({ type: 'resource', resource: { uri: `a:${n}`, blob: 'AAAA' } });
  for (const excess of [0, 1]) {
    fixture.update({ act: { do: 'result', result: { content: times(256 + excess, blob) } } });
    const result = await agent.call('fx__read', { a: x(16 * KIB + excess) }, { 'postern/intent': x(2 * KIB + excess) });
    assert.equal(result.content.length, 256 + excess);
  }
  const [at, past] = await site.audit('call');
  assert.deepEqual([at.intent, at.tool_args.a], [x(2 * KIB), x(16 * KIB)]);
  assert.ok(past.intent.startsWith(x(KIB)) && !past.intent.includes(x(2 * KIB + 1)), past.intent);
  assert.match(past.tool_args.a, /\[cut: 16385 bytes, sha256 \w{64}\]$/);
  assert.deepEqual([at, past].map(({ result }) => [result.attachments.length, result.attachments_not_kept]), [[256, undefined], [256, 1]]);

  // What is not base64 is counted as not kept. Its start must not pass for the whole.
  const blobs = ['QUJD\r\nREVG', 'QUJD-UJD', '-UJDREVG', 'QUJD_UJD'].map((blob) => ({ type: 'resource', resource: { uri: 'a:b', blob } }));
  fixture.update({ act: { do: 'result', result: { content: blobs } } });
  await agent.call('fx__read');
  const { result } = (await site.audit('call')).at(-1);
  assert.deepEqual([result.attachments.map(({ bytes }) => bytes), result.attachments_not_kept], [[6], 3]);
});

cappedScenario('a record has 256 KiB of arguments, and up to 512 KiB with further ones', async (site) => {
  site.fixture('fx', { act: NOTHING });
  const agent = await site.agent();
  const large = (bytes) => sized(bytes, (last) => ({ a: [...times(16, () => x(16_000)), last] }));
  const all = [large(256 * KIB), large(257 * KIB), { ...large(256 * KIB), ...members(100, x(5000)) }];
  for (const args of all) assertOk(await agent.call('fx__read', args));
  const [at, past, further] = (await site.audit('call')).map((record) => record.tool_args);
  assert.deepEqual(at, all[0]);
  assert.match(past.a.at(-1), /\[cut: \d+ bytes, sha256 \w{64}\]$/);
  assert.deepEqual([further.k50, further.k99 === x(5000)], [x(5000), false]);
  assert.ok(JSON.stringify(further).length < 513 * KIB);
});

cappedScenario('an approver is shown 256 KiB of arguments whole', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  for (const bytes of [256 * KIB, 256 * KIB + 1]) assertAsked(await agent.call('fx__write', sized(bytes, (a) => ({ a }))));
  assert.deepEqual((await site.pending()).map((request) => /WARNING/.test(JSON.stringify(request))), [false, true]);
});

cappedScenario('a receipt is whole up to limits.receiptBytes, and past it has 16 KiB of a string', async (site) => {
  site.configure({ limits: { receiptBytes: 50_000 } });
  const fixture = site.fixture('fx');
  const agent = await site.agent();
  const results = [50_000, 50_001].map((bytes) => sized(bytes, saying));
  for (const result of results) {
    fixture.update({ act: { do: 'result', result } });
    assertOk(await agent.call('fx__read'));
  }
  const kept = [];
  for (const { call_id } of await site.audit('call')) {
    const shown = await site.ok(['audit', 'show', '--json', call_id]);
    kept.push(Math.max(...shown.match(/x+/g).map(({ length }) => length)));
  }
  assert.deepEqual(kept, [text(results[0]).length, 16 * KIB]);
});

cappedScenario(
  'a result of up to 16 MiB is kept under its idempotency key',
  async (site) => {
    const fixture = site.fixture('fx');
    site.allowAllTools();
    const agent = await site.agent();
    const repeated = async (bytes) => {
      const call = () => agent.call('fx__write', { do: 'huge', bytes: text(sized(bytes, saying)).length }, { 'postern/idempotencyKey': `${bytes}` });
      assertOk(await call());
      return call();
    };
    assert.ok(text(assertOk(await repeated(16 * MIB))).length > 15 * MIB);
    assertStatus(await repeated(16 * MIB + 1), 'unknown', false);
    assert.equal(fixture.calls().length, 2);
  },
  { skip: COSTLY },
);

cappedScenario('a handshake has 32 KiB of instructions', async (site) => {
  const instructionsWith = async (name, bytes) => {
    site.configure({ mcpServers: undefined });
    site.fixture(name, { instructions: x(bytes) }, { exposure: 'direct' });
    await site.agent();
    const { instructions = '' } = (await site.agent()).greeting;
    await site.ok(['stop']);
    return instructions.match(/x{99,}/)?.[0].length;
  };
  assert.deepEqual([await instructionsWith('a', 32 * KIB), await instructionsWith('b', 32 * KIB + 1)], [32 * KIB, undefined]);
});

cappedScenario("64 KiB of a server's instructions count", async (site) => {
  const fixture = site.fixture('fx', { tools: [tool('read')], instructions: x(64 * KIB) });
  const heldWith = async (instructions) => {
    fixture.update({ instructions });
    const output = await site.ok(['tools']).then(() => site.ok(['pins']));
    await site.ok(['stop']);
    return output;
  };
  const first = await heldWith(x(64 * KIB));
  assert.equal(await heldWith(`${x(64 * KIB)}y`), first);
  assert.notEqual(await heldWith(`${x(64 * KIB - 1)}y`), first);
});

cappedScenario(
  'with 256 MiB of calls in flight, an agent is not read until one ends',
  async (site) => {
    const fixture = site.fixture('fx', { act: { do: 'hang' } });
    const agent = await site.agent();
    // Each counts for a few bytes more than this.
    const begin = (bytes) => agent.begin('fx__read', { a: x(bytes) });
    times(7, () => begin(32 * MIB));
    begin(32 * MIB - 4 * KIB);
    await agent.result('ping');
    begin(4 * KIB);
    const id = agent.post('ping');
    const answered = () => agent.messages.some((message) => message.id === id);
    await until('all is written', () => !agent.child.stdin.writableLength);
    await site.status();
    await site.status();
    assert.ok(!answered());
    fixture.update({ act: NOTHING });
    process.kill(fixture.pids().at(-1), 'SIGKILL');
    await until('it is read again', answered);
  },
  { skip: COSTLY },
);

cappedScenario(
  'an agent that leaves more than 16 MiB unread for 5 s is disconnected, and one with less is not',
  async (site) => {
    const fixture = site.fixture('fx');
    const agents = [await site.agent(), await site.agent()];
    // The kernel and the agent's own buffers take some of it.
    for (const [index, bytes] of [16 * MIB - KIB, 17 * MIB].entries()) {
      agents[index].lines.pause();
      agents[index].begin('fx__read', { do: 'hang' });
      agents[index].begin('fx__read', { do: 'huge', bytes });
      await site.recorded('call', index + 1);
    }
    await fixture.got('notifications/cancelled');
    agents[0].lines.resume();
    assertOk(await agents[0].call('fx__read'));
    assert.equal(fixture.received('notifications/cancelled').length, 1);
    agents[1].lines.resume();
    assert.notEqual(await agents[1].closed, 0);
    assert.equal(agents[1].noise.splice(0).length, 1, 'the reply breaks off');
  },
  { skip: COSTLY },
);
