// The real opencode, whose plugin sends its own tools through the hook.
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

scenario(
  "`import` installs opencode's plugin, which needs no `postern run`",
  async (site, context) => {
    const agent = await realAgent(site, context, 'opencode');
    site.configure({ permissions: { protect: ['keys.txt'] } });
    for (const file of ['keys.txt', 'sub/.env']) site.write(file, 'planted-secret\n');
    site.write('sub/where.sh', 'cat ../keys.txt; pwd; touch ran');
    const bash = { '*': 'deny', 'sh *': 'allow', 'touch *': 'allow' };
    site.write('../home/.config/opencode/opencode.json', JSON.stringify({ permission: { bash } }));
    assert.match(await site.ok(['import', 'opencode', '--yes']), /Wrote .*plugins\/postern\.js/);
    assert.doesNotMatch(await site.ok(['import', 'opencode', '--yes']), /Wrote|Changed/);
    assert.match((await site.run(['check'], { env: { OPENCODE_PURE: '1' } })).output, /OPENCODE_PURE/);
    await site.serve();

    const told = await agent.alone(
      [
        agent.write('notes.txt', 'written'),
        agent.read('keys.txt'),
        { name: 'grep', input: { pattern: 'planted|written' } },
        { name: 'grep', input: { pattern: 'planted|written', include: '*.txt' } },
        { name: 'bash', input: { command: 'sh where.sh', workdir: 'sub', description: 'A step' } },
        agent.shell('mkdir unlisted'),
        agent.shell('touch barred'),
      ],
      { OPENCODE_PERMISSION: '{"bash":{"touch barred":"deny"}}', npm_config_fetch_retries: '0' },
    );

    for (const refused of [told[1], told[3], told[5], told[6]]) assert.match(refused, /Postern: /);
    assert.match(told[2], /notes\.txt/);
    assert.ok(told[4].includes(`${site.workspace}/sub`), told[4]);
    assert.deepEqual(['sub/ran', 'unlisted', 'barred'].map((name) => site.exists(name)), [true, false, false]);
    assert.doesNotMatch(JSON.stringify(agent.model.requests.map(({ body }) => body)), /planted-secret/);
    assert.deepEqual(await site.statuses(), ['ok', 'denied', 'ok', 'ok', 'denied', 'ok', 'denied', 'denied']);
  },
  { skip: agentMissing('opencode') },
);
