// The limits of commands, sandboxes and agents: one past each, and at it.
import fs from 'node:fs';
import path from 'node:path';
import { networked, web } from '../harness/egress.js';
import { assert, assertDenied, text, until } from '../harness/index.js';
import { COSTLY, KIB, MIB, cappedScenario, complaintOf, limitsOf, members, sized, times, x } from '../harness/limits.js';

const replies = (agents) => agents.flatMap((agent) => agent.messages.filter(({ result }) => result?.content));

networked('a sandbox with namespaces has 8,192 processes and open files', async (site, context, run) => {
  const limits = await run('cat /proc/self/limits');
  const of = (table, name) => table.match(new RegExp(`Max ${name} +(\\w+) +(\\w+)`)).slice(1).map((n) => Number(n) || Infinity);
  const own = fs.readFileSync('/proc/self/limits', 'utf8');
  const [processes, files] = ['processes', 'open files'].map((name) => Math.min(8192, of(own, name)[1]));
  assert.deepEqual(of(limits, 'processes'), [processes, processes]);
  assert.equal(of(limits, 'open files')[0], files);
});

networked(
  'a sandbox masks 8,192 paths',
  async (site, context, run) => {
    site.configure({ permissions: { protect: ['*.secret'] } });
    const names = times(8193, (n) => site.write(`${String(n).padStart(4, '0')}.secret`, 'kept'));
    assert.match(await run('echo ran'), /at most 8192 paths/);
    // The built-in ones count too, even those that do not exist.
    for (const name of names.slice(4000)) fs.rmSync(name);
    assert.equal(await run('cat *.secret 2>/dev/null; echo ran'), 'ran\n');
  },
  { skip: COSTLY },
);

networked(
  "the head of a request to a sandbox's proxy may take 60 s",
  async (site, context) => {
    const { origin, port } = await web(context, 'listed');
    site.configure({ commands: { sandbox: { network: [`127.0.0.1:${port}`] } }, timeouts: { call: 0, idle: 0 } });
    site.write('slow.js', `const { hostname, port } = new URL(process.env.HTTP_PROXY);
      const send = (afterMs) => new Promise((resolve) => {
        let got = '';
        const socket = require('net').connect(port, hostname).on('data', (bytes) => (got += bytes));
        socket.on('error', () => {}).on('close', () => resolve(got.includes('listed')));
        socket.write('GET ${origin}/ HTTP/1.1\\r\\nConnection: close\\r\\n');
        setTimeout(() => socket.write('\\r\\n'), afterMs);
      });
      Promise.all([send(50_000), send(65_000)]).then((both) => console.log(both.join()));`);
    const agent = await site.agent();
    agent.begin('run_command', { command: 'node slow.js' });
    const { result } = await until('it ends', () => replies([agent])[0], 100_000);
    assert.equal(result.structuredContent.stdout, 'true,false\n');
  },
  { skip: COSTLY, timeout: 150_000 },
);

cappedScenario(
  '1,024 commands wait for a decision in a workspace, and one more is refused',
  async (site) => {
    site.askUnmatched();
    await site.watch();
    const agents = [await site.agent(), await site.agent()];
    const begun = times(1025, (n) => [agents[n % 2], agents[n % 2].begin('run_command', { command: `touch ${n % 8}` })]);
    await until('one is answered', () => replies(agents).length);
    await until('the others wait', async () => (await site.pending()).length >= 8);
    assertDenied(replies(agents)[0].result, /1024 commands are waiting/);
    assert.equal(replies(agents).length, 1);
    for (const [agent, id] of begun) agent.cancel(id);
    await until('there is room again', async () => !(await agents[0].command('pwd')).isError);
  },
  { skip: COSTLY },
);

cappedScenario(
  '1,024 commands run in a workspace, and one more does not start',
  async (site) => {
    site.fullMode();
    site.configure({ timeouts: { call: 0, idle: 0 } });
    const folder = site.folder('workspace/started');
    const agents = [await site.agent(), await site.agent()];
    const begun = [];
    while (begun.length < 1024) {
      const agent = agents[(begun.length / 16) % 2];
      for (let i = 0; i < 16; i++)
        begun.push([agent, agent.begin('run_command', { command: `: > started/${begun.length}; exec sleep 600`, timeout: 600 })]);
      await until('they have started', () => replies(agents).length || fs.readdirSync(folder).length === begun.length);
      assert.deepEqual(replies(agents), [], `with ${begun.length}`);
    }
    assert.match(text(await agents[0].command('pwd')), /1024 servers and commands/);
    for (const [agent, id] of begun) agent.cancel(id);
    await until('there is room again', async () => !(await (await site.agent()).command('pwd')).isError, 60_000);
  },
  { skip: COSTLY, timeout: 400_000 },
);

// ---- What a server is started with ----

const starting = (site) => {
  site.fixture('fx');
  return async (settings) => {
    site.configure({ mcpServers: { fx: { env: undefined, envFile: undefined } } });
    site.configure({ mcpServers: { fx: settings } });
    const ended = await site.run(['call', 'fx__read']);
    await site.ok(['stop']);
    return complaintOf(ended);
  };
};

// With the server's command and arguments, and in parts that the kernel takes.
function values(bytes, site) {
  const { command, args, sandbox } = site.config.mcpServers.fx;
  const rest = bytes - [command, ...args, ...sandbox.read, ...sandbox.write].join('').length;
  return { env: { ...members(10, x(100_000)), last: x(rest - 1_000_000) } };
}

limitsOf("a server's start", starting, [
  ['its envFile', 64 * KIB, /65536 bytes/, (n, site) => ({ envFile: site.write('../values', 'A='.padEnd(n, 'x')) })],
  ['its values', MIB, /1048576 bytes/, values],
]);

// ---- What an agent is given ----

const copying = (site) => async ([name, content]) => {
  const file = site.write(path.join(site.home, name), content);
  const cwd = fs.mkdtempSync(path.join(site.root, 'workspace-'));
  const { stdout, stderr } = await site.run(['run', '--profile', 'claude', '--', 'sh', '-c', `wc -c < ~/${name}`], { cwd });
  fs.rmSync(file);
  return Number(stdout) === content.length ? undefined : stderr;
};
const NOTES = '.claude/CLAUDE.md';

limitsOf("an agent's copied settings", copying, [
  ['bytes', 8 * MIB, /CLAUDE.md is not copied.*8 MiB/, (n) => Object.entries(sized(n, (notes) => ({ profile: 'claude', copies: { [NOTES]: notes } })).copies)[0]],
  ['levels', 8, /is not copied.*8 levels/, (n) => [`.claude/skills${`/${n}`.repeat(n)}`, 'text']],
]);

cappedScenario('a settings file that is too large by itself is left out with a warning too', async (site) => {
  assert.match(await copying(site)([NOTES, x(9 * MIB)]), /CLAUDE.md is not copied.*8 MiB/);
});
