// A caller of Postern's HTTP endpoint, at the level of requests, and the official clients for it.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { LEGACY, MODERN } from './agent.js';
import { sdkParts } from './clients.js';
import { until } from './wait.js';

const META = 'io.modelcontextprotocol/';
const CLIENT = { name: 'test-caller', version: '1.0.0' };
const given = (object) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => (value ?? null) !== null));

// Puts one listener in the config. Several need an address each: 127.0.0.1:0, 127.0.0.2:0.
export function listenOn(site, ...entries) {
  const usual = { address: '127.0.0.1:0', workspace: site.workspace, auth: 'none' };
  site.configure({ listen: entries.map((entry) => ({ ...usual, ...entry })) });
}

// The URL in the nth "listening on" line of the log.
export function listeningUrl(site, nth = 1) {
  const urls = () => [...site.log().matchAll(/listening on (\S+)/g)].map((match) => match[1]);
  return until('it listens', () => urls()[nth - 1]);
}

// Starts `postern serve` with one listener, and returns its URL.
export async function serveHttp(site, entry = {}) {
  listenOn(site, entry);
  await site.serve();
  return listeningUrl(site);
}

// An answer as it comes in. `ended` gives the answer itself.
class Answer {
  text = '';

  constructor(request, response) {
    Object.assign(this, { status: response.statusCode, headers: response.headers });
    this.close = () => request.destroy();
    response.setEncoding('utf8').on('data', (chunk) => (this.text += chunk));
    response.on('error', () => {});
    this.ended = new Promise((resolve) => response.on('close', () => resolve(this)));
  }

  get messages() {
    if (this.headers['content-type'] === 'application/json') return [JSON.parse(this.text)];
    return [...this.text.matchAll(/^data: (.*)\n\n/gm)].map((match) => JSON.parse(match[1]));
  }

  get reply() {
    return this.messages.at(-1);
  }

  // [HTTP status, JSON-RPC error code]
  get refusal() {
    return [this.status, this.reply?.error?.code];
  }
}

export class Caller {
  #lastId = 0;

  // Options: version, token, headers, and tls (options of https.request).
  constructor(url, { version = MODERN, token, headers, tls } = {}) {
    Object.assign(this, { url, version, tls });
    this.headers = {
      'content-type': 'application/json',
      accept: 'application/json, text/event-stream',
      'mcp-protocol-version': version,
      authorization: token && `Bearer ${token}`,
      ...headers,
    };
  }

  // Returns once the answer's headers have come. A header that is null is left out.
  async open({ verb = 'POST', body, headers, path, signal }) {
    const request = (this.url.startsWith('https') ? https : http).request(
      new URL(path ?? '', this.url),
      {
        method: verb,
        headers: given({ ...this.headers, ...headers }),
        agent: false,
        signal,
        ...this.tls,
      },
    );
    request.end(body?.constructor === Object ? JSON.stringify({ jsonrpc: '2.0', ...body }) : body);
    const [response] = await once(request, 'response');
    request.on('error', () => {});
    return new Answer(request, response);
  }

  async send(options) {
    return (await this.open(options)).ended;
  }

  // The options of a well-formed request of this caller's era.
  compose(method, params = {}, headers = {}) {
    const body = { id: ++this.#lastId, method, params };
    if (this.version !== MODERN) return { body, headers };
    const _meta = {
      [`${META}protocolVersion`]: MODERN,
      [`${META}clientInfo`]: CLIENT,
      [`${META}clientCapabilities`]: {},
      ...params._meta,
    };
    body.params = { ...params, _meta };
    return { body, headers: { 'mcp-method': method, 'mcp-name': params.name, ...headers } };
  }

  request(method, params, headers) {
    return this.send(this.compose(method, params, headers));
  }

  async call(name, args = {}) {
    const { reply, text } = await this.request('tools/call', { name, arguments: args });
    if (!reply?.result) throw new Error(`no result: ${text}`);
    return reply.result;
  }

  async tools() {
    return (await this.request('tools/list')).reply.result.tools.map((tool) => tool.name);
  }

  // A caller of the older era, with a session.
  static async session(url, options) {
    const caller = new Caller(url, { ...options, version: LEGACY });
    const params = { protocolVersion: LEGACY, capabilities: {}, clientInfo: CLIENT };
    const { status, headers, text } = await caller.request('initialize', params);
    if (status !== 200 || !headers['mcp-session-id']) throw new Error(`no session: ${text}`);
    caller.headers['mcp-session-id'] = headers['mcp-session-id'];
    return caller;
  }
}

// A bare connection, with all that it has read as `text`, and a promise `gone`.
export async function bareConnection(url) {
  const { hostname, port } = new URL(url);
  const socket = net.connect({ host: hostname, port });
  socket.text = '';
  socket.on('data', (bytes) => (socket.text += bytes)).on('error', () => {});
  socket.gone = new Promise((resolve) => socket.on('close', () => resolve(socket.text)));
  await once(socket, 'connect');
  return socket;
}

// `kind` is one of SDK_CLIENTS.
export async function connectHttpSdk(kind, url, { token, elicit, authProvider } = {}) {
  const { client, module } = await sdkParts(kind, elicit);
  const { StreamableHTTPClientTransport } = module.StreamableHTTPClientTransport
    ? module
    : await import('@modelcontextprotocol/sdk/client/streamableHttp.js');
  const requestInit = { headers: given({ authorization: token && `Bearer ${token}` }) };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit, authProvider }));
  return client;
}
