// Postern beside the floor and its peers, against the targets in docs/internals/performance.md.
// The arguments name the rows or groups of rows to measure, from the end of this file. ROUNDS in the
// environment changes the number of turns.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import path from 'node:path';
import { assert, until } from '../e2e/harness/index.js';
import * as bench from './contenders.js';

const { CONTENDERS, benchSite, inTurns, median, program } = bench;
const ROUNDS = Number(process.env.ROUNDS ?? 9);
const PEERS = ['mcp-proxy', 'supergateway', 'FastMCP'];
const CONTENTS = { large: 'prose', large_code: 'code', large_json: 'JSON', large_base64: 'wrapped base64' };
const SHELL = ['/bin/bash', '-c', 'true'];

const figure = (value) => Number(value.toPrecision(3)).toLocaleString('en');
const rows = [['Work', 'Postern', 'Target', 'Met', 'Beside']];

function report(work, unit, { postern, ...others }, target, higherIsBetter = false) {
  const met = higherIsBetter ? postern >= target : postern <= target;
  const beside = Object.entries(others).map(([name, value]) => `${name} ${figure(value)}`);
  const bound = `${higherIsBetter ? '≥' : '≤'} ${figure(target)}`;
  rows.push([`${work}, ${unit}`, figure(postern), bound, met ? 'yes' : 'no', beside.join('; ')]);
}

const bestPeer = (figures) => Math.min(...PEERS.map((name) => figures[name]));
const each = (loads, way) =>
  Object.fromEntries(Object.entries(loads).map(([name, load]) => [name, () => way(load, name)]));
const medianOf = async (load, tool, count) => (await load.order(tool, count)).medianUs;
const inSeriesMs = async (load, tool) => (await medianOf(load, tool, 5)) / 1000;

// Of a program that prints times.
function medianPrinted(name, args, env) {
  return median(execFileSync(program(name), args, { encoding: 'utf8', env }).match(/\d+/g).map(Number));
}

function hashUs() {
  const bytes = Buffer.alloc(8 << 20, 'a');
  const start = performance.now();
  createHash('sha256').update(bytes).digest();
  return (performance.now() - start) * 1000;
}

// The client makes one more call as it starts.
async function assertRecorded(site, calls) {
  const { groups } = JSON.parse(await site.ok(['audit', 'stats', '--json', '--by', 'server']));
  assert.equal(groups[0].calls, 1 + calls, 'a call went unrecorded');
}

async function readOnly(site, loads) {
  const times = await inTurns(ROUNDS, each(loads, (load) => medianOf(load, 'echo', 2000)));
  report('Read-only call, median', 'µs', times, 1.5 * times.relay);
  await assertRecorded(site, ROUNDS * 2000);
}

// A call that may write waits for every earlier record, so each round's records are in its time.
async function inFlight(site, loads) {
  const calls = 20_000;
  const rate = async (load) => {
    const { perSecond } = await load.order('echo', calls, 32);
    return calls / (calls / perSecond + (await medianOf(load, 'write', 1)) / 1e6);
  };
  const rates = await inTurns(ROUNDS, each(loads, rate));
  report('32 in flight', 'calls/s', rates, rates.relay / 2, true);
  await assertRecorded(site, ROUNDS * (calls + 1));
}

async function mayWrite(site, loads) {
  const times = await inTurns(ROUNDS, {
    'read-only call': () => medianOf(loads.postern, 'echo', 200),
    postern: () => medianOf(loads.postern, 'write', 200),
    'SQLite commit': () => medianPrinted('auditd-commit', [path.join(site.root, 'db'), 200]),
  });
  const target = times['read-only call'] + 2 * times['SQLite commit'];
  report('Call that may write, median', 'µs', times, target);
  await assertRecorded(site, ROUNDS * 400);
}

// Postern takes a large result's hash after its reply. In a series that time falls in the next call,
// and a call that may write waits for it, so each of these calls finds the broker idle.
async function aloneMs(load, tool) {
  const times = [];
  while (times.length < 5) {
    times.push((await medianOf(load, tool, 1)) / 1000);
    await load.order('write', 1);
  }
  return median(times);
}

async function largeResult(site, loads) {
  const times = await inTurns(ROUNDS, {
    ...each(loads, (load) => aloneMs(load, 'large')),
    'Postern in a series, with the hash': () => inSeriesMs(loads.postern, 'large'),
    'SHA-256': () => hashUs() / 1000,
  });
  report('8 MiB result, until the agent has it', 'ms', times, 2.5 * times.relay);
  await assertRecorded(site, ROUNDS * 15);
}

function bubblewrap(workspace) {
  const system = ['/usr', '/bin', '/lib', '/lib64', '/etc'];
  return [
    ...['bwrap', '--unshare-all', '--die-with-parent', '--new-session'],
    ...system.flatMap((folder) => ['--ro-bind-try', folder, folder]),
    ...['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/tmp', '--bind', workspace, workspace],
  ];
}

// Each connection is a new run. It is closed only after the rest, which its sandbox's end would slow.
async function firstCommandMs(site, before = () => {}) {
  const loads = [];
  const times = [];
  while (loads.length < 5) {
    loads.push(await CONTENDERS.postern(site));
    before();
    times.push((await medianOf(loads.at(-1), 'run_command', 1)) / 1000);
  }
  await Promise.all(loads.map((load) => load.close()));
  await until('their sandboxes have ended', async () => (await site.pids('launcher')).length <= 2);
  return median(times);
}

const spawnedMs = (site, count, command) =>
  medianPrinted('protocol-spawn', [count, ...command], { ...site.env, HOME: site.home }) / 1000;
const bubblewrapMs = (site) => spawnedMs(site, 25, [...bubblewrap(site.workspace), ...SHELL]);
const warmMs = async (loads) => (await medianOf(loads.postern, 'run_command', 25)) / 1000;

async function warmCommand(site, loads) {
  const times = await inTurns(ROUNDS, {
    postern: () => warmMs(loads),
    'no sandbox': () => spawnedMs(site, 25, SHELL),
    bubblewrap: () => bubblewrapMs(site),
  });
  report('`true` through `run_command`', 'ms', times, (times.bubblewrap * 2) / 3);
}

// A run takes the last one's plan, unless something has changed that it rests on, such as the names
// at the top of the workspace.
async function firstCommand(site, loads) {
  let files = 0;
  await warmMs(loads);
  const times = await inTurns(ROUNDS, {
    postern: () => firstCommandMs(site),
    'Postern, planning anew': () => firstCommandMs(site, () => site.write(`new-${files++}`, '')),
    bubblewrap: () => bubblewrapMs(site),
  });
  report("A run's first `true`", 'ms', times, 2 * times.bubblewrap);
}

async function commandBesidePeer(site, loads) {
  const times = await inTurns(ROUNDS, {
    postern: () => warmMs(loads),
    'sandbox-runtime': () => spawnedMs(site, 1, [bench.peer('srt'), 'true']),
  });
  report('`true` beside the peer', 'ms', times, times['sandbox-runtime'] / 10);
}

async function overHttp(site, loads) {
  // Short turns, since Node closes a connection that has been idle for 5 s.
  const times = await inTurns(100, each(loads, (load) => medianOf(load, 'echo', 100)));
  report('Call over HTTP, median', 'µs', times, bestPeer(times) / 8);
  const memory = await inTurns(1, each(loads, (load) => load.memoryMiB()));
  report('Memory (PSS) after 10,000 calls', 'MiB', memory, bestPeer(memory) / 10);
  await assertRecorded(site, 100 * 100);
}

// Each start ends with a whole call: no supervisor runs before it, and the server is not up.
async function coldStart(site) {
  const starts = { postern: CONTENDERS.postern, 'Postern over HTTP': CONTENDERS.posternHttp };
  for (const name of PEERS) starts[name] = CONTENDERS[name];
  const times = await inTurns(
    ROUNDS,
    each(starts, async (start) => {
      const load = await start(site);
      await load.close();
      await site.ok(['stop']);
      return load.startUs / 1000;
    }),
  );
  report('Cold start to the first result', 'ms', times, bestPeer(times) / 10);
}

// A short secret makes the scan take twice as many samples, so each set has one.
function siteWithSecrets(count) {
  const site = benchSite();
  const secret = (n) => createHash('sha256').update(`${n}`).digest('base64').slice(0, n ? 40 : 12);
  const env = Object.fromEntries(Array.from({ length: count }, (_, n) => [`TOKEN_${n}`, secret(n)]));
  site.configure({ mcpServers: { echo: { env } } });
  return site;
}

async function masking() {
  const sites = { postern: siteWithSecrets(100), 'one secret': siteWithSecrets(1), none: siteWithSecrets(0) };
  const loads = {};
  try {
    for (const [name, site] of Object.entries(sites)) loads[name] = await CONTENDERS.postern(site);
    const small = await inTurns(ROUNDS, each(loads, (load) => medianOf(load, 'echo', 2000)));
    report('Read-only call with 100 secrets to mask', 'µs', small, 1.1 * small.none);
    for (const [tool, kind] of Object.entries(CONTENTS)) {
      const large = await inTurns(ROUNDS, each(loads, (load) => inSeriesMs(load, tool)));
      report(`8 MiB of ${kind} with 100 secrets to mask`, 'ms', large, 1.1 * large.none);
    }
  } finally {
    await Promise.all(Object.values(loads).map((load) => load.close()));
    await Promise.all(Object.values(sites).map((site) => site.close()));
  }
}

async function race(starts, work) {
  const site = benchSite();
  const loads = {};
  try {
    // As in a user's session. Both change what bash does as it starts, so every contender has them.
    Object.assign(site.env, { SHELL: SHELL[0], LANG: 'C.UTF-8' });
    site.write('.env', '');
    execFileSync('git', ['init', '-q', site.workspace]);
    for (const [name, start] of Object.entries(starts)) loads[name] = await start(site);
    await work(site, loads);
  } finally {
    await Promise.all(Object.values(loads).map((load) => load.close()));
    await site.close();
  }
}

const { direct, relay, postern, posternHttp } = CONTENDERS;
const peers = Object.fromEntries(PEERS.map((name) => [name, CONTENDERS[name]]));
const ROWS = {
  read: () => race({ postern, direct, relay }, readOnly),
  flight: () => race({ postern, direct, relay }, inFlight),
  write: () => race({ postern }, mayWrite),
  large: () => race({ postern, direct, relay }, largeResult),
  masking,
  http: () => race({ postern: posternHttp, ...peers }, overHttp),
  start: () => race({}, coldStart),
  warm: () => race({ postern }, warmCommand),
  first: () => race({ postern }, firstCommand),
  'command-peer': () => race({ postern }, commandBesidePeer),
};
const GROUPS = { stdio: ['read', 'flight', 'write', 'large'], command: ['warm', 'first'] };

const asked = process.argv.slice(2).flatMap((name) => GROUPS[name] ?? name);
const known = Object.keys({ ...ROWS, ...GROUPS }).join(', ');
for (const name of asked) assert.ok(ROWS[name], `There is no row "${name}". Name any of: ${known}`);
for (const name of asked.length ? asked : Object.keys(ROWS)) await ROWS[name]();
bench.printTable(rows);
