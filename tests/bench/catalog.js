// What a catalog costs in each mode: the bytes that the model sees, time, and the broker's memory.
import { Site, assert, assertOk, catalog, procStatus, text } from '../e2e/harness/index.js';

const SIZES = [100, 500, 1000, 10_000];
const REPEATS = 21;

// How the model finds a tool that is not listed.
const LOOK_UP = {
  gateway: (agent) => agent.call('list_mcp_tools'),
  deferred: (agent) => agent.call('search_mcp_tools', { query: 'export customer records' }),
};

async function timed(action) {
  const start = performance.now();
  const value = await action();
  return { value, ms: performance.now() - start };
}

async function medianMs(action) {
  const times = [];
  for (let i = 0; i < REPEATS; i++) times.push((await timed(action)).ms);
  return times.sort((a, b) => a - b)[(REPEATS - 1) / 2];
}

async function measure(site, size, exposure) {
  site.configure({ commands: { enabled: false }, limits: { tools: Math.max(size, 128) } });
  site.fixture('fx', { tools: catalog(size), pageSize: 500 }, { exposure });
  const { value: agent, ms: startMs } = await timed(() => site.agent());
  if (exposure === 'direct') assert.equal(agent.listed.length, size);
  const listMs = await medianMs(() => agent.tools());

  const lookUp = LOOK_UP[exposure];
  const first = lookUp && (await timed(() => lookUp(agent)));
  const lookUpMs = lookUp && (await medianMs(() => lookUp(agent)));
  const [broker] = await site.pids('broker');
  return {
    bytes: Buffer.byteLength(JSON.stringify(agent.listed)),
    lookUpBytes: first && Buffer.byteLength(text(assertOk(first.value))),
    times: [startMs, listMs, first?.ms, lookUpMs],
    peakMiB: parseInt(procStatus(broker).VmHWM) / 1024,
  };
}

const COLUMNS = [
  'Tools',
  'Exposure',
  'Listed bytes',
  'Of direct',
  'Look-up bytes',
  'Cold start ms',
  'List ms',
  'First look-up ms',
  'Look-up ms',
  'Broker peak MiB',
];

function row(cells) {
  const padded = cells.map((cell, i) => String(cell ?? '').padStart(COLUMNS[i].length));
  console.log(`| ${padded.join(' | ')} |`);
}

row(COLUMNS);
row(COLUMNS.map((title) => `${'-'.repeat(title.length - 1)}:`));
for (const size of SIZES) {
  let direct;
  for (const exposure of ['direct', 'gateway', 'deferred']) {
    const site = new Site();
    const result = await measure(site, size, exposure).finally(() => site.close());
    const { bytes, lookUpBytes, times, peakMiB } = result;
    direct ??= bytes;
    const share = `${((100 * bytes) / direct).toFixed(2)}%`;
    const ms = times.map((time) => time?.toFixed(2));
    row([size, exposure, bytes, share, lookUpBytes, ...ms, peakMiB.toFixed(1)]);
  }
}
console.log(`
Listed bytes: the tools in tools/list, before any look-up.
Look-up: one page of list_mcp_tools (gateway), or one search_mcp_tools (deferred).
Cold start: from launching \`postern stdio\` to the first listing, the server's own start included.
List and Look-up are medians of ${REPEATS}, and include the client's parsing.`);
