// What `postern serve` tells a service manager. tests/platform/ has the same under a real systemd.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import readline from 'node:readline';
import { assert, scenario, until } from '../harness/index.js';

// Node has no datagram unix sockets. This prints "SENDER'S-PID MESSAGE" for each.
const MANAGER = `import os, socket, struct
s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
s.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
s.bind(os.environ['NOTIFY_SOCKET'].replace('@', '\\0'))
print('bound', flush=True)
while True:
    text, [(_, _, sender)], _, _ = s.recvmsg(4096, 64)
    print(struct.unpack('3i', sender)[0], text.decode().replace('\\n', ' '), flush=True)`;

async function manager(site, context, name = `${site.root}/notify`) {
  const env = { ...site.env, NOTIFY_SOCKET: name };
  const child = spawn('python3', ['-c', MANAGER], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  context.after(() => child.kill());
  const lines = readline.createInterface(child.stdout);
  await once(lines, 'line');
  const heard = [];
  lines.on('line', (line) => heard.push(line));
  const count = (pattern) => heard.filter((line) => pattern.test(line)).length;
  const hears = (pattern, times = 1) => until(`it says ${pattern}`, () => count(pattern) >= times);
  return { env, heard, count, hears };
}

for (const [kind, prefix] of [['a path', ''], ['an abstract name', '@']])
  scenario(`at READY=1, sent to ${kind}, it serves and its start is on record`, async (site, context) => {
    const { env, heard, hears } = await manager(site, context, `${prefix}${site.root}/notify`);
    const serve = site.spawn(['serve'], { env });
    await hears(/READY=1/);
    assert.ok(heard[0].startsWith(`${serve.pid} READY=1`), heard[0]);
    assert.ok(fs.statSync(`${site.state}/store/audit.db`).size);
    assert.deepEqual(await site.pids('supervisor'), [serve.pid]);
    assert.equal((await site.audit('config'))[0].action, 'load');
  });

scenario('with a broken config it exits, and is never ready', async (site, context) => {
  const { env, count, hears } = await manager(site, context);
  site.configure({ permisions: {} });
  assert.equal((await site.run(['serve'], { env })).code, 1);
  site.configure({ permisions: undefined });
  site.spawn(['serve'], { env });
  await hears(/READY=1/);
  assert.equal(count(/READY=1/), 1);
  site.configure({ permisions: {} });
  assert.equal((await site.run(['reload'])).code, 1);
});

scenario('it is not ready until the log can be written, and says why', async (site, context) => {
  const { env, count, hears } = await manager(site, context);
  const obstacle = site.folder('state/store/audit.db');
  site.spawn(['serve'], { env });
  await hears(/STATUS=Waiting for the audit log: .*(audit\.db|store)/);
  assert.equal(count(/READY=1/), 0);
  fs.rmdirSync(obstacle);
  await hears(/READY=1/);
});

scenario('a stop asks for more time while it waits for auditd', async (site, context) => {
  const { env, hears } = await manager(site, context);
  const serve = site.spawn(['serve'], { env });
  await hears(/READY=1/);
  const [auditd] = await site.pids('auditd');
  process.kill(auditd, 'SIGSTOP');
  serve.kill('SIGTERM');
  await hears(/STOPPING=1.* EXTEND_TIMEOUT_USEC=\d+/, 2).finally(() => process.kill(auditd, 'SIGCONT'));
  assert.equal((await once(serve, 'exit'))[0], 0);
});

scenario("a supervisor that starts on demand does not speak for its caller's service", async (site, context) => {
  const { env, heard, hears } = await manager(site, context);
  await site.ok(['exec', '--', 'ls'], { env });
  await site.ok(['stop']);
  const serve = site.spawn(['serve'], { env });
  await hears(new RegExp(`^${serve.pid} READY=1`));
  assert.equal(heard.length, 1);
});
