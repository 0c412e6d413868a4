// The port that a browser returns to after a login.
import { once } from 'node:events';
import net from 'node:net';
import { assert, scenario } from '../harness/index.js';
import { Authority, Remote, login } from '../harness/remote.js';

// `closed` gives all that was answered.
async function connect(port, request = '') {
  const socket = net.connect(port, '127.0.0.1');
  let answer = '';
  socket.on('data', (data) => (answer += data)).on('error', () => {});
  const closed = new Promise((resolve) => socket.on('close', () => resolve(answer)));
  await once(socket, 'connect');
  socket.write(request);
  return { socket, closed };
}

scenario('a login outlasts idle, oversized and abandoned requests', async (site, context) => {
  await Authority.guard(context, await Remote.add(site, context, 'r'));
  const { code, output } = await login(site, 'r', async (url, child) => {
    child.stdin.end();
    const back = new URL((await fetch(url, { redirect: 'manual' })).headers.get('location'));
    const target = back.pathname + back.search;

    const idle = [];
    for (let n = 0; n < 9; n++) idle.push(await connect(back.port));
    assert.equal(await idle[0].closed, '');

    for (const request of [
      `POST ${target} HTTP/1.1\r\nContent-Length: 0\r\n\r\n`,
      `GET ${target} HTTP/1.1\r\nCookie: ${'a'.repeat(40_000)}\r\n\r\n`,
      `GET /${'a'.repeat(200_000)}`,
      'nonsense\r\n\r\n',
    ])
      assert.doesNotMatch(await (await connect(back.port, request)).closed, /200 OK|Postern/);

    const stray = 'GET /favicon.ico HTTP/1.1\r\n\r\n';
    for (let n = 0; n < 20; n++) (await connect(back.port, stray)).socket.resetAndDestroy();
    const together = await Promise.all([1, 2, 3].map(() => connect(back.port, stray)));
    for (const { closed } of together) assert.match(await closed, /400 [^]*not the login/);

    const page = await fetch(back, { headers: { cookie: 'a'.repeat(30_000) } });
    assert.equal(page.headers.get('cache-control'), 'no-store');
    assert.match(await page.text(), /logged in/);
  });
  assert.equal(code, 0, output);
});
