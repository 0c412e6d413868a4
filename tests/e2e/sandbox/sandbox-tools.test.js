// Debuggers, browsers and the agents' own programs work in a sandbox, and reach no further.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { assertBlocked, HookCaller } from '../harness/hook.js';
import { assert, BUILD, listener, scenario } from '../harness/index.js';
import { noTcpRules } from '../harness/kernel.js';
import { agentMissing, realAgent } from '../harness/real-agent.js';

const WITHOUT_NAMESPACES = [path.join(BUILD, 'tests/launcher-without'), 'namespaces', '--'];
const needs = (program) => ({
  skip: spawnSync('sh', ['-c', `command -v ${program}`]).status !== 0 && `${program} is not installed`,
});

function compile(site, source, ...flags) {
  execFileSync('cc', ['-g', '-w', ...flags, site.write('a.c', source), '-o', 'a'], { cwd: site.workspace });
}

scenario('the leak checker passes a correct program, and finds a leak', async (site) => {
  site.fullMode();
  compile(site, 'void *malloc(); int main(int n) { while (--n) { void *volatile p = malloc(9); p = 0; } }', '-fsanitize=address');
  await site.ok(['exec', '--', './a']);
  assert.equal(await site.ok(['exec', '--', './a 1 2 3 2>&1 | grep -c "detected memory leaks"']), '1\n');
});

scenario(
  'gdb stops a program and changes it',
  async (site) => {
    site.fullMode();
    compile(site, 'int x = 3; int main(void) { return x; }');
    const output = await site.ok(['exec', '--', 'gdb -batch -ex "break main" -ex run -ex "set var x=7" -ex c ./a']);
    assert.match(output, /Breakpoint 1, main[^]*exited with code 07/);
  },
  needs('gdb'),
);

// Prints whether it can attach to its own child, and to each argument.
const ATTACH = `import ctypes, os, subprocess, sys
child = subprocess.Popen(['sleep', '30'])
for pid in [child.pid, *map(int, sys.argv[1:])]:
    print(ctypes.CDLL(None).ptrace(0x4206, pid, 0, 0))
child.kill()`;

for (const [kind, through] of [['with', undefined], ['without', WITHOUT_NAMESPACES]])
  scenario(`${kind} namespaces, a tracer reaches neither Postern nor the outside`, async (site, context) => {
    site.fullMode();
    site.write('attach.py', ATTACH);
    const outsider = spawn('sleep', ['60']);
    context.after(() => outsider.kill());
    const output = await site.ok(['exec', '--', `python3 attach.py $PPID ${outsider.pid}; true`], { through });
    assert.equal(output, '0\n-1\n-1\n');
  });

scenario(
  'a tracer that changes a call does not get it past the filter',
  async (site) => {
    site.fullMode();
    compile(
      site,
      `#include <sys/ptrace.h>
      #include <sys/reg.h>
      #include <sys/syscall.h>
      int main(void) {
        int status, child = fork();
        if (!child) { ptrace(PTRACE_TRACEME, 0, 0, 0); raise(19); _exit(syscall(SYS_getppid, 0x10000000) == -1 ? 5 : 6); }
        while (wait(&status) > 0 && (status & 0x7f)) {
          if (ptrace(PTRACE_PEEKUSER, child, 8L * ORIG_RAX, 0) == SYS_getppid)
            ptrace(PTRACE_POKEUSER, child, 8L * ORIG_RAX, (long)SYS_unshare);
          ptrace(PTRACE_SYSCALL, child, 0, 0);
        }
        return status >> 8;
      }`,
    );
    assert.equal((await site.run(['exec', '--', './a'])).code, 5);
  },
  { skip: process.arch !== 'x64' && 'it names the registers of x86-64' },
);

scenario('a program that asks its parent to trace it still runs', async (site) => {
  site.fullMode();
  compile(site, 'int main(void) { ptrace(0, 0, 0L, 0L); execlp("echo", "echo", "ran", (char *)0); }');
  assert.equal(await site.ok(['exec', '--', 'exec ./a']), 'ran\n');
});

scenario(
  'headless Chromium needs no flag for the sandbox',
  async (site) => {
    site.fullMode();
    const command = 'chromium --headless --disable-gpu --disable-component-update --dump-dom "data:text/html,<h1>hi</h1>"';
    assert.match(await site.ok(['exec', '--', command]), /<body><h1>hi<\/h1>/);
  },
  needs('chromium'),
);

scenario('a file tool reads what a command may, and writes none of it', async (site) => {
  site.fullMode();
  const claude = new HookCaller(site, 'claude');
  for (const file of ['/usr/include/stdio.h', '/etc/passwd'])
    assert.equal((await claude.ask('Read', { file_path: file })).code, 0, file);
  for (const file of ['/etc/shadow', '/usr/../etc/fstab', site.write('../other/file', '')])
    assertBlocked(await claude.ask('Read', { file_path: file }), /outside|system secrets/);
  for (const file of ['/usr/include/stdio.h', '/tmp/new'])
    assertBlocked(await claude.ask('Write', { file_path: file, content: '' }), /outside|system folders/);
});

scenario(
  "Claude Code's rg and its Write to /tmp work under `postern run`",
  async (site, context) => {
    site.fullMode();
    const agent = await realAgent(site, context, 'claude');
    const steps = [
      agent.write('/tmp/note.txt', 'needle\n'),
      agent.shell('"$(type -ap rg | tail -1)" -c needle /tmp/note.txt; type -ap rg'),
    ];
    const { code, output } = await agent.attempt(steps, { after: ['--add-dir', '/tmp'] });
    assert.equal(code, 0, output);
    const found = agent.model.results[1];
    assert.match(JSON.stringify(found), /1\\n[^]*agent-tools/);
  },
  { skip: agentMissing('claude') },
);

scenario(
  "Codex's rg and apply_patch work under `postern run`",
  async (site, context) => {
    site.fullMode();
    const agent = await realAgent(site, context, 'codex');
    site.write('patch', '*** Begin Patch\n*** Add File: made.txt\n+needle\n*** End Patch\n');
    const [found] = await agent.underRun(agent.shell('apply_patch < patch && rg -c needle made.txt | sed s/^/count=/'));
    assert.match(JSON.stringify(found), /count=1/);
  },
  { skip: agentMissing('codex') },
);

// Python stands for the agent's executable, since it is no shell and runs under any name.
scenario("a command that comes through the hook has its agent's rg", async (site) => {
  site.fullMode();
  const program = path.join(site.folder('installed'), 'claude');
  fs.copyFileSync(fs.realpathSync('/usr/bin/python3'), program);
  const claude = new HookCaller(site, 'claude');
  const { stdout } = await site.run(['hook', 'claude'], {
    input: claude.event('Bash', { command: 'realpath "$(type -ap rg | tail -1)"' }),
    through: [program, '-c', 'import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))'],
  });
  const ran = await claude.start({ code: 0, input: JSON.parse(stdout).hookSpecificOutput.updatedInput });
  assert.equal(ran.stdout, `${program}\n`, ran.stderr);
});

const SERVE = `import socket, sys
def reaches(port):
    with socket.socket() as client: return client.connect_ex(('127.0.0.1', port)) == 0
with socket.create_server(('127.0.0.1', 0)) as server:
    print(reaches(server.getsockname()[1]), reaches(int(sys.argv[1])))
    print(server.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))
    try: server.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'')
    except PermissionError: print('tied')`;

scenario("under --outer-sandbox a test has loopback, but not the machine's services", async (site, context) => {
  site.fullMode();
  site.write('serve.py', SERVE);
  const other = await listener(context);
  const test = `python3 serve.py ${other.port}`;
  const output = await site.ok(['run', '--outer-sandbox', '--', 'sh', '-c', `${test}; postern exec -- ${test}`], {
    through: WITHOUT_NAMESPACES,
  });
  assert.equal(output, "True False\nb'lo\\x00'\ntied\n".repeat(2));
  assert.equal(other.connections, 0);
}, { skip: noTcpRules });
