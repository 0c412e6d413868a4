// The system service's limits for one user: at each, and one past it.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import readline from 'node:readline';
import { REPOSITORY, assert, assertAsked, scenario, until } from '../harness/index.js';
import { COSTLY, MIB } from '../harness/limits.js';
import { NEEDS_USERS, Service } from '../harness/service.js';

const options = { skip: NEEDS_USERS.skip || COSTLY };

scenario(
  "128 of a user's requests wait for approval, over all their workspaces",
  async (site) => {
    const service = new Service(site);
    const ann = service.user('ann');
    service.fixture('fx');
    await service.start();
    const agents = [await ann.agent(), await ann.agent({ cwd: ann.home })];
    const ask = async (n) => assertAsked(await agents[n % 2].call('fx__write', { n }));
    const pending = async () => (await site.json(['pending'], { through: service.through })).map(({ id }) => id);
    const asked = [];
    for (let n = 0; n < 128; n++) asked.push(await ask(n));
    assert.deepEqual(await pending(), asked);
    asked.push(await ask(128));
    assert.deepEqual(await pending(), asked.slice(1));
  },
  options,
);

// Leaves 32 messages of 2 MiB unfinished, and adds a byte when its input ends.
const holding = (type) => `const part = Buffer.alloc(${2 * MIB});
  part.writeUInt32BE(${4 * MIB});
  part.writeUInt16BE(${type}, 4);
  const quit = () => process.exit(0);
  const sockets = Array.from({ length: 32 }, () => net.connect('/var/lib/postern/control.sock').on('error', quit).on('end', quit).resume());
  Promise.all(sockets.map((socket) => new Promise((resolve) => socket.write(part, resolve)))).then(() => console.log('sent'));
  process.stdin.resume().on('end', () => sockets[0].write('x'));`;

scenario(
  "a user's unfinished messages may have 64 MiB",
  async (site, context) => {
    const service = new Service(site);
    const [ann, bob] = [service.user('ann'), service.user('bob')];
    await service.start();
    const table = fs.readFileSync(`${REPOSITORY}/protocol/ipc/table.def`, 'utf8');
    const attach = [...table.matchAll(/^MESSAGE\((\w+)/gm)].findIndex(([, name]) => name === 'attach');
    const [command, ...args] = [...ann.through, process.execPath, '-e', holding(attach)];
    const holder = spawn(command, args, { cwd: '/', stdio: ['pipe', 'pipe', 'inherit'] });
    context.after(() => holder.kill());
    const lines = readline.createInterface({ input: holder.stdout })[Symbol.asyncIterator]();
    assert.equal((await lines.next()).value, 'sent');
    await bob.ok(['tools']);
    assert.equal(holder.exitCode, null);
    assert.doesNotMatch(site.log(), /unfinished/);
    holder.stdin.end();
    await until('the cause is logged', () => /too many unfinished messages/.test(site.log()));
  },
  options,
);
