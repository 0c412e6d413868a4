// Logging in to a remote server, and keeping its token alive.
import fs from 'node:fs';
import path from 'node:path';
import { assert, assertOk, assertStatus, scenario, text } from '../harness/index.js';
import { Authority, Remote, json, login, reply } from '../harness/remote.js';

async function guarded(site, context, settings) {
  const remote = await Remote.add(site, context, 'r', settings);
  site.allowAllTools();
  return [remote, await Authority.guard(context, remote)];
}

async function assertLogin(...args) {
  const { code, output } = await login(...args);
  assert.equal(code, 0, output);
  return output;
}

const returnAddress = async (url) => (await fetch(url, { redirect: 'manual' })).headers.get('location');

scenario('a login, one refresh for many calls, and a step up', async (site, context) => {
  const [remote, authority] = await guarded(site, context);
  assert.match((await site.run(['tools'])).output, /HTTP 401.*postern login r/);
  const output = await assertLogin(site, 'r', async (url) => {
    const back = await returnAddress(url);
    assert.equal((await fetch(back.replace('state=', 'state=0'))).status, 400);
    assert.match(await (await fetch(back)).text(), /logged in/);
  });
  assert.equal(authority.forms[0].resource, remote.url);

  // Two workspaces have a connector each, and one refresh token between them.
  const agents = [await site.agent(), await site.agent({ cwd: site.folder('other') })];
  authority.valid.clear();
  const calls = agents.flatMap((agent) => [1, 2, 3, 4, 5, 6].map((n) => agent.call('r__read', { n })));
  (await Promise.all(calls)).forEach(assertOk);
  assert.equal(authority.redeemed('refresh_token').length, 1);

  const [agent] = agents;
  remote.script((response, id, { headers }) => json(response, reply(id, headers.authorization)));
  assert.equal(text(await agent.call('r__read')), 'Bearer [redacted]');
  assertStatus(await agent.call('r__write'), 'failed', true, /more scope: "write".*postern login r/);
  const pasted = await assertLogin(site, 'r', async (url, child) => {
    child.stdin.end(`nonsense\n  ${await returnAddress(url)}\r\n`);
  });
  assert.match(pasted, /scope read write[^]*does not belong/);
  assertOk(await agent.call('r__write'));

  authority.valid.clear();
  authority.refreshable.clear();
  for (const n of [1, 2])
    assertStatus(await agent.call('r__read', { n }), 'failed', true, /postern login r/);
  assert.equal(authority.redeemed('refresh_token').length, 2);

  // Only the issuer's own no ends a login, whatever its status.
  await assertLogin(site, 'r');
  authority.valid.clear();
  authority.refusals = [[400, {}], [403, { error: 'invalid_grant' }]];
  assertStatus(await agent.call('r__read'), 'failed', true, /HTTP 400/);
  assertStatus(await agent.call('r__read'), 'failed', true, /invalid_grant.*postern login r/);
  assertStatus(await agent.call('r__read'), 'failed', true, /HTTP 401.*postern login r/);

  authority.withheld = ['write'];
  authority.lifetime = 0.001;
  await assertLogin(site, 'r');
  authority.lifetime = undefined;
  assertStatus(await agent.call('r__write', { n: 1 }), 'failed', true, /asked for already/);

  await site.ok(['stop']);
  assertOk(await (await site.agent()).call('r__read'));
  const [file, ...others] = site.stateFilesWith(authority.issued.at(-1));
  assert.deepEqual([path.dirname(file), others], ['logins', []]);
  assert.equal(fs.statSync(path.join(site.state, file)).mode & 0o777, 0o600);
  const shown = output + pasted + site.log() + (await site.ok(['audit', 'export']));
  for (const token of authority.issued) assert.ok(!shown.includes(token));
});

scenario('client credentials need no person, and go to one issuer only', async (site, context) => {
  site.env.CI_SECRET = 'fig otter:1138';
  const oauth = { grant: 'client_credentials', clientId: 'ci', clientSecret: '${CI_SECRET}' };
  const [remote, authority] = await guarded(site, context, { modern: true, oauth });
  const agent = await site.agent();
  assertOk(await agent.call('r__write'));
  assert.deepEqual(authority.forms.map(({ scope }) => scope), ['read', 'read write']);
  assert.equal(authority.forms[0].headers.authorization, `Basic ${btoa('ci:fig%20otter%3A1138')}`);

  authority.valid.clear();
  authority.withheld = ['write'];
  assertStatus(await agent.call('r__write'), 'failed', true, /asked for already/);
  assert.equal(authority.forms.length, 3);

  // Neither a token that is dead on arrival nor a server that always wants more makes a loop.
  authority.valid.clear();
  authority.lifetime = 0.001;
  assertOk(await agent.call('r__read'));
  const { gate } = remote;
  remote.gate = (request) => {
    const wish = `Bearer error="insufficient_scope", scope="s${authority.forms.length}"`;
    return gate(request) || json(request.response, {}, 403, { 'www-authenticate': wish });
  };
  assertStatus(await agent.call('r__read'), 'failed', true, /refuses a new token too/);
  assert.ok(authority.forms.length <= 9);

  const another = await Authority.guard(context, remote);
  assertStatus(await agent.call('r__read'), 'failed', true, /set oauth.issuer/);
  assert.deepEqual([another.forms, site.stateFilesWith(site.env.CI_SECRET)], [[], []]);
});

scenario('a login that cannot be safe is refused, with the reason', async (site, context) => {
  const [remote, authority] = await guarded(site, context);
  site.fixture('local');
  const refused = async (name, reason, visit) => {
    const { code, output } = await login(site, name, visit);
    assert.equal(code, 1, output);
    assert.match(output, reason);
  };
  await refused('absent', /no server named "absent"/);
  await refused('local', /has no "url"/);
  await refused('r', /said no: access_denied/, async (url) =>
    fetch((await returnAddress(url)).replace('code=', 'error=access_denied&x=')),
  );
  await refused('r', /does not name the issuer/, async (url) => fetch(`${await returnAddress(url)}%2F`));
  authority.metadata = { code_challenge_methods_supported: ['plain'] };
  await refused('r', /PKCE/);
  authority.metadata = { authorization_endpoint: 'file:///dev/null' };
  await refused('r', /authorization_endpoint.*not a valid URL/);
  authority.metadata = {};
  authority.refusals = [[200, { error: 'bad_verification_code' }]];
  await refused('r', /bad_verification_code/);
  for (const key of ['redirectUri', 'clientMetadataUrl']) {
    site.configure({ mcpServers: { [key]: { url: remote.url, oauth: { [key]: 'http://app.example.test/a' } } } });
    await refused(key, new RegExp(`${key} must use https`), (url, child) => child.kill());
  }
  await refused('r', /stopped/, () => site.ok(['stop']));
  assert.deepEqual(authority.forms, []);
});
