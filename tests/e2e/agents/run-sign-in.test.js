// Providers and logins that need more than a profile gives: `postern run` says what to do.
import { assert, scenario } from '../harness/index.js';

scenario('a cloud provider that would be lost stops the run, until the config has it', async (site) => {
  const run = (profile, env) => site.run(['run', '--profile', profile, '--', 'env'], { env });
  for (const [profile, variable] of [['claude', 'CLAUDE_CODE_USE_BEDROCK'], ['gemini', 'GOOGLE_GENAI_USE_VERTEXAI']]) {
    const { code, stderr } = await run(profile, { [variable]: 'true' });
    assert.equal(code, 1);
    assert.match(stderr, new RegExp(`${variable}.*agents.${profile}.sandbox.credentials`));
  }
  assert.equal((await run('claude', { CLAUDE_CODE_USE_BEDROCK: '0' })).code, 0);
  site.write('../home/.claude/settings.json', '{"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}');
  assert.match((await run('claude')).stderr, /you set CLAUDE_CODE_USE_BEDROCK/);

  const [keyEnv, urlEnv] = ['AWS_BEARER_TOKEN_BEDROCK', 'ANTHROPIC_BEDROCK_BASE_URL'];
  const route = { url: 'https://bedrock.example', key: `\${${keyEnv}}`, keyEnv, urlEnv };
  site.configure({ agents: { claude: { env: { CLAUDE_CODE_USE_BEDROCK: '1' }, sandbox: { credentials: [route] } } } });
  const { stdout, stderr } = await run('claude', { [keyEnv]: 'planted-key' });
  assert.match(stdout, /^ANTHROPIC_BEDROCK_BASE_URL=http:\/\/127/m, stderr);
  assert.doesNotMatch(stdout, /planted-key/);
});

scenario('`codex login` names the way that needs no callback', async (site) => {
  const codex = site.write('codex', '#!/bin/sh\necho started\n', 0o755);
  const refused = await site.run(['run', '--', codex, '-c', 'a=1', 'login']);
  assert.deepEqual([refused.code, refused.stdout], [1, '']);
  assert.match(refused.stderr, /codex login --device-auth/);
  for (const words of [['login', '--device-auth'], ['exec', 'login']])
    assert.equal(await site.ok(['run', '--', codex, ...words]), 'started\n');
});
