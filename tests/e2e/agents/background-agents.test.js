// A real agent's own background commands are jobs.
import { assert, processesWith, scenario, until } from '../harness/index.js';
import { agentMissing, realAgent } from '../harness/real-agent.js';

// The limit would end it at once, if it applied.
function plantServer(site) {
  site.fullMode();
  site.configure({ timeouts: { call: 1 } });
  return site.write('serve.sh', 'sleep 1.2; echo marmot-is-up; touch up; while :; do sleep 0.1; done');
}

async function assertListed(site, script) {
  await until('it has outlived the limit', () => site.exists('up'));
  const jobs = await site.json(['jobs']);
  assert.deepEqual(jobs.map((job) => [job.command, job.kind]), [[`sh ${script}`, 'background']]);
}

scenario(
  'claude: one keeps running, shows its output meanwhile, and ends when it is killed',
  async (site, context) => {
    const agent = await realAgent(site, context, 'claude');
    const script = plantServer(site);
    const task = ([first]) => /ID: (\w+)/.exec(first)[1];
    const [, output] = await agent.underRun(
      { name: 'Bash', input: { command: `sh ${script}`, run_in_background: true } },
      async (results) => {
        await assertListed(site, script);
        return agent.read(/written to: (\S+\.output)/.exec(results[0])[1]);
      },
      (results) => ({ name: 'TaskStop', input: { task_id: task(results) } }),
      async () => {
        await until('it has ended', async () => !processesWith(script).length && !(await site.json(['jobs'])).length);
        return agent.shell('true');
      },
    );
    assert.match(output, /marmot-is-up/);
  },
  { skip: agentMissing('claude') },
);

scenario(
  'gemini: one keeps running, and ends with the run',
  async (site, context) => {
    const agent = await realAgent(site, context, 'gemini');
    const script = plantServer(site);
    await agent.underRun({ name: 'run_shell_command', input: { command: `sh ${script}`, is_background: true } }, async () => {
      await assertListed(site, script);
      return agent.shell('true');
    });
    await until('it has ended', () => !processesWith(script).length);
  },
  { skip: agentMissing('gemini') },
);

scenario(
  'codex: a long command shows its output meanwhile, and ends at its Ctrl-C',
  async (site, context) => {
    const agent = await realAgent(site, context, 'codex');
    site.fullMode();
    const script = site.write('serve.sh', 'echo marmot-is-up; touch up; while :; do sleep 0.1; done');
    const type = ([first], chars) => ({
      name: 'write_stdin',
      input: { session_id: Number(/session ID (\d+)/.exec(first)[1]), chars, yield_time_ms: 300 },
    });
    const told = await agent.underRun(
      { name: 'exec_command', input: { cmd: `sh ${script}`, tty: true, yield_time_ms: 300 } },
      async (results) => {
        await until('it runs', () => site.exists('up'));
        assert.equal((await site.json(['jobs'])).length, 1);
        return type(results, '\x03');
      },
      async () => {
        await until('it has ended', () => !processesWith(script).length);
        return agent.shell('true');
      },
    );
    assert.match(told.join(), /marmot-is-up/);
  },
  { skip: agentMissing('codex') },
);
