// The prompt hook under `postern run`. A shell script stands for the agent.
import { assert, scenario } from '../harness/index.js';

const prompt = (site, file, event, text) =>
  site.write(file, JSON.stringify({ session_id: 's', hook_event_name: event, prompt: text }));
const underRun = (site, script) => site.ok(['run', '--', 'sh', '-c', script]);

scenario('a prompt sets the intent, and clears the loaded tools', async (site) => {
  site.fixture('fx', {}, { exposure: 'deferred' });
  prompt(site, 'first', 'UserPromptSubmit', 'Find the bug');
  prompt(site, 'second', 'BeforeAgent', 'Now fix it');
  prompt(site, 'notice', 'UserPromptSubmit', '<task-notification>done</task-notification>');
  const output = await underRun(
    site,
    `postern hook claude < first > said; postern call search_mcp_tools '{"query":"read"}'
    postern hook claude < notice; postern call fx__read
    postern hook gemini < second >> said; postern call fx__read
    echo '{"hook_event_name":"UserPromptSubmit"}' | postern hook codex; echo "status $?"`,
  );
  assert.equal(site.read('said'), '');
  assert.match(output, /status 2\n$/);
  assert.deepEqual(
    (await site.audit('call')).map((each) => [each.intent, each.result.status]),
    [
      ['Find the bug', 'ok'],
      ['Find the bug', 'ok'],
      ['Now fix it', 'denied'],
    ],
  );
  const turns = await site.audit('run.turn');
  assert.deepEqual(
    turns.map((each) => each.prompt),
    ['Find the bug', 'Now fix it'],
  );
});

scenario("a prompt restarts the run's clock", async (site) => {
  site.configure({ timeouts: { run: 1 } });
  prompt(site, 'prompt', 'UserPromptSubmit', 'Go on');
  // On a busy machine the new second may pass too, hence the further tries.
  await underRun(
    site,
    `while postern exec -- true; do sleep 0.2; done
    for try in $(seq 10); do postern hook codex < prompt && postern exec -- true && exit; done; false`,
  );
  const statuses = await site.statuses();
  assert.ok(statuses.includes('timeout'));
  assert.equal(statuses.at(-1), 'ok');
});
