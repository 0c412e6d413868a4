// `postern hook` inside real agents. Codex is tried only where it was installed by hand.
import { assert, scenario } from './harness/index.js';
import { agentMissing, realAgent } from './harness/real-agent.js';

for (const name of ['claude', 'gemini', 'codex'])
  scenario(
    `${name} sends its shell and file tools through the hook`,
    async (site, context) => {
      site.addRules({ effect: 'allow', command: ['sh'] });
      site.configure({ permissions: { protect: ['keys.txt'] } });
      const secret = site.write('keys.txt', 'KEY=planted-secret');
      site.write('sub/task.sh', 'cat ../keys.txt; echo "in $PWD" | tee made; exit 3');
      const agent = await realAgent(site, context, name);
      agent.installHook();
      const folder = { codex: { workdir: `${site.workspace}/sub` }, gemini: { dir_path: 'sub' } };
      const told = await agent.perform(
        agent.write('notes.txt', 'written'),
        agent.read(secret),
        agent.shell('touch unapproved'),
        agent.shell(name === 'claude' ? 'cd sub' : 'true'),
        agent.shell('sh task.sh', folder[name]),
      );

      assert.match(site.read('notes.txt'), /^written/);
      assert.match(told[1], /permissions.protect/);
      assert.match(told[2], /postern approve/);
      assert.ok(!site.exists('unapproved'));
      assert.match(told[4], /code:? 3/i);
      assert.ok(told[4].includes(`in ${site.workspace}/sub`), told[4]);
      assert.ok(site.exists('sub/made'));
      assert.doesNotMatch(JSON.stringify(agent.model.requests), /planted-secret/);
      const records = await site.audit('call');
      assert.deepEqual(
        records.map((each) => each.result.status),
        ['ok', 'denied', 'needs_approval', 'ok', 'tool_error'],
      );
      assert.equal(new Set(records.map((each) => each.session_id)).size, 1);
    },
    { skip: agentMissing(name) },
  );
