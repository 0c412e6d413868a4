// What the benchmarks race: each is protocol-load in front of some way to protocol-echo.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import readline from 'node:readline';
import { BUILD, REPOSITORY, Site, assert, descendants } from '../e2e/harness/index.js';

export const program = (name) => path.join(BUILD, 'tests', name);
export const peer = (name) => path.join(BUILD, 'peers/node_modules/.bin', name);
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const ECHO = program('protocol-echo');

async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

class Load {
  static async start(command, { port = 0, site, ...options } = {}) {
    const stdio = ['pipe', 'pipe', 'pipe'];
    const child = spawn(program('protocol-load'), [port, ...command], { stdio, ...options });
    const load = Object.assign(new Load(), { child, site, complaints: '' });
    child.stderr.on('data', (bytes) => (load.complaints = (load.complaints + bytes).slice(-2000)));
    load.lines = readline.createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    return Object.assign(load, await load.#answer());
  }

  async #answer() {
    const { value } = await this.lines.next();
    assert.ok(value, `${this.child.spawnargs.join(' ')} failed: ${this.complaints}`);
    return JSON.parse(value);
  }

  // {medianUs, perSecond}
  order(tool, count, inFlight = 1) {
    this.child.stdin.write(`${tool} ${count} ${inFlight}\n`);
    return this.#answer();
  }

  // The proportional set size of every process but the client and the echo server.
  async memoryMiB() {
    const tops = [this.pid, ...((await this.site?.pids('supervisor')) ?? [])];
    const pids = new Set([...tops, ...tops.flatMap(descendants)]);
    const sizes = [...pids]
      .filter((pid) => fs.readlinkSync(`/proc/${pid}/exe`) !== ECHO)
      .map((pid) => fs.readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8').match(/^Pss: +(\d+)/m)[1]);
    return sizes.reduce((sum, kiB) => sum + Number(kiB), 0) / 1024;
  }

  async close() {
    this.child.stdin.end();
    await once(this.child, 'exit');
  }
}

// Policy, validation, the sandbox and the audit log are all on. The rules that matter come last.
export function benchSite({ tools = 10, rules = 10 } = {}) {
  const site = new Site();
  const others = Array.from({ length: rules - 2 }, (_, i) => ({
    effect: i % 2 ? 'allow' : 'deny',
    server: i % 4 < 2 ? 'echo' : `other-${i}`,
    tool: `unused_${i}${i % 3 ? '' : '*'}`,
    args: { text: { glob: `secret-${i}*` } },
  }));
  site.addRules(
    ...others,
    { effect: 'allow', server: 'echo', tool: 'write', args: { text: { glob: 'true *' } } },
    { effect: 'allow', command: ['true'] },
  );
  site.configure({
    mcpServers: { echo: { command: ECHO, args: [`${tools}`], prefix: '' } },
    limits: { tools: tools + 10 },
  });
  return site;
}

export function postern(site, verb, options = {}) {
  const { command, args, cwd, env } = site.launch([verb], options);
  return Load.start([command, ...args], { site, cwd, env, port: options.port });
}

async function nodePeer(name, args) {
  const port = await freePort();
  const preload = ['--require', path.join(REPOSITORY, 'tests/bench/loopback.cjs')];
  return Load.start([process.execPath, ...preload, peer(name), '--port', port, ...args], { port });
}

async function fastMcp() {
  const port = await freePort();
  const command = ['python3', path.join(REPOSITORY, 'tests/bench/fastmcp-proxy.py'), port, ECHO];
  const PYTHONPATH = path.join(BUILD, 'peers/python');
  return Load.start(command, { port, env: { ...process.env, PYTHONPATH, FASTMCP_CHECK_FOR_UPDATES: 'off' } });
}

export const CONTENDERS = {
  direct: () => Load.start([ECHO]),
  relay: () => Load.start([program('protocol-relay'), ECHO]),
  postern: (site) => postern(site, 'stdio'),
  posternHttp: async (site) => {
    const port = await freePort();
    const listener = { address: `127.0.0.1:${port}`, workspace: site.workspace, auth: 'none' };
    site.configure({ listen: [{ ...listener, limits: { requestsPerMinute: 1e8 } }] });
    return postern(site, 'serve', { port });
  },
  'mcp-proxy': () => nodePeer('mcp-proxy', ['--host', '127.0.0.1', '--server', 'stream', ECHO]),
  supergateway: () =>
    nodePeer('supergateway', [
      ...['--stdio', `exec ${ECHO}`, '--outputTransport', 'streamableHttp'],
      ...['--stateful', '--logLevel', 'none'],
    ]),
  FastMCP: fastMcp,
};

// Runs each of `ways` in turns, so that the machine's other work falls on all alike. Gives medians.
export async function inTurns(rounds, ways) {
  const samples = Object.keys(ways).map((name) => [name, []]);
  for (let round = 0; round < rounds; round++)
    for (const [name, taken] of samples) taken.push(await ways[name]());
  return Object.fromEntries(samples.map(([name, taken]) => [name, median(taken)]));
}

export function printTable(rows) {
  const [titles, ...rest] = rows;
  for (const cells of [titles, titles.map(() => '---'), ...rest])
    console.log(`| ${cells.join(' | ')} |`);
  console.log();
}
