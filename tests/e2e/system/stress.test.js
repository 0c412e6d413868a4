// Cancels, disconnects, crashes, reloads and timeouts, all at once and from a seed.
// STRESS_SEED and STRESS_STEPS make another or a longer run.
import { setTimeout as sleep } from 'node:timers/promises';
import { LEGACY, MODERN, assert, scenario, until } from '../harness/index.js';
import { seeded } from '../harness/random.js';

const SEED = Number(process.env.STRESS_SEED ?? 1);
const STEPS = Number(process.env.STRESS_STEPS ?? 250);
const SERVERS = ['old', 'new', 'shared'];

const { below, pick } = seeded(SEED);

function action() {
  const roll = below(100);
  if (roll < 3) return { do: 'crash' };
  if (roll < 10) return { do: 'hang' };
  if (roll < 14) return { do: 'error' };
  if (roll < 20) return { do: 'announce' };
  if (roll < 25) return { do: 'roots' };
  if (roll < 50) return { do: 'progress', everyMs: 20, count: pick([1, 3, 8, 40]) };
  return { path: 'a.txt' }; // which the reviewer must resolve
}

function changeConfig(site) {
  const server = (settings) => ({ mcpServers: { [pick(SERVERS)]: settings } });
  site.configure(
    pick([
      server({ env: { LEVEL: String(below(3)) } }),
      server({ disabled: below(4) === 0 }),
      server({ exposure: pick(['direct', 'gateway']) }),
      { audit: { sync: pick(['all', 'writes']) } },
      { timeouts: { reclaim: pick([0.2, 300]) } },
    ]),
  );
  return site.ok(['reload']);
}

// Each call has a number of its own, `n`, unless it repeats one under its idempotency key.
function begin(peer, calls) {
  const earlier = below(6) === 0 && calls.findLast((call) => call.key);
  const n = calls.length;
  const call = earlier
    ? { name: earlier.name, args: earlier.args, key: earlier.key }
    : below(20) === 0
      ? { name: 'run_command', args: { command: `echo ${n} >> ran; sleep 0.${below(3)}` } }
      : { name: `${pick(SERVERS)}__${pick(['read', 'write'])}`, args: { ...action(), n } };
  if (!earlier && below(4) === 0) call.key = `key-${n}`;
  const meta = { 'postern/idempotencyKey': call.key, 'postern/intent': `#${n}`, progressToken: n };
  const id = below(5)
    ? peer.agent.begin(call.name, call.args, meta)
    : peer.agent.begin('call_mcp_tool', { name: call.name, arguments: call.args }, meta);
  calls.push({ ...call, n, id, peer });
}

const answers = ({ peer, id }) => peer.agent.messages.filter((m) => !m.method && m.id === id);
const twice = (values) => values.filter((value, i) => values.indexOf(value) !== i);

scenario(`each call ends once, whatever happens around it (seed ${SEED})`, async (site, test) => {
  const servers = [
    site.fixture('old'),
    site.fixture('new', { era: 'modern' }),
    site.fixture('shared', {}, { connectionScope: 'global' }),
  ];
  site.fullMode();
  site.configure({ timeouts: { call: 0.6 } });
  const connect = async (list) => ({
    agent: await site.agent({ version: pick([LEGACY, MODERN]), run: pick(['', 'job']), list }),
  });
  const peers = [await connect(true), await connect(true), await connect(true)];
  const calls = [];
  let reloading = Promise.resolve();

  for (let step = 0; step < STEPS; step++) {
    const [roll, place] = [below(100), below(peers.length)];
    const recent = calls.at(-1 - below(4));
    if (roll < 2) {
      const leaving = peers[place];
      await leaving.agent.request('server/discover'); // so all before it has been read
      leaving.gone = true;
      if (below(2)) leaving.agent.child.stdout.destroy();
      leaving.agent.child.stdin.end();
      peers[place] = await connect(false);
    } else if (roll < 6) {
      await reloading;
      reloading = changeConfig(site);
    } else if (roll < 18 && recent && !recent.peer.gone) {
      recent.cancelled = true;
      recent.peer.agent.cancel(recent.id);
    } else {
      begin(peers[place], calls);
    }
    if (below(3) === 0) await sleep(below(30));
  }
  await reloading;

  const isOwed = (call) => !call.cancelled && !call.peer.gone;
  await until('all are answered', () => calls.filter(isOwed).every((c) => answers(c).length));
  await until('all are recorded', async () => (await site.audit('call')).length >= calls.length);
  const records = await site.audit('call');
  assert.deepEqual(records.map((r) => r.intent).sort(), calls.map(({ n }) => `#${n}`).sort());
  const recordOf = new Map(records.map((record) => [record.intent, record]));
  for (const call of calls) {
    const [answer, ...more] = answers(call);
    const { status } = recordOf.get(`#${call.n}`).result;
    assert.deepEqual(more, []);
    if (answer) assert.equal(answer.result._meta?.['postern/status'] ?? 'ok', status);
    else assert.ok(status === 'cancelled' || call.cancelled || call.peer.gone);
  }

  // A modern server's own request for a second round is no second write.
  const writes = servers
    .flatMap((server) => server.calls())
    .filter(({ params }) => params.name === 'write' && !params.inputResponses);
  assert.ok(writes.length > 0);
  assert.deepEqual(twice(writes.map(({ params }) => params.arguments.n)), []);
  assert.deepEqual(twice(site.exists('ran') ? site.read('ran').split('\n') : []), []);
  const begun = new Set((await site.audit('call.begin')).map((record) => record.call_id));
  for (const { params } of writes) {
    const id = params._meta['postern/operationId'];
    assert.ok(begun.has(id) && records.find((record) => record.call_id === id).result.sent);
  }
  const counts = {};
  for (const { result } of records) counts[result.status] = (counts[result.status] ?? 0) + 1;
  test.diagnostic(`${writes.length} writes arrived; ${JSON.stringify(counts)}`);
});
