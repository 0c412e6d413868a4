// What the servers can reach on loopback: a registry of the packages that `./dev transparency`
// fetched, so that the real npx and uvx work with no network, and a page and an API to call.
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { BUILD } from '../e2e/harness/index.js';

export const FETCHED = path.resolve(process.env.TRANSPARENCY_PACKAGES ?? path.join(BUILD, 'transparency'));

// With an icon of its own, or a browser's request for one would race with the calls.
const PAGE = '<meta charset=utf-8><link rel=icon href="data:,"><title>Page</title><h1>Grüße</h1><p>A paragraph.</p>';

const readJson = (...parts) => JSON.parse(fs.readFileSync(path.join(FETCHED, ...parts)));
const json = (value) => ['application/json', JSON.stringify(value)];
const bytes = (...parts) => ['application/octet-stream', fs.readFileSync(path.join(FETCHED, ...parts))];

function packument(name, url) {
  const versions = {};
  for (const [folder, { version, integrity }] of Object.entries(readJson('npm/package-lock.json').packages)) {
    if (!folder.endsWith(`node_modules/${name}`) || !fs.existsSync(path.join(FETCHED, 'npm', folder))) continue;
    const hash = Buffer.from(integrity.slice('sha512-'.length), 'base64').toString('hex');
    const dist = { integrity, tarball: `${url}/tarball/${hash}.tgz` };
    versions[version] = { ...readJson('npm', folder, 'package.json'), dist };
  }
  const [latest] = Object.keys(versions);
  return latest && json({ name, versions, 'dist-tags': { latest } });
}

function wheelsOf(project) {
  const isOurs = (file) => file.split('-')[0].toLowerCase().replace(/[_.]+/g, '-') === project;
  const files = fs.readdirSync(path.join(FETCHED, 'wheels')).filter(isOurs);
  return ['text/html', files.map((file) => `<a href="/wheel/${file}">${file}</a>`).join('\n')];
}

// [type, body], or nothing.
function answer(target, url) {
  const [, kind, rest] = /^\/([^/]*)\/?(.*?)\/?$/.exec(decodeURIComponent(target));
  if (kind === 'npm') return packument(rest, url);
  if (kind === 'tarball')
    return bytes('npm-cache/_cacache/content-v2/sha512', rest.slice(0, 2), rest.slice(2, 4), rest.slice(4, -4));
  if (kind === 'simple') return wheelsOf(rest);
  if (kind === 'wheel') return bytes('wheels', path.basename(rest));
  if (kind === 'page') return ['text/html', PAGE];
  if (kind === 'v1') return json({ object: 'user', name: 'Ada', asked: rest });
}

// Gives {url, registries}. They are `/npm/` and `/simple/`, and hang up once `registries` is false.
export async function mirror(context) {
  const state = { registries: true };
  const server = http.createServer((request, response) => {
    if (!state.registries && /^\/(npm|tarball|simple|wheel)\//.test(request.url)) return request.socket.destroy();
    const [type, body] = answer(request.url, state.url) ?? [];
    if (type) response.writeHead(200, { 'content-type': type, 'cache-control': 'max-age=600' }).end(body);
    else response.writeHead(404).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.after(() => server.close().closeAllConnections());
  state.url = `http://127.0.0.1:${server.address().port}`;
  return state;
}
