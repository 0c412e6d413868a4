// A large result's reply leaves before its hash is taken. Its record must be as any other.
import { createHash } from 'node:crypto';
import { assert, scenario, text, until } from '../harness/index.js';

function resultOf(letter, bytes = 300_000) {
  const json = JSON.stringify({ content: [{ type: 'text', text: letter.repeat(bytes) }] });
  const sha256 = createHash('sha256').update(json).digest('hex');
  return { args: { do: 'raw', json }, bytes: json.length, sha256 };
}

const hashes = (records) => records.map(({ result }) => [result.bytes, result.sha256]);
const expected = (results) => results.map(({ bytes, sha256 }) => [bytes, sha256]);

scenario('large and small results of two servers are recorded in the order of their replies', async (site) => {
  site.fixture('one');
  site.fixture('two');
  const agent = await site.agent();
  const results = [...'abcdefgh'].map((letter, i) => resultOf(letter, i % 3 === 2 ? 10 : undefined));
  for (const [i, { args }] of results.entries())
    assert.equal(text(await agent.call(i % 4 < 2 ? 'one__read' : 'two__read', args))[0], 'abcdefgh'[i]);
  assert.deepEqual(hashes(await site.audit('call')), expected(results));
});

scenario('large results that follow each other on the wire each get their own hash', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  const results = [...'abcdef'].map((letter) => resultOf(letter));
  await Promise.all(results.map(({ args }) => agent.call('fx__read', args)));
  assert.deepEqual(hashes(await site.audit('call')).sort(), expected(results).sort());
});

scenario('a stop straight after a large result keeps its record', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  const [supervisor] = await site.pids('supervisor');
  const result = resultOf('a');
  await agent.call('fx__read', result.args);
  process.kill(supervisor, 'SIGTERM');
  await agent.closed;
  await until('it has stopped', async () => !(await site.pids('supervisor')).length);
  assert.deepEqual(hashes(await site.audit('call')), expected([result]));
  assert.deepEqual(await site.audit('gap'), []);
});
