// A credentials route adds a key that the sandbox never sees.
import { decisions, networked, outerProxy, selfSigned, web } from '../harness/egress.js';
import { assert, until } from '../harness/index.js';
import { events, serve } from '../harness/remote.js';

const KEY = 'real-key-5f1c09e7b2';

function route(site, settings, network = undefined) {
  site.env.KEY = KEY;
  const credentials = [{ key: '${KEY}', urlEnv: 'BASE', keyEnv: 'KEY', ...settings }];
  site.configure({ commands: { sandbox: { network, credentials } } });
}

for (const network of [false, true, ['localhost']]) {
  networked(`the key is added outside, with "network": ${network}`, async (site, context, run) => {
    const api = await web(context, `it quotes ${KEY}`);
    route(site, { url: `${api.origin}/v1/` }, network);
    const output = await run(`
      curl -sS -H "authorization: Bearer $KEY" -H 'Host: other.test' -d body "$BASE/chat?a=1"
      curl -sS --proxytunnel -H 'Transfer-Encoding: chunked' -d chunks $BASE
      cat /proc/*/environ /proc/*/cmdline 2>/dev/null`);
    assert.match(output, /^(it quotes \*+\n){2}/);
    const host = `127.0.0.1:${api.port}`;
    assert.deepEqual(
      api.requests.map(({ url, body, headers }) => [url, body, headers.host, headers.authorization]),
      [
        ['/v1/chat?a=1', 'body', host, `Bearer ${KEY}`],
        ['/v1', 'chunks', host, `Bearer ${KEY}`],
      ],
    );
    assert.deepEqual(await decisions(site), Array(2).fill(`allow credentials ${host}`));
    assert.ok(!output.includes(KEY) && !site.log().includes(KEY));
    assert.deepEqual(site.stateFilesWith(KEY), []);
  });
}

networked('the key goes to its own base URL alone', async (site, context, run) => {
  const other = await web(context, 'other');
  const seen = [];
  const api = await serve(context, (request, response) => {
    seen.push([request.url, request.headers['x-api-key']]);
    response.writeHead(307, { location: other.origin }).end();
  });
  route(site, { url: `${api.origin}/v1`, header: 'x-api-key' }, [`127.0.0.1:${other.port}`]);
  const output = await run(`
    status() { curl -s -o /dev/null -w '%{http_code} ' --path-as-is "$@"; }
    status -L $BASE/moved; status \${BASE}0; status $BASE/../admin; status -X TRACE $BASE
    status --request-target ${other.origin}/v1 $BASE`);
  assert.match(output, /^200 403 403 403 400 /);
  assert.deepEqual(seen, [['/v1/moved', KEY]]);
  assert.deepEqual(
    other.requests.map(({ headers }) => headers['x-api-key']),
    [undefined],
  );
});

networked("a guardrail's hosts bind a route", async (site, context, run) => {
  const [listed, other] = [await web(context, 'listed'), await web(context, 'other')];
  site.guardrails({ sandbox: { network: [`127.0.0.1:${listed.port}`] } });
  site.env.KEY = KEY;
  const credentials = [listed, other].map(({ origin }, i) => ({ url: origin, key: '${KEY}', urlEnv: `BASE${i}` }));
  site.configure({ commands: { sandbox: { credentials } } });
  assert.match(await run('curl -sS $BASE0; curl -sS $BASE1'), /^listed[^]*guardrail sandbox\.network/);
  assert.equal(other.accepted, 0);
});

networked("on the machine's network, a route's port alone is of no use", async (site, context, run) => {
  const api = await web(context, 'api');
  route(site, { url: api.origin }, true);
  assert.match(await run('curl -s ${BASE%/*}/models'), /Postern refused/);
  assert.equal(api.accepted, 0);
});

networked('events arrive one by one over TLS, and hanging up reaches the server', async (site, context, run) => {
  const ca = selfSigned(site, 'api.test');
  let stream, closed;
  const api = await serve(
    context,
    (request, response) => {
      stream = events(response).on('close', () => (closed = true));
      stream.write(`data: ${request.headers.authorization.length}\n\n`);
    },
    ca,
  );
  await outerProxy(site, context, api.address().port);
  route(site, { url: 'https://api.test' });
  assert.match(await run('curl -s $BASE'), /could not reach api.test:443.*certificate/);

  site.env.NODE_EXTRA_CA_CERTS = ca.file;
  const running = run(`curl -sN $BASE > events & until [ -e hang-up ]; do sleep 0.05; done
    kill $!; until [ -e leave ]; do sleep 0.05; done`);
  const got = (words) => until(words, () => site.exists('events') && site.read('events').endsWith(words));
  await got(`data: ${`Bearer ${KEY}`.length}\n\n`);
  stream.write('data: second\n\n');
  await got('data: second\n\n');
  site.write('hang-up', '');
  await until('the server sees it', () => closed);
  site.write('leave', '');
  await running;
});

networked('a key that is not set turns commands off, and says why', async (site, context, run) => {
  route(site, { url: 'https://api.test', key: '${UNSET}' });
  assert.match(await run('true'), /sandbox.credentials\[0\].*UNSET/);
});
