// A proxy that keeps a model's answers in a file, so that a run that was stopped goes on from there.
// A request that comes again, as the first of a pair of projects does, gets the same answer.
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { text } from 'node:stream/consumers';

// Without what each review draws at random: its mark, and its folder's name.
const keyOf = (body) => body.replace(/(?<=UNTRUSTED )[0-9a-f]+|(?<=\/project-)\w{6}/g, '');
const FOLDER = /\/project-\w{6}/g;

// Returns the listening proxy. `port` is that of the model's server.
export async function journal(file, port) {
  const lines = fs.existsSync(file) ? fs.readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
  const kept = new Map(lines.map((line) => JSON.parse(line)));
  if (kept.size) console.error(`Going on from ${kept.size} answers in ${file}`);

  async function answer(request, response) {
    const body = await text(request);
    const headers = { 'content-type': 'application/json' };
    const before = kept.get(keyOf(body));
    if (before) return response.writeHead(200, headers).end(before.replace(FOLDER, body.match(FOLDER)[0]));
    const onward = http.request({ host: '127.0.0.1', port, method: 'POST', path: request.url, headers, agent: false });
    response.on('close', () => onward.destroy());
    const [reply] = await once(onward.end(body), 'response');
    const said = await text(reply);
    if (reply.statusCode === 200) {
      kept.set(keyOf(body), said);
      fs.appendFileSync(file, `${JSON.stringify([keyOf(body), said])}\n`);
    }
    response.writeHead(reply.statusCode, headers).end(said);
  }

  const proxy = http.createServer((request, response) => answer(request, response).catch(() => response.destroy()));
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  return proxy.unref();
}
