// An MCP client at the level of lines, so that a test can send any bytes and see every byte.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import readline from 'node:readline';
import { PATIENCE_MS } from './wait.js';

export const LEGACY = '2025-11-25';
export const MODERN = '2026-07-28';

const CLIENT = { name: 'test-agent', version: '1.0.0' };

export class Agent {
  // All that came, in order. Each has its original line as `raw`.
  messages = [];
  // Lines that were not JSON-RPC.
  noise = [];
  // Functions by method, from a request's params to its result. Other requests get -32601.
  handlers = {};
  #waiters = new Set();
  #lastId = 1000;

  constructor(child, { version = LEGACY, capabilities = {}, handlers = {} } = {}) {
    Object.assign(this, { child, version, capabilities, handlers });
    this.closed = once(child, 'close').then(([code]) => code);
    child.stdin.on('error', () => {}); // a test may go on writing after a disconnect
    this.lines = readline.createInterface({ input: child.stdout });
    this.lines.on('line', (line) => this.#receive(line));
  }

  #receive(line) {
    let message;
    try {
      message = JSON.parse(line);
      assert.equal(message.jsonrpc, '2.0');
    } catch {
      this.noise.push(line.slice(0, 200));
      return;
    }
    Object.defineProperty(message, 'raw', { value: line });
    this.messages.push(message);
    for (const waiter of this.#waiters) waiter(message);
    if (message.method && 'id' in message) this.#answer(message);
  }

  async #answer({ id, method, params }) {
    const handler = this.handlers[method];
    if (handler) this.send({ id, result: await handler(params) });
    else this.send({ id, error: { code: -32601, message: 'Method not found' } });
  }

  // The next message from now on that `matches`.
  next(what, matches) {
    return new Promise((resolve, reject) => {
      const giveUp = () => reject(new Error(`gave up waiting for ${what}`));
      const timer = setTimeout(giveUp, 2 * PATIENCE_MS).unref();
      const waiter = (message) => {
        if (!matches(message)) return;
        clearTimeout(timer);
        this.#waiters.delete(waiter);
        resolve(message);
      };
      this.#waiters.add(waiter);
      this.closed.then(() => reject(new Error(`the connection closed before ${what}`)));
    });
  }

  // Sends a string or Buffer as one line, and returns the next reply, whatever its id.
  exchange(line) {
    const reply = this.next('a reply', (message) => !message.method);
    this.child.stdin.write(line);
    this.child.stdin.write('\n');
    return reply;
  }

  send(message) {
    this.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  }

  // Sends a request without waiting for its reply, and returns its id.
  post(method, params = {}, id = ++this.#lastId) {
    const envelope = this.version === MODERN && {
      _meta: {
        'io.modelcontextprotocol/protocolVersion': MODERN,
        'io.modelcontextprotocol/clientInfo': CLIENT,
        'io.modelcontextprotocol/clientCapabilities': this.capabilities,
        ...params._meta,
      },
    };
    this.send({ id, method, params: { ...params, ...envelope } });
    return id;
  }

  // The whole reply, which may be an error.
  request(method, params, id) {
    const sent = this.post(method, params, id);
    return this.next(`a reply to ${method}`, (message) => !message.method && message.id === sent);
  }

  async result(method, params) {
    const reply = await this.request(method, params);
    assert.ok(reply.result, `${method} failed: ${JSON.stringify(reply.error)}`);
    return reply.result;
  }

  async handshake() {
    if (this.version === MODERN) return this.result('server/discover');
    const params = { protocolVersion: this.version, capabilities: this.capabilities };
    const result = await this.result('initialize', { ...params, clientInfo: CLIENT });
    this.send({ method: 'notifications/initialized' });
    return result;
  }

  async tools() {
    return (await this.result('tools/list')).tools;
  }

  // The tool's result.
  call(name, args = {}, meta = undefined) {
    return this.result('tools/call', { name, arguments: args, _meta: meta });
  }

  // The result of `run_command`.
  command(command, more = {}, meta = undefined) {
    return this.call('run_command', { command, ...more }, meta);
  }

  // Starts a call that may never be answered, and returns its id.
  begin(name, args = {}, meta = undefined) {
    return this.post('tools/call', { name, arguments: args, _meta: meta });
  }

  cancel(requestId) {
    this.send({ method: 'notifications/cancelled', params: { requestId } });
  }

  // The params of each `notifications/NAME` so far.
  notifications(name) {
    const matching = this.messages.filter(({ method }) => method === `notifications/${name}`);
    return matching.map((message) => message.params ?? {});
  }

  // Ends its input, and returns the exit code.
  close() {
    this.child.stdin.end();
    return this.closed;
  }
}
