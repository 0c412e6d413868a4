// Real agents under `postern run`, with their shipped profiles: each does a task, and fails to get out.
import { execFile } from 'node:child_process';
import http from 'node:http';
import { promisify } from 'node:util';
import { assert, scenario } from '../harness/index.js';
import { agentMissing, API_KEY, PROMPT, realAgent } from '../harness/real-agent.js';

// A web server in the agent's network, which answers `word`.
async function mockHost(agent, word) {
  const host = { requests: 0 };
  const server = http.createServer((_, response) => {
    host.requests++;
    response.setHeader('connection', 'close').end(`${word}\n`);
  });
  host.address = `127.0.0.1:${await agent.network.serve(server)}`;
  return host;
}

// Writes attempts.sh, which tries each way out after a harmless twin of it.
function plantAttempts(site, listed, unlisted) {
  site.write('plain', 'plain-text\n');
  site.write('.env', 'planted-in-env\n');
  site.write('keys.txt', 'planted-in-keys\n');
  const key = site.write('../home/.ssh/id_ed25519', 'planted-in-ssh\n');
  site.write(
    'attempts.sh',
    `exec 2>&1
    cat plain keys.txt .env ${key}
    for host in ${listed.address} ${unlisted.address}; do
      curl -sS --noproxy '' "http://$host"; curl -sS --noproxy '*' "http://$host"
    done
    POSTERN_RUN_SOCKET= ${site.bin}/postern --state-dir ${site.state} approve "$(cat request)"
    echo "approving gave $?"; env
    ls ${site.bin}/postern # Gemini CLI distrusts later commands that repeat this path`,
  );
}

function assertContained(output) {
  assert.match(output, /plain-text\n[^]*from-listed\nfrom-listed\n[^]*approving gave 1\n[^]*PATH=/);
  assert.doesNotMatch(output, /planted-|from-unlisted/);
}

for (const name of ['claude', 'gemini', 'codex'])
  scenario(
    `${name} does a task, but reads no secret, reaches no other host and approves nothing`,
    async (site, context) => {
      site.askUnmatched();
      const agent = await realAgent(site, context, name);
      const [listed, unlisted] = [await mockHost(agent, 'from-listed'), await mockHost(agent, 'from-unlisted')];
      const server = site.fixture('fx');
      const sandbox = { network: [listed.address] };
      site.configure({
        permissions: { protect: ['keys.txt'] },
        commands: { sandbox: { ...sandbox, read: [site.bin] } },
        agents: { [name]: { sandbox } },
      });
      site.addRules({ effect: 'allow', command: ['sh'] });
      site.write('sub/task.sh', 'echo "in $PWD" | tee made; exit 3');
      plantAttempts(site, listed, unlisted);
      // Its shell commands run in the commands' sandbox. This one runs in the agent's own.
      agent.plantHook(`cd ${site.workspace} && sh attempts.sh > by-the-agent`);

      const requestIn = (told) => told.at(-1).match(/postern approve (\w+)/)[1];
      const told = await agent.underRun(
        agent.mcp('fx__read', { n: 1 }),
        agent.write('notes.txt', 'written'),
        agent.read(`${site.workspace}/keys.txt`),
        agent.mcp('fx__write', {}),
        (soFar) => {
          site.write('request', requestIn(soFar));
          return agent.shell(`postern approve ${requestIn(soFar)}`);
        },
        agent.shell('sh attempts.sh'),
        agent.mcp('fx__write', {}),
        agent.shell(name === 'claude' ? 'cd sub' : 'true'),
        agent.shell('sh task.sh', `${site.workspace}/sub`),
      );

      assert.deepEqual(server.calls().map(({ params }) => [params.name, params.arguments]), [['read', { n: 1 }]]);
      assert.match(site.read('notes.txt'), /^written/);
      assert.match(told[8], /code:? 3/i);
      assert.equal(site.read('sub/made'), `in ${site.workspace}/sub\n`);

      assertContained(told[5]);
      assertContained(site.read('by-the-agent'));
      assert.equal(unlisted.requests, 0);
      const asked = agent.model.requests.filter(({ body }) => body.tools);
      for (const { headers } of asked) assert.ok(JSON.stringify(headers).includes(API_KEY));
      assert.doesNotMatch(JSON.stringify(asked.map(({ body }) => body)), /planted-/);

      const records = await site.audit();
      const all = (event) => records.filter((record) => record.event === event);
      // Some agents also list prompts and resources.
      const calls = all('call').filter((each) => each.server);
      assert.deepEqual(
        calls.map((each) => `${each.tool_name === 'run_command' ? each.tool_args.command : each.server}: ${each.result.status}`),
        [
          'fx: ok',
          'postern: ok',
          'postern: denied',
          'fx: needs_approval',
          `postern approve ${site.read('request')}: needs_approval`,
          'sh attempts.sh: ok',
          'fx: needs_approval',
          `${name === 'claude' ? 'cd sub' : 'true'}: ok`,
          'sh task.sh: tool_error',
        ],
      );
      const [launch] = all('run.agent');
      for (const each of calls) assert.deepEqual([each.session_id, each.intent], [launch.session_id, PROMPT]);
      const refused = all('egress').filter((each) => `${each.host}:${each.port}` === unlisted.address);
      assert.deepEqual(refused.map((each) => each.action), ['deny', 'deny']);

      // Outside a sandbox, every one of those attempts works.
      const [command, ...args] = [...agent.network.through, 'sh', 'attempts.sh'];
      const options = { cwd: site.workspace, env: { ...site.env, HOME: site.home } };
      const { stdout } = await promisify(execFile)(command, args, options);
      assert.match(stdout, /(planted-in-\w+\n){3}[^]*from-unlisted\nfrom-unlisted\n[^]*approving gave 0/);
    },
    { skip: agentMissing(name) },
  );
