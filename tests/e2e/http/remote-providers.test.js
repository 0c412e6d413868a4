// Logins at providers that depart from the standard, and the mix-ups that look like them.
import fs from 'node:fs';
import path from 'node:path';
import { assert, assertOk, scenario } from '../harness/index.js';
import { Authority, Remote, login } from '../harness/remote.js';

const OAUTH = '/.well-known/oauth-authorization-server';
const OPENID = '/.well-known/openid-configuration';

async function provider(site, context, name = 'r') {
  const remote = await Remote.add(site, context, name);
  const authority = await Authority.guard(context, remote);
  site.allowAllTools();
  return {
    authority,
    origin: authority.issuer,
    set: (oauth) => site.configure({ mcpServers: { [name]: { url: remote.url, oauth } } }),
    async logsIn(visit) {
      const { code, output } = await login(site, name, visit);
      assert.equal(code, 0, output);
    },
    async isRefused(reason, visit) {
      const before = authority.forms.length;
      const { code, output } = await login(site, name, visit);
      assert.equal(code, 1, output);
      assert.match(output, reason);
      assert.equal(authority.forms.length, before);
      return output;
    },
  };
}

scenario('an issuer with two names logs in, unless one could pose as the other', async (site, context) => {
  const { authority, origin, set, logsIn, isRefused } = await provider(site, context);
  const stranger = await provider(site, context, 'stranger');
  const arrange = (listed, named, ...places) => {
    const documents = Object.fromEntries(places.map((place) => [place, { issuer: named }]));
    Object.assign(authority, { listed: origin + listed, iss: named, documents });
  };
  for (const [listed, named, ...places] of [
    ['/', '', OAUTH],
    ['', '/', OPENID],
    ['/a/', '/a', `/a${OPENID}`],
    ['/tenant', '', `${OAUTH}/tenant`],
    ['', '/tenant', OAUTH],
    ['/tenant', '', `/tenant${OPENID}`, OAUTH],
    ['/name/v2.0', '/id/v2.0', `/name/v2.0${OPENID}`, `/id/v2.0${OPENID}`],
  ]) {
    arrange(listed, origin + named, ...places);
    await logsIn();
  }

  // The issuer that is named has its codes redeemed elsewhere.
  authority.documents[`/name/v2.0${OPENID}`].token_endpoint = `${stranger.origin}/token`;
  await isRefused(/names another issuer/);
  arrange('/tenant', origin, `${OAUTH}/tenant`, OAUTH);
  authority.documents[`${OAUTH}/tenant`].token_endpoint = `${stranger.origin}/token`;
  await isRefused(/names another issuer/);
  for (const [listed, named, place] of [
    ['/tenant', origin, `/tenant${OPENID}`],
    ['/a', `${origin}/ab`, `${OAUTH}/a`],
    ['/..%2Fupload', origin, `${OAUTH}/..%2Fupload`],
    ['', stranger.origin, OAUTH],
  ]) {
    arrange(listed, named, place);
    await isRefused(/names another issuer/);
  }
  arrange('/', origin, OAUTH);
  authority.iss = `${origin}/`;
  await isRefused(/does not name the issuer/);

  arrange('/common', `${origin}/{tenantid}`, `/common${OPENID}`);
  const [, key, address] = (await isRefused(/names another issuer/)).match(/set oauth\.(\w+) to (\S+)/);
  set({ [key]: address });
  await logsIn();
  // With that setting, the server cannot send the login to another issuer.
  authority.listed = stranger.origin;
  await logsIn();
  authority.iss = stranger.origin;
  await isRefused(/does not name the issuer/);
  assert.deepEqual(stranger.authority.forms, []);
});

scenario('a client stays with its issuer in either spelling, and goes to no impostor', async (site, context) => {
  const { authority, origin, set, logsIn, isRefused } = await provider(site, context);
  set({ grant: 'client_credentials', clientId: 'ci', clientSecret: 'dummy-secret', issuer: `${origin}/` });
  await logsIn();
  const impostor = await provider(site, context, 'impostor');
  impostor.authority.metadata = { issuer: origin };
  authority.listed = impostor.origin;
  await isRefused(/names another issuer/);
  assert.deepEqual(impostor.authority.forms, []);
});

scenario('unlisted PKCE and a refused resource need the setting that the error names', async (site, context) => {
  const { authority, set, logsIn, isRefused } = await provider(site, context);
  const other = await provider(site, context, 'other');
  authority.metadata = other.authority.metadata = { code_challenge_methods_supported: undefined };
  await isRefused(/set oauth\.assumePkce to true/);
  set({ assumePkce: true });
  await logsIn();
  await other.isRefused(/PKCE/);

  const withoutResource = (url) => {
    const asked = new URL(url).searchParams;
    return fetch(asked.has('resource') ? `${asked.get('redirect_uri')}?error=invalid_target&state=${asked.get('state')}` : url);
  };
  await isRefused(/set oauth\.omitResource to true/, withoutResource);
  authority.refusals = [[400, { error: 'invalid_target' }]];
  await isRefused(/set oauth\.omitResource to true/);
  set({ assumePkce: true, omitResource: true });
  await logsIn(withoutResource);
  assert.equal(authority.forms.at(-1).resource, undefined);
});

scenario("a token answer in a provider's own words works, and is refreshed", async (site, context) => {
  const { authority, origin, logsIn } = await provider(site, context);
  authority.tokenFields = { token_type: 'DPoP' };
  assert.match((await login(site, 'r')).output, /holds no bearer token/);
  Object.assign(authority, { listed: `${origin}/`, tokenStatus: 201, tokenFields: { token_type: 'user', expires_in: '3600' } });
  await logsIn();
  const [file] = site.stateFilesWith(authority.issued.at(-1));
  const saved = JSON.parse(fs.readFileSync(path.join(site.state, file), 'utf8'));
  assert.deepEqual([saved.version, saved.issuer, saved.stale_at > 0], [1, origin, true]);
  const agent = await site.agent();
  assertOk(await agent.call('r__read'));
  authority.valid.clear();
  assertOk(await agent.call('r__read'));
  assert.equal(authority.redeemed('refresh_token').length, 1);
});
