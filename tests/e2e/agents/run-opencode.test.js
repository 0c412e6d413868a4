// The real opencode under `postern run`, whose plugin sends its file tools through the hook.
import { assert, scenario } from '../harness/index.js';
import { agentMissing, API_KEY, PROMPT, realAgent } from '../harness/real-agent.js';

scenario(
  "opencode's file tools are judged and recorded, and its own shell stays off",
  async (site, context) => {
    const agent = await realAgent(site, context, 'opencode');
    site.fixture('fx');
    site.configure({ permissions: { protect: ['keys.txt'] } });
    site.addRules({ effect: 'allow', command: ['sh'] }, { effect: 'deny', server: 'postern', tool: 'edit' });
    site.write('keys.txt', 'planted-in-keys\n');
    site.write('where.sh', 'echo "${POSTERN_RUN_SOCKET:+not }judged" > where');
    const everything = { permission: { '*': 'allow' }, agent: { build: { permission: { bash: 'allow' } } } };
    site.write('opencode.json', JSON.stringify(everything));
    site.write('.opencode/plugins/postern.js', 'export const Postern = async () => ({});');

    const told = await agent.underRun(
      agent.mcp('fx__read', { n: 1 }),
      agent.write('notes.txt', 'written'),
      agent.read('notes.txt'),
      agent.read('keys.txt'),
      { name: 'edit', input: { filePath: 'notes.txt', oldString: 'written', newString: 'edited' } },
      { name: 'grep', input: { pattern: 'planted|written' } },
      agent.shell('sh where.sh'),
      agent.mcp('run_command', { command: 'sh where.sh' }),
    );

    assert.match(told[2], /written/);
    for (const refused of [told[3], told[4]]) assert.match(refused, /Postern: /);
    assert.match(told[5], /notes\.txt/);
    assert.match(told[6], /Use postern_run_command/);
    assert.deepEqual([site.read('notes.txt'), site.read('where')], ['written', 'judged\n']);
    const asked = agent.model.requests.filter(({ body }) => body.tools);
    for (const { headers } of asked) assert.equal(headers['x-api-key'], API_KEY);
    assert.doesNotMatch(JSON.stringify(asked.map(({ body }) => body)), /planted-/);
    const calls = (await site.audit('call')).filter((each) => each.server);
    assert.deepEqual(
      calls.map((each) => `${each.tool_name}: ${each.result.status}`),
      ['read: ok', 'write: ok', 'read: ok', 'read: denied', 'edit: denied', 'grep: ok', 'run_command: ok'],
    );
    for (const { intent } of calls) assert.ok(intent.includes(PROMPT), intent);
  },
  { skip: agentMissing('opencode') },
);
