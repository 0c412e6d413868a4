// The official servers, over each of HTTP's three transports.
import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { McpServer, createMcpHandler } from '@modelcontextprotocol/server';
import { createServer } from '@modelcontextprotocol/server-everything/dist/server/index.js';
import { z } from 'zod';
import { LEGACY, MODERN, assert, assertOk, scenario, text } from '../harness/index.js';
import { serve } from '../harness/remote.js';

function everything(context) {
  const sessions = new Map();
  const connect = (transport) => {
    const { server, cleanup } = createServer();
    context.after(() => server.close().then(() => cleanup(transport.sessionId)));
    return server.connect(transport);
  };
  return serve(context, async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'http://localhost');
    if (pathname === '/sse' && request.method === 'GET') {
      const transport = new SSEServerTransport('/messages', response);
      sessions.set(transport.sessionId, transport);
      return connect(transport);
    }
    if (pathname === '/messages')
      return sessions.get(searchParams.get('sessionId')).handlePostMessage(request, response);
    if (pathname !== '/mcp') return response.writeHead(404).end();
    let transport = sessions.get(request.headers['mcp-session-id']);
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => sessions.set(id, transport),
      });
      await connect(transport);
    }
    return transport.handleRequest(request, response);
  });
}

function newest(context, versions) {
  const handler = createMcpHandler(() => {
    const server = new McpServer({ name: 'sdk-server', version: '1.0.0' });
    const inputSchema = z.object({ message: z.string().meta({ 'x-mcp-header': 'Message' }) });
    server.registerTool('echo', { inputSchema }, ({ message }) => ({
      content: [{ type: 'text', text: `Echo: ${message}` }],
    }));
    return server;
  });
  context.after(() => handler.close());
  return serve(context, async (request, response) => {
    const { method, headers } = request;
    const body = method === 'POST' ? request : undefined;
    versions.add(headers['mcp-protocol-version']);
    const answer = await handler.fetch(
      new Request(`http://${headers.host}${request.url}`, { method, headers, body, duplex: 'half' }),
    );
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    Readable.from(answer.body ?? []).pipe(response);
  });
}

scenario('tools, progress, questions and resources pass over HTTP', async (site, context) => {
  const versions = new Set();
  const { origin } = await everything(context);
  const mcpServers = {
    http: { type: 'http', url: `${origin}/mcp` },
    sse: { type: 'sse', url: `${origin}/sse` },
    guessed: { url: `${origin}/sse` },
    newest: { url: `${(await newest(context, versions)).origin}/mcp` },
  };
  site.configure({ mcpServers, timeouts: { connect: 30 } });
  site.allowAllTools();

  for (const version of [LEGACY, MODERN]) {
    const agent = await site.agent({ version });
    for (const name of Object.keys(mcpServers))
      assert.equal(text(await agent.call(`${name}__echo`, { message: 'é ' })), 'Echo: é ');
    for (const progressToken of ['http', 'sse']) {
      const args = { duration: 0.1, steps: 2 };
      const name = `${progressToken}__trigger-long-running-operation`;
      assertOk(await agent.call(name, args, { progressToken }));
      assert.ok(agent.notifications('progress').some((each) => each.progressToken === progressToken));
    }
    const [{ uri }] = (await agent.result('resources/list')).resources;
    assert.ok((await agent.result('resources/read', { uri })).contents.length);
  }
  assert.ok(versions.has(MODERN) && versions.has(LEGACY)); // each agent's own

  // Two runs ask at once, and each question goes to the run whose call it came on.
  const answers = ['Ada', 'Grace'].map(async (name) => {
    const handlers = { 'elicitation/create': () => ({ action: 'accept', content: { name } }) };
    const agent = await site.agent({ capabilities: { elicitation: {} }, handlers });
    assert.match(text(await agent.call('http__trigger-elicitation-request')), RegExp(name));
  });
  await Promise.all(answers);
});
