// A span for each call, sent by OTLP under the agent's trace.
import { attributesOf } from '../harness/collectors.js';
import { Caller, serveHttp } from '../harness/endpoint.js';
import { assert, scenario, until } from '../harness/index.js';
import { traceCollector } from '../harness/metrics.js';

const parent = (digit) => `00-${digit.repeat(32)}-${digit.repeat(16)}-01`;
const under = (digit) => [digit.repeat(32), digit.repeat(16)];

scenario('the trace comes from _meta, or else a header or TRACEPARENT', async (site, context) => {
  site.fixture('fx');
  const collector = await traceCollector(site, context, { messageBytes: 2048 });
  const caller = new Caller(await serveHttp(site));
  const agent = await site.agent({ env: { TRACEPARENT: parent('a') } });
  const read = { name: 'fx__read', arguments: {} };
  const wrong = [parent('0'), parent('B'), `${parent('b')}-x`, `ff${parent('b').slice(2)}`, parent('b').slice(0, -1), 7];
  const cases = [
    [() => agent.call('fx__read', { long: 'private '.repeat(900) }), under('a')],
    [() => agent.call('fx__write', {}, { traceparent: parent('b') }), under('b')],
    [() => agent.call('fx__read', {}, { traceparent: `01${parent('b').slice(2)}-later` }), under('b')],
    ...wrong.map((traceparent) => [() => agent.call('fx__read', {}, { traceparent }), under('a')]),
    [() => caller.request('tools/call', read, { traceparent: parent('c') }), under('c')],
    [() => caller.request('tools/call', { ...read, _meta: { traceparent: parent('d') } }, { traceparent: parent('c') }), under('d')],
    [() => caller.request('tools/call', read), null],
    [() => site.ok(['run', '--', 'sh', '-c', 'unset TRACEPARENT; postern exec -- true'], { env: { TRACEPARENT: parent('e') } }), under('e')],
  ];
  for (const [call] of cases) await call();
  await until('each has a span', () => collector.spans.length >= cases.length);
  const calls = await site.audit('call');
  assert.equal(collector.spans.length, calls.length);

  for (const [i, span] of collector.spans.entries()) {
    assert.equal(attributesOf(span)['postern.call_id'], calls[i].call_id);
    assert.match(`${span.traceId} ${span.spanId}`, /^[0-9a-f]{32} [0-9a-f]{16}$/);
    assert.deepEqual(span.parentSpanId ? [span.traceId, span.parentSpanId] : null, cases[i][1]);
    const took = Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)) / 1e6;
    assert.ok(Math.abs(took - calls[i].result.duration_ms) < 0.002);
  }
  const [first, asked] = collector.spans;
  assert.deepEqual([first.name, first.status], ['tools/call read', undefined]);
  assert.deepEqual([asked.status.code, attributesOf(asked)['error.type']], [2, 'needs_approval']);
  assert.equal(new Set(collector.spans.map(({ spanId }) => spanId)).size, cases.length);
  assert.ok(collector.logs.some(({ spanId }) => spanId === asked.spanId));
  assert.doesNotMatch(JSON.stringify(collector.spans), /private/);
});

scenario('a collector that takes no spans still gets the log, and status says so', async (site, context) => {
  const collector = await traceCollector(site, context);
  const problem = async () => (await site.status()).collectors[0].problem;
  collector.status = 404;
  await site.ok(['exec', '--', 'true']);
  assert.match(await until('status says so', problem), /spans are lost.*404/);
  await until('it has the log', async () => (await site.status()).collectors[0].lag === 0);
  collector.status = 200;
  await site.ok(['exec', '--', 'true']);
  await until('it has recovered', async () => !(await problem()));
  assert.equal(collector.spans.length, 1);

  site.configure({ audit: { forward: { otel: { url: 'http://127.0.0.1:1/intake' } } } });
  assert.match((await site.run(['check'])).output, /"traces" needs a "url"/);
});
