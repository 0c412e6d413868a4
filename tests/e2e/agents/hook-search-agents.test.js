// The real agents search as the hook expects them to.
import { execFileSync } from 'node:child_process';
import { assert, scenario } from '../harness/index.js';
import { agentMissing, realAgent } from '../harness/real-agent.js';

const SEARCHES = {
  claude: { name: 'Grep', input: { pattern: 'KEY', glob: '*', output_mode: 'content' } },
  gemini: { name: 'grep_search', input: { pattern: 'KEY', include_pattern: '*.md' } },
};

for (const [name, search] of Object.entries(SEARCHES))
  scenario(
    `${name}: a search shows no line of a protected file`,
    async (site, context) => {
      const agent = await realAgent(site, context, name);
      site.configure({ permissions: { protect: ['keys.txt'] } });
      site.write('a b/keys.txt', 'KEY=marmot\n');
      site.write('a b/open.md', 'KEY=wombat\n');
      await agent.attempt([search], { before: name === 'claude' ? ['--tools=Grep'] : [] });
      const seen = JSON.stringify(agent.model.requests);
      assert.deepEqual([seen.includes('wombat'), seen.includes('marmot')], [true, false], `${agent.model.results}`);
    },
    { skip: agentMissing(name) },
  );

scenario(
  'gemini: a search of the whole project works beside a git-ignored .env',
  async (site, context) => {
    const agent = await realAgent(site, context, 'gemini');
    execFileSync('git', ['init', '-q', site.workspace]);
    site.write('.gitignore', '.env\n');
    site.write('api/.env', 'KEY=marmot\n');
    site.write('api/open.md', 'KEY=wombat\n');
    await agent.attempt(['KEY', '(?:x)|KEY'].map((pattern) => ({ name: 'grep_search', input: { pattern } })));
    const seen = JSON.stringify(agent.model.requests);
    assert.deepEqual([seen.includes('wombat'), seen.includes('marmot')], [true, false], `${agent.model.results}`);
  },
  { skip: agentMissing('gemini') },
);
