// `postern expose`: a person reaches a server in a run's sandbox.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import { assert, scenario, until } from '../harness/index.js';
import { Job } from '../harness/jobs.js';
import { NEEDS_USERS, Service } from '../harness/service.js';

// It answers only after the client's end, with all that it got.
const SERVER = `require('net').createServer({ allowHalfOpen: true }, (socket) => {
  const got = [];
  socket.on('data', (bytes) => got.push(bytes)).on('end', () => socket.end(Buffer.concat(got)));
}).listen(8123, process.argv[2], () => console.log('listening'));`;

async function expose(site, args, options) {
  const child = site.spawn(['expose', '8123', '--port', '0', ...args], options);
  const [line] = await once(child.stdout, 'data');
  return { child, port: Number(/127\.0\.0\.1:(\d+)/.exec(line)[1]) };
}

async function echo(port, bytes) {
  return Buffer.concat(await net.connect(port, '127.0.0.1').end(bytes).toArray());
}

scenario('a port is open from any folder until Ctrl-C, and that is recorded', async (site) => {
  site.fullMode();
  site.write('server.cjs', SERVER);
  const job = await Job.start(await site.agent({ run: 'web' }), 'node server.cjs 127.0.0.1');
  await job.shows(/listening/);
  const { child, port } = await expose(site, ['--run', 'web'], { cwd: site.home });
  const loads = [randomBytes(3_000_000), randomBytes(10), randomBytes(70_000)];
  assert.deepEqual(await Promise.all(loads.map((bytes) => echo(port, bytes))), loads);
  child.kill('SIGINT');
  assert.deepEqual(await once(child, 'close'), [0, null]);
  await site.recorded('expose', 2);
  assert.deepEqual(
    (await site.audit('expose')).map((each) => [each.action, each.session_id, each.port, each.outside_port, each.connections]),
    [
      ['open', 'web', 8123, port, undefined],
      ['close', 'web', 8123, port, 3],
    ],
  );
  const unknown = await site.run(['expose', '8123', '--port', '0', '--run', 'other']);
  assert.deepEqual([unknown.code, /postern jobs/.test(unknown.stderr)], [1, true]);
});

scenario('a command that named no run can be reached too, until Postern stops', async (site) => {
  site.fullMode();
  site.write('server.cjs', SERVER);
  await site.ok(['exec', 'node server.cjs localhost > log &']);
  await until('it listens', () => site.exists('log') && site.read('log'));
  const [{ run }] = await site.json(['jobs']);
  const both = [await expose(site, []), await expose(site, ['--run', run])];
  for (const { port } of both) assert.equal(`${await echo(port, 'hello')}`, 'hello');
  await Promise.all([...both.map(({ child }) => once(child, 'close')), site.ok(['stop'])]);
});

scenario('an agent under `postern run` can neither expose a port nor stop jobs', async (site) => {
  const { output } = await site.run(['run', '--', 'sh', '-c', 'postern expose 8123 --port 0; echo "got $?"; postern jobs; echo "got $?"']);
  assert.equal(output.match(/got 1/g)?.length, 2, output);
  assert.deepEqual(await site.audit('expose'), []);
});

scenario(
  "on the system service, a user reaches no other user's jobs or ports",
  async (site) => {
    const service = new Service(site);
    const team = service.group('team');
    const [ann, bob] = [service.user('ann', 'team'), service.user('bob', 'team')];
    const cwd = service.folder('project', ann.uid, team, 0o777);
    site.fullMode();
    await service.start();
    const job = await Job.start(await ann.agent({ cwd, run: 'web' }), `node -e "${SERVER}" - 127.0.0.1`);
    await job.shows(/listening/);
    for (const args of [['expose', '8123', '--port', '0', '--run', 'web'], ['jobs', 'stop', job.id]])
      assert.equal((await bob.run(args, { cwd })).code, 1);
    assert.equal((await new Job(await bob.agent({ cwd, run: 'web' }), job.id).manage('stop')).isError, true);
    const { port } = await expose(ann, ['--run', 'web'], { cwd });
    assert.equal(`${await echo(port, 'hello')}`, 'hello');
    await ann.ok(['jobs', 'stop', job.id]);
  },
  NEEDS_USERS,
);
