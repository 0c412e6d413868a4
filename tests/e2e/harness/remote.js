// Remote servers on loopback: a scripted one that can misbehave, and an authorization server.
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text as readText } from 'node:stream/consumers';
import { MODERN } from './agent.js';
import { tool } from './fixture.js';

// Serves `handler` until the test ends. The server also has `origin`, and counts connections in `accepted`.
export async function serve(context, handler, tls = undefined) {
  const options = { maxHeaderSize: 1 << 20, ...tls };
  const server = (tls ? https : http).createServer(options, handler);
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  server.origin = `http${tls ? 's' : ''}://127.0.0.1:${server.address().port}`;
  server.accepted = 0;
  server.on('connection', () => server.accepted++);
  context.after(() => server.close().closeAllConnections());
  return server;
}

export const json = (response, value, status = 200, headers = {}) =>
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(value));

export const events = (response) => response.writeHead(200, { 'content-type': 'text/event-stream' });

export const reply = (id, words) => ({
  jsonrpc: '2.0',
  id,
  result: { content: [{ type: 'text', text: words }] },
});

export class Remote {
  // Each request: {method, url, headers, body, message, response}.
  requests = [];
  tools = [tool('read'), tool('write', { annotations: {} })];
  // Sees each request first, and returns true if it has answered.
  gate = () => false;
  sessions = new Set();
  capabilities = { tools: {} };
  #scripted = [];

  // Adds it to the config. Options: modern, tls, and settings for its entry.
  static async add(site, context, name, { modern = false, tls, ...settings } = {}) {
    const remote = Object.assign(new Remote(), { modern });
    remote.server = await serve(context, (...both) => remote.#take(...both), tls);
    remote.url = `${remote.server.origin}/mcp`;
    site.configure({ mcpServers: { [name]: { url: remote.url, timeouts: { connect: 30 }, ...settings } } });
    return remote;
  }

  // The next calls are answered by these functions of (response, id, request).
  script(...answers) {
    this.#scripted.push(...answers);
  }

  sent(method) {
    return this.requests.filter(({ message }) => message.method === method);
  }

  async #take(incoming, response) {
    const { method, url, headers } = incoming;
    const body = await readText(incoming);
    const message = body.startsWith('{') ? JSON.parse(body) : {};
    const request = { method, url, headers, body, message, response };
    this.requests.push(request);
    if (await this.gate(request)) return;
    if (method !== 'POST') return void response.writeHead(405).end();
    const result = (value, more) => json(response, { jsonrpc: '2.0', id: message.id, result: value }, 200, more);
    const { capabilities } = this;
    if (message.method === 'server/discover') {
      if (this.modern) result({ supportedVersions: [MODERN], capabilities });
      else response.writeHead(400).end();
    } else if (message.method === 'initialize' && this.modern) {
      json(response, { jsonrpc: '2.0', id: message.id, error: { code: -32022, message: 'Unsupported protocol version' } });
    } else if (message.method === 'initialize') {
      const session = randomUUID();
      this.sessions.add(session);
      result({ protocolVersion: '2025-11-25', capabilities }, { 'mcp-session-id': session });
    } else if (!this.modern && !this.sessions.has(headers['mcp-session-id'])) {
      response.writeHead(404).end();
    } else if (!message.method || message.id === undefined) {
      response.writeHead(202).end();
    } else if (message.method !== 'tools/call') {
      result(message.method === 'tools/list' ? { tools: this.tools } : {});
    } else if (this.#scripted.length) {
      this.#scripted.shift()(response, message.id, request);
    } else {
      json(response, reply(message.id, JSON.stringify(message.params.arguments)));
    }
  }
}

// Guards a Remote. Every refresh token works once, and a call to `write` needs the scope "write".
export class Authority {
  // The form of each request for a token, and each token that was ever issued.
  forms = [];
  issued = [];
  // The scopes of the access tokens that work.
  valid = new Map();
  refreshable = new Map();
  withheld = [];
  metadata = {};
  // If set, the only metadata: by path, what each document has of its own.
  documents;
  // The issuer as the server lists it, and as the browser's answer names it, where those differ.
  listed;
  iss;
  // The status of an answer with tokens, and what it has of its own.
  tokenStatus = 200;
  tokenFields = {};
  // The next requests for a token get these: [status, body].
  refusals = [];
  #codes = new Map();

  static async guard(context, remote) {
    const authority = new Authority();
    const server = await serve(context, (...both) => authority.#take(...both));
    authority.issuer = server.origin;
    remote.gate = (request) => authority.#check(remote, request);
    return authority;
  }

  redeemed(grant) {
    return this.forms.filter((form) => form.grant_type === grant);
  }

  #check(remote, { url, headers, message, response }) {
    if (url === '/resource')
      return json(response, { resource: remote.url, authorization_servers: [this.listed ?? this.issuer] });
    const scopes = this.valid.get(headers.authorization?.replace('Bearer ', ''));
    const challenge = (status, more) =>
      json(response, {}, status, {
        'www-authenticate': `Basic realm="a, b", Bearer resource_metadata="${remote.server.origin}/resource", ${more}`,
      });
    if (!scopes) return challenge(401, 'scope="read"');
    if (message.params?.name === 'write' && !scopes.includes('write'))
      return challenge(403, 'error="insufficient_scope", scope="write"');
  }

  #issue(response, scope) {
    const scopes = scope.split(' ').filter((each) => !this.withheld.includes(each));
    const tokens = { access_token: randomUUID(), refresh_token: randomUUID() };
    this.issued.push(...Object.values(tokens));
    this.valid.set(tokens.access_token, scopes);
    this.refreshable.set(tokens.refresh_token, scope);
    json(response, { ...tokens, token_type: 'bearer', expires_in: this.lifetime ?? 3600, ...this.tokenFields }, this.tokenStatus);
  }

  #scopeOf(form) {
    if (form.grant_type === 'client_credentials') return form.scope;
    const scope = this.refreshable.get(form.refresh_token);
    if (this.refreshable.delete(form.refresh_token)) return scope;
    const asked = this.#codes.get(form.code);
    const proof = createHash('sha256').update(form.code_verifier ?? '').digest('base64url');
    return asked?.code_challenge === proof && asked.redirect_uri === form.redirect_uri && asked.scope;
  }

  async #take(request, response) {
    const { pathname, searchParams } = new URL(request.url, this.issuer);
    const body = await readText(request);
    if (pathname === '/register') {
      json(response, { client_id: 'registered', token_endpoint_auth_method: 'none' }, 201);
    } else if (pathname === '/authorize') {
      const asked = Object.fromEntries(searchParams);
      const back = new URLSearchParams({ code: randomUUID(), state: asked.state, iss: this.iss ?? this.issuer });
      this.#codes.set(back.get('code'), asked);
      response.writeHead(302, { location: `${asked.redirect_uri}?${back}` }).end();
    } else if (pathname === '/token' && this.refusals.length) {
      const [status, answer] = this.refusals.shift();
      json(response, answer, status);
    } else if (pathname === '/token') {
      const form = { ...Object.fromEntries(new URLSearchParams(body)), headers: request.headers };
      const scope = this.#scopeOf(form);
      this.forms.push(form);
      if (scope) this.#issue(response, scope);
      else json(response, { error: 'invalid_grant' }, 400);
    } else if (this.documents && !this.documents[pathname]) {
      json(response, {}, 404);
    } else {
      json(response, {
        issuer: this.issuer,
        authorization_endpoint: `${this.issuer}/authorize`,
        token_endpoint: `${this.issuer}/token`,
        registration_endpoint: `${this.issuer}/register`,
        code_challenge_methods_supported: ['S256'],
        ...this.metadata,
        ...this.documents?.[pathname],
      });
    }
  }
}

// Runs `postern login`. `visit` gets the address to open, and the process. Gives {code, output}.
export async function login(site, name, visit = (url) => fetch(url)) {
  const child = site.spawn(['login', name]);
  let output = '';
  let visited;
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (bytes) => {
      const url = (output += bytes).match(/^(http\S+)\n/m)?.[1];
      if (url) visited ??= Promise.resolve(visit(url, child)).catch((error) => {
        output += error;
        child.kill();
      });
    });
  const [code] = await once(child, 'close');
  await visited;
  return { code, output };
}
