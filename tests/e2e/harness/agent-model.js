// A scripted model for real agents. It speaks the Messages, Responses and Gemini APIs, and makes
// one tool call in each turn.
import http from 'node:http';

const DONE = 'The task is done.';
const USAGE = { input_tokens: 1, output_tokens: 1, total_tokens: 2 };

const flatten = (content) =>
  Array.isArray(content) ? content.map((part) => part.text ?? '').join('\n') : String(content);

// For each API: the tools and the tool results in a request, and the events of a reply.
const APIS = {
  messages: {
    path: /\/v1\/messages(\?|$)/,
    tools: (body) => (body.tools ?? []).map((tool) => tool.name),
    results: (body) =>
      body.messages
        .flatMap((message) => message.content)
        .filter((part) => part.type === 'tool_result')
        .map((part) => flatten(part.content)),
    reply(step, id) {
      const [block, delta] = step
        ? [
            { type: 'tool_use', id: `toolu_${id}`, name: step.name, input: {} },
            { type: 'input_json_delta', partial_json: JSON.stringify(step.input) },
          ]
        : [
            { type: 'text', text: '' },
            { type: 'text_delta', text: DONE },
          ];
      const message = { id: `msg_${id}`, type: 'message', role: 'assistant', model: 'scripted' };
      return [
        { type: 'message_start', message: { ...message, content: [], usage: USAGE } },
        { type: 'content_block_start', index: 0, content_block: block },
        { type: 'content_block_delta', index: 0, delta },
        { type: 'content_block_stop', index: 0 },
        {
          type: 'message_delta',
          delta: { stop_reason: step ? 'tool_use' : 'end_turn' },
          usage: USAGE,
        },
        { type: 'message_stop' },
      ];
    },
  },
  responses: {
    path: /\/responses$/,
    tools: (body) => (body.tools ?? []).map((tool) => tool.name ?? tool.type),
    results: (body) =>
      body.input.filter((item) => /_call_output$/.test(item.type)).map((i) => flatten(i.output)),
    reply(step, id) {
      const call = { call_id: `call_${id}`, name: step?.name, namespace: step?.namespace };
      const item = !step
        ? { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: DONE }] }
        : typeof step.input === 'string'
          ? { type: 'custom_tool_call', ...call, input: step.input }
          : { type: 'function_call', ...call, arguments: JSON.stringify(step.input) };
      return [
        { type: 'response.created', response: { id: `resp_${id}` } },
        { type: 'response.output_item.done', item },
        { type: 'response.completed', response: { id: `resp_${id}`, usage: USAGE } },
      ];
    },
  },
  gemini: {
    path: /:streamGenerateContent/,
    tools: (body) =>
      (body.tools ?? []).flatMap((tool) => tool.functionDeclarations ?? []).map((f) => f.name),
    results: (body) =>
      body.contents
        .flatMap((content) => content.parts)
        .flatMap((part) => part.functionResponse?.response ?? [])
        .map((response) => response.output ?? response.error),
    reply(step) {
      const part = step ? { functionCall: { name: step.name, args: step.input } } : { text: DONE };
      return [{ candidates: [{ content: { role: 'model', parts: [part] }, finishReason: 'STOP' }] }];
    },
  },
};

export class AgentModel {
  // {url, headers, body} of each request, the names of the tools on offer, and each step's result.
  requests = [];
  tools = [];
  results = [];
  #steps = [];
  server = http.createServer((request, response) => this.#serve(request, response));

  // A step is {name, input}, or a function that gets the results so far and gives one.
  script(...steps) {
    this.#steps = steps;
    this.results = [];
  }

  async #serve(request, response) {
    // Codex tries a WebSocket first, and keeps trying on any other answer.
    if (request.headers.upgrade) return void response.writeHead(426).end();
    const body = JSON.parse(Buffer.concat(await request.toArray()).toString() || '{}');
    const api = Object.values(APIS).find((each) => each.path.test(request.url));
    this.requests.push({ url: request.url, headers: request.headers, body });
    if (!api) return void response.writeHead(404).end('{}');
    let step;
    // An agent's side questions, such as for a title, offer no tools.
    if (api.tools(body).length) {
      this.tools = api.tools(body);
      this.results = api.results(body);
      step = this.#steps[this.results.length];
      if (typeof step === 'function') step = await step(this.results);
    }
    response.writeHead(200, { 'content-type': 'text/event-stream', connection: 'close' });
    for (const event of api.reply(step, this.requests.length))
      response.write(`${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`);
    response.end();
  }
}
