// `postern console`, and a client for it that can send any header.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import readline from 'node:readline';
import { text } from 'node:stream/consumers';
import { until } from './wait.js';

// Changes text in the stored records, as someone who can write the file could.
export function tamper(site, from, to) {
  const script = `import sqlite3, sys
log = sqlite3.connect(sys.argv[1], isolation_level=None)
log.execute("DROP TRIGGER records_no_update")
log.execute("UPDATE records SET line = replace(line, ?, ?)", sys.argv[2:])`;
  execFileSync('python3', ['-c', script, `${site.state}/store/audit.db`, from, to]);
}

export class Console {
  // What a signed-in page sends.
  headers = {};

  // Runs `body` with a console, which must then end cleanly.
  static async with(site, args, body) {
    const child = site.spawn(['console', ...args]);
    const ended = once(child, 'close');
    try {
      let link;
      readline.createInterface({ input: child.stdout }).once('line', (line) => (link = line));
      await until('the console prints its link', () => link || child.exitCode !== null);
      assert.ok(link, site.log());
      await body(Object.assign(new Console(), { child, link, url: new URL(link) }));
    } finally {
      child.kill();
    }
    assert.deepEqual(await ended, [0, null]);
  }

  // A header that is undefined is left out.
  async open(path, method = 'GET', changes = {}) {
    const given = Object.entries({ ...this.headers, ...changes }).filter(([, value]) => value);
    const { hostname, port } = this.url;
    const headers = Object.fromEntries(given);
    const request = http.request({ hostname, port, path, method, headers, agent: false });
    return (await once(request.end(), 'response'))[0];
  }

  async send(...request) {
    const reply = await this.open(...request);
    return { status: reply.statusCode, headers: reply.headers, body: await text(reply) };
  }

  async json(...request) {
    const { status, body } = await this.send(...request);
    assert.equal(status, 200, body);
    return JSON.parse(body);
  }

  async signIn() {
    const reply = await this.send(`/${this.url.search}`);
    this.headers = {
      cookie: reply.headers['set-cookie'][0].split(';')[0],
      origin: this.url.origin,
      'postern-key': reply.body.match(/"postern-key" content="(\w+)"/)[1],
    };
    return reply;
  }

  // What an open page has. `next(kind)` takes the oldest piece of news of that kind.
  async page() {
    const reply = await this.open('/api/events');
    const news = [];
    readline
      .createInterface({ input: reply })
      .on('line', (line) => news.push(JSON.parse(line)))
      .on('error', () => {}); // the console may end first
    const next = async (kind) => {
      const found = await until(`news: ${kind}`, () => news.find((each) => each.kind === kind));
      return news.splice(news.indexOf(found), 1)[0];
    };
    const { text: page } = await next('hello');
    const decide = (id, choice) =>
      this.json(`/api/decide?${new URLSearchParams({ page, id, choice })}`, 'POST');
    return { next, decide, close: () => reply.destroy() };
  }
}
