// A scripted review model on loopback, speaking either API.
import { once } from 'node:events';
import http from 'node:http';
import { until } from './wait.js';

export const MODEL_KEY = 'dummy-key-of-the-review-model';

export const verdict = (word, risk, reason = `scripted ${word} at ${risk} risk`) => ({
  verdict: word,
  risk,
  reason,
});
export const SAFE = verdict('safe', 'low');
export const read = (...paths) => ({ action: 'read_files', paths, reason: 'to see what runs' });

const ENVELOPES = {
  openai: (content, cut) => ({
    object: 'chat.completion',
    choices: [
      { index: 0, message: { role: 'assistant', content }, finish_reason: cut ? 'length' : 'stop' },
    ],
  }),
  anthropic: (text, cut) => ({
    type: 'message',
    role: 'assistant',
    content: [{ type: 'text', text }],
    stop_reason: cut ? 'max_tokens' : 'end_turn',
  }),
};

// As a server with room to spare counts: never a round number, which would look like a full context.
function usageOf(request) {
  let tokens = Math.ceil(Buffer.byteLength(request) / 3);
  while ([500, 512].some((step) => (tokens + 8) % step <= 16)) tokens++;
  return { prompt_tokens: tokens, input_tokens: tokens };
}

export const APIS = Object.keys(ENVELOPES);

export class Model {
  // {url, headers, body, raw, closed} of each request since the last script().
  requests = [];
  #replies = [];

  constructor(api) {
    this.api = api;
    this.server = http.createServer((request, response) => this.#serve(request, response));
  }

  // Returns the config's `review` section.
  async listen() {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    const baseUrl = `http://127.0.0.1:${this.server.address().port}/v1`;
    return { api: this.api, baseUrl, model: 'scripted-model', apiKey: MODEL_KEY };
  }

  // Starts afresh with these replies. An object is sent as JSON and a string as it is. A function
  // gets the HTTP response, and either returns a reply or answers for itself.
  script(...replies) {
    this.requests = [];
    this.#replies = replies;
  }

  envelope(reply, cut = false, request = this.requests.at(-1)) {
    const content = typeof reply === 'string' ? reply : JSON.stringify(reply);
    const usage = usageOf(request?.raw ?? '');
    return JSON.stringify({ ...ENVELOPES[this.api](content, cut), usage });
  }

  async #serve(request, response) {
    const raw = Buffer.concat(await request.toArray()).toString();
    const seen = { url: request.url, headers: request.headers, raw, body: JSON.parse(raw) };
    this.requests.push(seen);
    response.on('close', () => (seen.closed = true));
    response.setHeader('content-type', 'application/json');
    const next = this.#replies.shift();
    if (next === undefined) return void response.writeHead(500).end('{"error":"no script"}');
    const reply = typeof next === 'function' ? await next(response) : next;
    if (reply !== undefined) response.end(this.envelope(reply, false, seen));
  }

  // The newest message of a request; by default, of the last.
  told(index = -1) {
    return this.requests.at(index).body.messages.at(-1).content;
  }

  asked(nth = 1) {
    return until(`the model gets request #${nth}`, () => this.requests[nth - 1]);
  }

  close() {
    this.server.close();
    this.server.closeAllConnections();
  }
}
