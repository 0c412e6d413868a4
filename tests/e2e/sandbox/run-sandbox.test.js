// A run's commands share one sandbox. Each still has its own tree, and no protection is lost.
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { BUILD, alive, assert, assertOk, assertStatus, descendants } from '../harness/index.js';
import { procStatus, processesWith, scenario, text, until } from '../harness/index.js';

const needsNamespaces = {
  skip: spawnSync('unshare', ['-Urm', 'true']).status !== 0 && 'this machine refuses user namespaces',
};
const NO = 'no() { if (eval "$1") 2>/dev/null; then echo "worked: $1"; exit 1; fi; }';
let scripts = 0;

// A command for a script, so that the sandbox and not the check of its words is what stops it.
function script(site, body) {
  return `bash -e ${site.write(`../scripts/${++scripts}.sh`, `${NO}\n${body}\n`)}`;
}

const exec = (site, body, run = 'one', options = {}) =>
  site.ok(['exec', ...(run ? ['--run', run] : []), '--', script(site, body)], options);

// A process that does nothing and can be found from outside.
function sleeper(site, name) {
  const marker = `${path.basename(site.root)}-${name}`;
  const running = () => processesWith(`${marker}\0`).length > 0;
  return {
    command: `bash -c 'exec -a ${marker} sleep 600'`,
    running,
    started: () => until(`${name} runs`, running),
    gone: () => until(`${name} has ended`, () => !running()),
  };
}

async function leave(site, name, run) {
  const left = sleeper(site, name);
  await exec(site, `${left.command} >/dev/null 2>&1 & echo $! >$TMPDIR/${name}.pid`, run);
  await left.started();
  return left;
}

function shared(name, body, options = needsNamespaces) {
  scenario(
    name,
    (site, context) => {
      site.fullMode();
      site.configure({ commands: { sandbox: { read: [site.folder('scripts')] } } });
      return body(site, context);
    },
    options,
  );
}

function onEachKernel(name, body) {
  shared(name, body);
  shared(
    `${name}, without namespaces`,
    (site, context) => {
      site.through = [path.join(BUILD, 'tests/launcher-without'), 'namespaces', '--'];
      return body(site, context);
    },
    {},
  );
}

onEachKernel('a run keeps its files and processes, and no other run sees them', async (site) => {
  const tmp = (await exec(site, 'echo kept >$TMPDIR/note; echo $TMPDIR')).trim();
  const left = await leave(site, 'left');
  await exec(site, `no 'cat ${tmp}/note'; no 'cat $TMPDIR/note'`, 'two');
  await exec(site, `no 'cat ${tmp}/note'; echo unnamed >$TMPDIR/note`, null);
  assert.equal(await exec(site, 'cat $TMPDIR/note', null), 'unnamed\n');
  const agent = await site.agent({ run: 'one' });
  assert.match(text(assertOk(await agent.command(script(site, 'cat $TMPDIR/note')))), /kept/);

  await exec(site, 'kill $(cat $TMPDIR/left.pid)');
  await left.gone();
  const records = await until('its end is recorded', async () => {
    const all = await site.audit('process');
    return all.some((record) => record.action === 'leftovers') && all;
  });
  const exit = records.find((record) => record.left_running);
  assert.equal(records.find((record) => record.action === 'leftovers').call_id, exit.call_id);
});

shared('a server answers its own run alone', async (site) => {
  const reach = 'exec 3<>/dev/tcp/127.0.0.1/8123';
  await exec(site, `node -e 'net.createServer().listen(8123, "127.0.0.1")' >/dev/null 2>&1 &`);
  await exec(site, `until (${reach}) 2>/dev/null; do sleep 0.05; done`);
  await exec(site, `no '${reach}'; no 'grep -a create[S]erver /proc/*/cmdline'`, 'two');
});

onEachKernel('each command has its own variables, umask and folder', async (site) => {
  await leave(site, 'left');
  const look = 'echo ${TZ-none} $(umask)';
  const through = ['sh', '-c', 'umask 077; exec "$@"', 'sh', ...site.through];
  assert.equal(await exec(site, look, 'one', { env: { TZ: 'UTC' }, through }), 'UTC 0077\n');
  assert.equal(await exec(site, 'printenv SHELL', 'one', { env: { SHELL: '/bin/zsh' } }), '/bin/bash\n');
  assert.match(await exec(site, `${look}; ls $TMPDIR`), /^none 00[02]2\n.*left\.pid/s);
});

onEachKernel('a timeout ends all of that tree, and nothing else', async (site) => {
  const earlier = await leave(site, 'earlier');
  const daemon = sleeper(site, 'daemon');
  const agent = await site.agent({ run: 'one' });
  const body = `trap '' TERM HUP; no 'ulimit -x 5'; (env -i setsid ${daemon.command} &); sleep 600`;
  const result = agent.command(script(site, body), { timeout: 2 });
  await daemon.started();
  assertStatus(await result, 'timeout', true);
  assert.ok(!daemon.running() && earlier.running());
});

shared("a command can neither signal nor trace the sandbox's init process", async (site) => {
  const left = await leave(site, 'left');
  await exec(
    site,
    `for signal in STOP TERM KILL; do kill -$signal 1; done
     no 'head -c 1 /proc/1/mem'; no 'readlink /proc/1/fd/3'; no 'cat /proc/1/environ'
     readlink /proc/$(cat /tmp/left.pid)/cwd; test $(ls /proc/self/fd | wc -l) = 4`,
  );
  assert.ok(left.running());
});

for (const signal of ['KILL', 'STOP']) {
  shared(
    `without namespaces, SIG${signal} to the init process ends all in its sandbox`,
    async (site) => {
      site.through = [path.join(BUILD, 'tests/launcher-without'), 'namespaces', '--'];
      const left = await leave(site, 'left');
      const { code } = await site.run(['exec', '--run', 'one', '--', `kill -${signal} $PPID; sleep 600`]);
      assert.notEqual(code, 0);
      assert.ok(!left.running());
      await exec(site, 'test -e $TMPDIR/left.pid');
    },
    {},
  );
}

for (const role of ['supervisor', 'broker', 'launcher']) {
  onEachKernel(`nothing outlives the ${role}`, async (site) => {
    const left = await leave(site, 'left');
    const tmp = (await exec(site, 'echo $TMPDIR')).trim();
    const [pid] = await site.pids(role);
    const all = descendants((await site.pids('supervisor'))[0]);
    process.kill(pid, 'SIGKILL');
    await left.gone();
    if (tmp !== '/tmp') await until('its files are removed', () => !fs.existsSync(tmp));
    if (role === 'supervisor') await until('all have ended', () => !all.some(alive));
  });
}

shared('a supervisor stays for a sandbox that holds something, until its time is up', async (site) => {
  site.configure({ timeouts: { supervisor: 0.1, sandbox: 2 } });
  const left = await leave(site, 'left');
  const [supervisor] = await site.pids('supervisor');
  await left.gone();
  await until('the supervisor exits', () => !alive(supervisor));
  const last = (await site.audit('process')).find((record) => record.action === 'leftovers');
  assert.match(last.problem, /timeouts\.sandbox/);
});

shared('a supervisor does not stay for an empty sandbox', async (site) => {
  site.configure({ timeouts: { supervisor: 0.5 } });
  await exec(site, 'touch /tmp/a; rm /tmp/a');
  const [supervisor] = await site.pids('supervisor');
  await until('the supervisor exits', () => !alive(supervisor));
});

shared('the agent of `postern run` shares /tmp, but no port or socket, and its run ends with it', async (site) => {
  const left = sleeper(site, 'left');
  const listen = `node -e 'net.createServer().listen(8123, "127.0.0.1", () => net.createServer().listen("/tmp/socket"))'`;
  const inner = script(
    site,
    `cat /tmp/from-agent; echo back >/tmp/from-command; ${listen} >/dev/null 2>&1 &
     (trap '' TERM; exec ${left.command}) >/dev/null 2>&1 &
     until test -e /tmp/socket; do sleep 0.05; done`,
  );
  const abi = Number((await site.run(['doctor'])).output.match(/ABI (\d+)/)?.[1]);
  const body = `${NO}; echo there >/tmp/from-agent; postern exec -- ${inner}; cat /tmp/from-command
    no 'exec 3<>/dev/tcp/127.0.0.1/8123'
    ${abi >= 9 ? `no "node -e 'net.connect(\\"/tmp/socket\\", process.exit)'"` : ''}`;
  assert.equal(await site.ok(['run', '--run', 'one', '--', 'bash', '-ec', body]), 'there\nback\n');
  assert.ok(!left.running());
  await exec(site, "no 'ls /tmp/from-agent'");
});

shared('a reload ends the jobs that it leaves too wide, and keeps /tmp', async (site) => {
  const [first, second] = [site.folder('first'), site.folder('second')];
  site.configure({ commands: { sandbox: { write: [first] } } });
  const left = await leave(site, 'left');
  site.configure({ commands: { sandbox: { write: [first, second] } } });
  await site.ok(['reload']);
  await exec(site, `touch ${first}/a ${second}/a /tmp/wide`);
  assert.ok(left.running());

  site.configure({ commands: { sandbox: { write: [second] } } });
  await site.ok(['reload']);
  await left.gone();
  await exec(site, `touch ${first}/b || true; touch ${second}/b; ls /tmp/wide /tmp/left.pid`);
  assert.ok(!site.exists('../first/b') && site.exists('../second/b'));
});

for (const busy of [false, true]) {
  shared(`a protected file that appears or is replaced is covered${busy ? ', beside a job' : ''}`, async (site) => {
    const save = (name, content) => fs.renameSync(site.write('saved', content), path.join(site.workspace, name));
    execFileSync('git', ['init', '-q', site.workspace]);
    site.write('.env', 'SECRET=0');
    site.write('.claude/settings.json', '{}');
    await exec(site, 'touch /tmp/kept');
    const left = busy && (await leave(site, 'left'));
    const covered = `no 'grep -s SECRET .env .env.local${busy ? ' /proc/$(cat /tmp/left.pid)/cwd/.env*' : ''} | grep .'
      no 'echo x >>.git/config'; no 'touch .git/hooks/x'; no 'mv .git x'; no 'mv .claude x'
      no 'echo x >>.claude/settings.json'; test -e /tmp/kept; touch a; mv a .claude/a`;
    const changes = [
      () => site.write('.env.local', 'SECRET=1'),
      () => save('.env', 'SECRET=2'),
      () => save('.git/config', site.read('.git/config')),
      () => execFileSync('sh', ['-c', 'ln .env x; rm .env; mv x .env'], { cwd: site.workspace }),
      () => execFileSync('sh', ['-c', 'rm -r .git/hooks; mkdir .git/hooks'], { cwd: site.workspace }),
      () => execFileSync('sh', ['-c', 'cp -r .claude x; rm -r .claude; mv x .claude'], { cwd: site.workspace }),
    ];
    for (const change of changes) {
      change();
      await exec(site, covered);
    }
    assert.ok(!busy || left.running());
  });
}

shared('without a monitor, a protected file that a job plants is set aside, with no command to wait for', async (site) => {
  site.through = [path.join(BUILD, 'tests/launcher-without'), 'listener', '--'];
  await exec(site, '(until test -e go; do sleep 0.05; done; echo {} >.mcp.json; sleep 600) >/dev/null 2>&1 &');
  site.write('go', '');
  await until('it is set aside', () => fs.readdirSync(site.workspace).some((name) => name.startsWith('.mcp.json.set-aside')));
  const { output } = await site.run(['exec', '--run', 'one', '--', 'true']);
  assert.match(output, /set aside.*\.mcp\.json/);
  assert.ok(!site.exists('.mcp.json'));
});

shared("an inspection reads the run's /tmp, and reaches no job", async (site) => {
  site.configure({ permissions: { mode: 'default', acceptRisk: false } });
  site.addRules({ effect: 'allow', command: ['bash'] });
  const serve = `for (const place of ["/tmp/socket", "socket", 8123])
    net.createServer(() => fs.writeFileSync("reached", "")).listen(place)`;
  await exec(
    site,
    `mkfifo /tmp/pipe; node -e '${serve}' >/dev/null 2>&1 &
     until test -e socket; do sleep 0.05; done; echo kept >/tmp/note`,
  );
  const reach = `for (const place of ["/tmp/socket", "socket", 8123]) net.connect(place, process.exit).on("error", () => {})`;
  const hook = site.write(
    'hook',
    `#!/bin/bash\nexec >&2; cat /tmp/note; echo x >/tmp/note; chmod 0 /tmp/note; exec 3<>/tmp/pipe && echo piped
     node -e '${reach}'; echo own >$TMPDIR/a && cat $TMPDIR/a; ${sleeper(site, 'left').command} >/dev/null 2>&1 &`,
    0o755,
  );
  execFileSync('sh', ['-c', `git init -q; git add hook; git config core.fsmonitor ${hook}`], { cwd: site.workspace });
  const { output } = await site.run(['exec', '--run', 'one', '--', 'git status']);
  assert.match(output, /^kept$.*^own$/ms);
  assert.doesNotMatch(output, /piped/);
  assert.ok(!sleeper(site, 'left').running());
  assert.equal(await exec(site, 'cat /tmp/note'), 'kept\n');
  assert.ok(!site.exists('reached'));
});

shared('the launcher opens no file of the workspace; a confined child does', async (site, context) => {
  if (spawnSync('strace', ['-o', '/dev/null', 'true']).status !== 0) return context.skip('strace does not work here');
  execFileSync('git', ['init', '-q', site.workspace]);
  const trace = path.join(site.root, 'trace');
  const calls = 'trace=execve,open,openat,openat2,seccomp,capset';
  const supervisor = await site.serve({ through: ['strace', '-f', '-o', trace, '-e', calls] });
  site.write('.env', 'SECRET=1');
  await exec(site, "no 'echo {} >.mcp.json'");
  const [launcher] = await site.pids('launcher');
  assert.equal(procStatus(launcher).Name, 'postern-launche');
  await site.ok(['stop']);
  if (supervisor.exitCode === null) await once(supervisor, 'exit');

  const lines = fs.readFileSync(trace, 'utf8').split('\n');
  const filtered = new Set();
  const readers = new Set();
  for (const line of lines.slice(lines.findIndex((each) => each.startsWith(`${launcher} `)))) {
    const pid = parseInt(line);
    if (/seccomp\(SECCOMP_SET_MODE_FILTER, 0, \{/.test(line)) filtered.add(pid);
    if (!line.includes(`"${site.workspace}`) || !/ open/.test(line) || line.includes('O_PATH')) continue;
    if (pid === launcher || line.includes('.git/index')) assert.ok(filtered.has(pid), line);
    readers.add(pid);
  }
  assert.ok([...readers].some((pid) => filtered.has(pid)));
});
