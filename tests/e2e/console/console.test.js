// The console's process, its gate and what it answers. console-page.test.js has the browser.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Console, tamper } from '../harness/console.js';
import {
  assert,
  assertAsked,
  assertDenied,
  assertOk,
  descendants,
  procStatus,
  scenario,
} from '../harness/index.js';

const USER = os.userInfo().username;

scenario('the link works once, and only the page itself gets records', async (site) => {
  await Console.with(site, [], async (web) => {
    const status = async (...request) => (await web.send(...request)).status;
    assert.match(web.link, /^http:\/\/127\.0\.0\.1:\d+\/\?token=[0-9a-f]{64}$/);
    const link = `/${web.url.search}`;
    const reads = ['records', 'call?seq=1', 'summary', 'story', 'events'].map((name) => `/api/${name}`);
    const posts = ['decide', 'verify', 'export'].map((name) => `/api/${name}`);
    for (const target of ['/', '/?token=', link.slice(0, -1), '/main.js', '/download', ...reads])
      assert.equal(
        await status(target, 'GET', { cookie: `postern-${web.url.port}=` }),
        401,
        target,
      );

    // None of these spends the token.
    assert.equal(await status(link, 'GET', { host: `evil.example:${web.url.port}` }), 403);
    assert.equal(await status(link, 'GET', { 'sec-purpose': 'prefetch' }), 503);
    const { headers } = await web.signIn();
    assert.match(headers['set-cookie'][0], /; HttpOnly; SameSite=Strict$/);
    assert.match(headers['content-security-policy'], /^default-src 'none'; script-src 'self';/);
    assert.doesNotMatch(headers['content-security-policy'], /unsafe|\*|http/);
    assert.equal(await status(link, 'GET', { cookie: undefined }), 401);

    // A server on another port is sent the cookie, and it gets nothing by it.
    assert.ok(!(await web.send(link)).body.includes(web.headers['postern-key']));
    const strangers = [
      [401, { 'postern-key': undefined }],
      [401, { cookie: undefined }],
      [403, { origin: `http://127.0.0.1:${Number(web.url.port) + 1}` }],
      [403, { origin: 'null' }],
      [403, { host: 'evil.example', origin: 'http://evil.example' }],
      [403, { 'sec-fetch-site': 'same-site' }],
    ];
    for (const [code, changes] of strangers) {
      for (const target of reads) assert.equal(await status(target, 'GET', changes), code, target);
      for (const target of posts) assert.equal(await status(target, 'POST', changes), code, target);
    }
    assert.equal(await status('/api/verify', 'POST', { origin: undefined }), 403);
    for (const target of [...posts, '/../store/signing.key', '/index.html'])
      assert.equal(await status(target), 404, target);
    for (const query of ['status=nope', 'nope=1', 'since=%00', 'x', 'sort=duration&contains=a'])
      assert.equal(await status(`/api/records?${query}`), 400, query);
    for (const query of ['state-dir=/', 'format=nope'])
      assert.equal(await status(`/api/export?${query}`, 'POST'), 400, query);
    assert.equal(await status('/download?ticket='), 403);
    assert.ok((await web.json('/api/records')).records.length > 0);

    const [pid] = descendants(web.child.pid);
    const { Name, CapEff, NoNewPrivs, Seccomp, Uid } = procStatus(pid);
    assert.deepEqual([Name, Number(CapEff), NoNewPrivs, Seccomp], ['postern-console', 0, '1', '2']);
    assert.notEqual(parseInt(Uid), 0);

    const taken = await site.run(['console', '--port', web.url.port]);
    assert.deepEqual([taken.code, taken.stdout], [1, '']);
    assert.match(taken.stderr, /cannot listen on 127\.0\.0\.1:\d+: Address already in use/);
  });
  assert.equal((await site.run(['console', '--port', '65536'])).code, 2);
});

scenario(
  'an open page is a watcher, and decides by the rules of `postern approve`',
  async (site) => {
    const server = site.fixture('fx', {}, { deletes: ['put'] });
    const agent = await site.agent();
    await Console.with(site, [], async (web) => {
      await web.signIn();
      const early = assertAsked(await agent.call('fx__write', { path: 'early' }));
      const page = await web.page();
      assert.equal((await page.next('request')).request.id, early);
      await page.next('watching');
      const ask = async (name, args) => ({
        result: agent.call(name, args),
        ...(await page.next('request')).request,
      });

      const deletion = await ask('fx__put', { path: 'old' });
      assert.deepEqual([deletion.deletion, deletion.rule], [true, '']);
      await page.decide(deletion.id, 'workspace');
      assert.match((await page.next('undecided')).text, /deletion can only be approved once/);
      await page.decide(deletion.id, 'deny');
      assertDenied(await deletion.result);
      await page.next('decided');

      const write = await ask('fx__write', { path: 'src/a.c' });
      await page.decide(write.id, 'workspace');
      assertOk(await write.result);
      const [grant] = await site.grants();
      assert.equal((await page.next('decided')).text, grant.id);
      assert.deepEqual(grant.rule, JSON.parse(write.rule));
      const { approver, via } = (await site.audit('call')).at(-1).permission_check;
      assert.deepEqual([approver, via], [USER, 'console']);

      const left = await ask('fx__write', { path: 'docs/a.md' });
      page.close();
      assertAsked(await left.result);
      assert.equal(server.calls().length, 1);
    });
  },
);

scenario('slices add up to the export, with Postern running and stopped', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  for (let round = 0; round < 3; round++)
    await Promise.all(Array.from({ length: 100 }, (_, n) => agent.call('fx__read', { round, n })));
  assertAsked(await agent.call('fx__write', { path: 'a' }));
  const calls = await site.audit('call');

  async function compare(web) {
    const found = [];
    for (let before = 1e9; before;) {
      const slice = await web.json(`/api/records?event=call&sort=newest&limit=70&before=${before}`);
      found.push(...slice.records);
      before = slice.next;
    }
    assert.deepEqual(found.reverse(), calls);
    const { groups, durations } = await web.json('/api/summary?event=call&by=run');
    assert.deepEqual(
      groups.tool.map(({ name, calls, refused }) => [name, calls, refused]),
      [
        ['read', 300, 0],
        ['write', 1, 1],
      ],
    );
    assert.equal(groups.run.length, 1);
    assert.equal(
      durations.reduce((sum, [, , count]) => sum + count, 0),
      300,
    );

    const { ticket } = await web.json('/api/export?format=csv&event=call', 'POST');
    const download = () => web.send(`/download?ticket=${ticket}`);
    assert.equal(
      (await download()).body,
      await site.ok(['audit', 'export', '--format=csv', '--event=call']),
    );
    assert.equal((await download()).status, 403);
    assert.equal((await web.json('/api/verify', 'POST')).ok, true);
  }

  await Console.with(site, [], async (web) => {
    await web.signIn();
    const page = await web.page();
    await page.next('watching');
    await compare(web);
    await site.ok(['stop']);
    await page.next('apart');
    await compare(web);

    // It finds the next supervisor, and the records that it writes.
    await site.serve();
    await page.next('watching');
    await site.ok(['call', 'fx__read', '{"when": "later"}']);
    await site.ok(['stop']);
    assert.equal((await web.json('/api/records?event=call&contains=later')).records.length, 1);
    tamper(site, '"later"', '"other"');
  });

  const file = path.join(site.state, 'store/audit.db');
  const before = fs.readFileSync(file);
  await Console.with(site, ['--read-only'], async (web) => {
    await web.signIn();
    assert.match((await (await web.page()).next('apart')).text, /--read-only/);
    // The edit is only in the write-ahead log, so the record as it was signed can still be read.
    const [signed, ...others] = (await web.json('/api/records?event=call&contains=later')).records;
    const { ok, seq, problem } = await web.json('/api/verify', 'POST');
    assert.deepEqual([ok, seq, problem, others], [false, signed.seq, `record ${seq} was edited`, []]);
  });
  assert.ok(before.equals(fs.readFileSync(file)));
  assert.deepEqual(await site.pids('supervisor'), []);
});
