// Memory, /tmp and the disk are bounded, and a result says which limit was met.
import fs from 'node:fs';
import path from 'node:path';
import { assert, scenario, until } from '../harness/index.js';
import { mounting, mountsMissing } from '../harness/mounts.js';

const MIB = 1024 * 1024;
const exec = (site, command) => site.run(['exec', '--', command]);
const hog = (mib) => `python3 -c "b'x' * (${mib} << 20)"`;
// Slow enough to be caught in the act, and ends by itself if it is not.
const trickle = (file) => `python3 -c "
import os, time
with open(os.path.expanduser('${file}'), 'wb', 0) as f:
    for _ in range(1500):
        try: f.write(b'x' * (128 << 10))
        except OSError: pass
        time.sleep(0.005)"`;

function limited(site, sandbox) {
  site.fullMode();
  site.configure({ commands: { sandbox } });
}

scenario('/tmp and /dev/shm have a size by default, and a sandbox is the first to be killed', async (site) => {
  site.fullMode();
  const output = await site.ok(['exec', '--', 'df --output=size -B1 /tmp /dev/shm | tail -2; cat /proc/self/oom_score_adj']);
  const [tmp, shm, score] = output.trim().split(/\s+/).map(Number);
  assert.ok(tmp > 0 && tmp <= 4096 * MIB && shm === tmp, output);
  assert.equal(score, 1000);
});

scenario('tmpBytes bounds /tmp and /dev/shm, and the result names it', async (site) => {
  limited(site, { tmpBytes: MIB });
  for (const folder of ['/tmp', '/dev/shm']) {
    const full = await exec(site, `head -c 2M /dev/zero > ${folder}/big`);
    assert.notEqual(full.code, 0);
    assert.match(full.stderr, /full.*commands\.sandbox\.tmpBytes/);
    await site.ok(['exec', '--', `rm -f ${folder}/big && head -c 500K /dev/zero > ${folder}/small`]);
  }
});

scenario('memory bounds commands, servers and agents, and a kill is explained', async (site, context) => {
  const sandbox = { memory: 64 * MIB };
  limited(site, sandbox);
  site.configure({
    mcpServers: { hog: { command: 'sh', args: ['-c', hog(200)], sandbox } },
    agents: { sh: { sandbox } },
  });
  const { memory_limit: possible, memory_limit_problem: problem } = await site.json(['doctor']);
  if (!possible) {
    assert.match((await site.run(['doctor'])).stdout, /Memory +not limited/);
    await site.ok(['exec', '--', 'true']);
    assert.match(JSON.stringify(await site.status()), /sandbox\.memory has no effect/);
    return context.diagnostic(`only the warning was tried: ${problem}`);
  }
  const killed = await exec(site, hog(200));
  assert.equal(killed.code, 137);
  assert.match(killed.stderr, /out of memory.*64 MiB.*commands\.sandbox\.memory/);
  assert.deepEqual(await exec(site, hog(8)).then((ran) => [ran.code, ran.stderr]), [0, '']);
  assert.doesNotMatch((await exec(site, 'kill -KILL $$')).stderr, /memory/);
  assert.match((await site.run(['call', 'hog__any'])).output, /out of memory.*sandbox\.memory/);
  assert.match((await site.run(['run', '--', 'sh', '-c', hog(200)])).stderr, /out of memory.*agent's sandbox\.memory/);
});

scenario('a process that fills the private home is killed, and rm works', async (site) => {
  limited(site, { homeBytes: 4 * MIB });
  const killed = await exec(site, `mkdir -p ~/.cache; ${trickle('~/.cache/big')}`);
  assert.equal(killed.code, 137, killed.output);
  assert.match(killed.stderr, /private home is over its limit of 4 MiB.*commands\.sandbox\.homeBytes/);
  await site.ok(['exec', '--', 'head -c 8M /dev/zero > in-workspace']);
  await site.ok(['exec', '--', 'rm ~/.cache/big']);
  assert.equal((await exec(site, 'head -c 1M /dev/zero > ~/.cache/small')).stderr, '');
});

scenario(
  'a sandbox that fills the disk leaves room for the log',
  async (site) => {
    site.fullMode();
    fs.mkdirSync(site.state, { recursive: true });
    const lines = [trickle('~/.cache/big'), 'head -c 200M /dev/zero > ~/.cache/big'].flatMap((fill, i) => [
      `"$1" exec -- "$(cat ${site.write(`fill${i}`, `mkdir -p ~/.cache; ${fill}`)})" || echo stopped`,
      `"$1" exec -- 'rm ~/.cache/big' && echo removed`,
    ]);
    const script = site.write('steps', `${lines.join('\n')}\n"$1" audit verify > /dev/null && echo whole\n"$1" stop`);
    const disk = mounting(`mount -t tmpfs -o size=48m,mode=700 none ${site.state}`);
    const { stdout, stderr } = await site.run([], { through: [...disk, 'sh', script] });
    assert.match(stdout, /^(stopped\nremoved\n){2}whole\n/, stderr);
    assert.equal(stderr.match(/nearly full/g).length, 2, stderr);
  },
  { skip: mountsMissing() },
);

scenario('a private home outlasts its workspace by 90 days, and no other goes with it', async (site) => {
  site.fullMode();
  const folder = path.join(site.state, 'homes');
  const names = (pattern) => fs.readdirSync(folder).filter((name) => pattern.test(name));
  const backdate = (pattern, days) => {
    const then = new Date(Date.now() - days * 86400_000);
    for (const name of names(pattern)) fs.lutimesSync(path.join(folder, name), then, then);
  };
  const restart = async (cwd, command) => {
    await site.ok(['stop']);
    return site.ok(['exec', '--', command], { cwd });
  };
  const missAfter = async (change) => {
    await site.ok(['stop']);
    change();
    await site.ok(['exec', '--', 'true']);
    await until('the workspace is missed', () => names(/missed$/).length === 1);
  };
  const brief = site.folder('brief');
  await site.ok(['exec', '--', 'echo kept > ~/.note']);
  await site.ok(['exec', '--', 'echo login > ~/.note; mkdir -p ~/.locked/in; chmod 0 ~/.locked'], { cwd: brief });

  backdate(/workspace$/, 400);
  await missAfter(() => fs.renameSync(brief, `${brief}-renamed`));
  backdate(/missed$/, 89);
  await restart(site.workspace, 'true');
  fs.renameSync(`${brief}-renamed`, brief);
  assert.equal(await restart(brief, 'cat ~/.note'), 'login\n');
  await until('the workspace is found again', () => names(/missed$/).length === 0);

  await missAfter(() => fs.rmSync(brief, { recursive: true }));
  backdate(/missed$/, 91);
  assert.equal(await restart(site.workspace, 'cat ~/.note'), 'kept\n');
  await until('one home is left', () => names(/^[0-9a-f]+$/).length === 1);
});
