// Ordinary work succeeds in a command's sandbox, and protected files hold even in `full` mode.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { BUILD, assert, listener, scenario } from '../harness/index.js';
import { registry } from '../harness/registry.js';

const needsNamespaces = {
  skip:
    spawnSync('unshare', ['-Urm', 'true']).status !== 0 && 'this machine refuses user namespaces',
};

// Runs a script that must succeed, and gives its output. It goes in a file so that the sandbox,
// not the check of a command's words, is what stops it. `no COMMAND` fails unless the command does.
function run(site, script, options) {
  const no = 'no() { if (eval "$1") 2>/dev/null; then echo "worked: $1"; exit 1; fi; }';
  const file = site.write('../scripts/script.sh', `${no}\n${script}\n`);
  return site.ok(['exec', '--', `sh -e ${file}`], options);
}

function sandboxed(name, body, options) {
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

function git(site, ...args) {
  const env = { ...site.env, HOME: site.home };
  return execFileSync('git', args, { cwd: site.workspace, env, encoding: 'utf8' });
}

function makeRepository(site) {
  site.write('../home/.gitconfig', '[user]\n\tname = Ada Example\n\temail = ada@example.com\n');
  site.write('first.txt', 'first');
  git(site, 'init', '-q');
  git(site, 'add', '.');
  git(site, 'commit', '-qm', 'first');
}

sandboxed(
  'make, gcc, python and tar work',
  async (site) => {
    site.write('hello.c', '#include <stdio.h>\nint main(void) { return puts("from C") < 0; }\n');
    site.write('Makefile', 'hello: hello.c\n\tgcc -o $@ $<\n');
    site.write(
      'pool.py',
      `import getpass, multiprocessing, ssl, tempfile
if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool, tempfile.TemporaryFile():
        print(sum(pool.map(abs, [-1, -2])), bool(getpass.getuser()))\n`,
    );
    const output = await run(
      site,
      `make -s -j2; ./hello; python3 pool.py
       tar -cf a.tar --owner=12345 hello.c; tar -xf a.tar -C "$TMPDIR"`,
    );
    assert.equal(output, 'from C\n3 True\n');
  },
  needsNamespaces,
);

sandboxed("a toolchain on the PATH is there, and the rest of home is not", async (site) => {
  const prefix = path.join(site.home, '.nvm/versions/node/v22.0.0');
  site.write(`${prefix}/lib/node_modules/tool/words.js`, 'module.exports = "from nvm";');
  site.write(
    `${prefix}/lib/node_modules/tool/cli.js`,
    '#!/usr/bin/env node\nconsole.log(require("./words.js"));',
    0o755,
  );
  site.folder(`${prefix}/bin`);
  fs.symlinkSync('../lib/node_modules/tool/cli.js', `${prefix}/bin/tool`);
  const notes = site.write('../home/notes.txt', 'private');
  site.env.PATH = `${prefix}/bin:${site.env.PATH}`;
  const script = `tool; no 'cat ${notes}'; no 'touch ${prefix}/bin/planted'`;
  assert.equal(await run(site, script), 'from nvm\n');
});

sandboxed('npm installs and runs, with a private cache that persists', async (site, context) => {
  const packages = await registry(site, context, 'greeter', 'console.log("from npm");');
  site.env.npm_config_registry = packages.url;
  site.configure({ commands: { sandbox: { network: true } } });
  site.write('package.json', JSON.stringify({ name: 'app', scripts: { build: 'greeter' } }));
  await run(site, 'npm install --no-audit greeter');
  await site.ok(['stop']);
  fs.rmSync(path.join(site.workspace, 'node_modules'), { recursive: true });

  assert.equal(await run(site, 'npm ci -s --offline; npm run -s build'), 'from npm\n');
  assert.deepEqual([packages.downloads, fs.readdirSync(site.home)], [1, []]);
  await run(site, `no 'ls ~/.npm'`, { cwd: site.folder('another') });
});

sandboxed(
  'a command has a loopback of its own, and no other network',
  async (site, context) => {
    const tcp = await listener(context);
    site.write(
      'dial.py',
      `import socket
own = socket.create_server(("127.0.0.1", ${tcp.port}))
socket.create_connection(own.getsockname())
own.close()
print(socket.socket().connect_ex(("127.0.0.1", ${tcp.port})) != 0)\n`,
    );
    assert.deepEqual([await run(site, 'python3 dial.py'), tcp.connections], ['True\n', 0]);
  },
  needsNamespaces,
);

for (const linked of [false, true]) {
  sandboxed(
    `git commits as the user${linked ? ' in a linked worktree' : ''}, and hooks stay read-only`,
    async (site) => {
      makeRepository(site);
      const repository = path.join(site.workspace, '.git');
      if (linked) {
        git(site, 'worktree', 'add', '-q', '../linked');
        site.workspace = path.join(site.root, 'linked');
      }
      site.write('.env', 'TOKEN=private');
      site.write('second.txt', 'second');
      const before = fs.readdirSync(site.workspace);
      const config = fs.readFileSync(`${repository}/config`, 'utf8');

      await site.ok(['exec', '--', 'git add . && git commit -m second']);
      await run(
        site,
        `git checkout -qb topic; git gc -q; test -z "$(git status --porcelain)"
         no 'echo true >${repository}/hooks/pre-commit'; no 'git config core.pager true'
         no 'mv .git moved'; no 'mv ${repository}/hooks ${repository}/moved'`,
      );
      assert.equal(
        git(site, 'show', '--name-only', '--format=%an <%ae>'),
        'Ada Example <ada@example.com>\n\nsecond.txt\n',
      );
      assert.deepEqual(fs.readdirSync(site.workspace), before);
      assert.equal(fs.readFileSync(`${repository}/config`, 'utf8'), config);
      assert.ok(!fs.existsSync(`${repository}/hooks/pre-commit`));
    },
    needsNamespaces,
  );
}

scenario(
  'git status needs no prompt, and what the repository makes it run can change nothing',
  async (site, context) => {
    const tcp = await listener(context);
    makeRepository(site);
    site.configure({ commands: { env: { OWN: 'configured' }, sandbox: { network: true } } });
    const hook = `touch made ~/made; : >/dev/tcp/127.0.0.1/${tcp.port}; echo "ran $OWN." >&2`;
    git(site, 'config', 'core.fsmonitor', site.write('hook', `#!/bin/bash\n${hook}`, 0o755));
    const { code, output } = await site.run(['exec', '--', 'git status -s && git log --oneline']);
    assert.equal(code, 0, output);
    for (const part of [/\?\? hook/, / first/, /ran \./, /home\/made.*Read-only/])
      assert.match(output, part);
    assert.deepEqual([site.exists('made'), tcp.connections], [false, 0]);
  },
  needsNamespaces,
);

sandboxed(
  'a tracked .env stays masked and unchanged, also in a subfolder of a repository',
  async (site) => {
    site.write('app/.env', 'TOKEN=committed');
    site.write('app/main.c', 'one');
    makeRepository(site);
    const top = site.workspace;
    site.workspace = path.join(top, 'app');
    site.write('.env', 'TOKEN=edited since');
    await run(
      site,
      `test -z "$(git status --porcelain .)"; no 'grep TOKEN .env'; no 'git log -p | grep TOKEN'
       echo two >main.c; git stash -q; git stash pop -q; git add .; git commit -qam two`,
    );
    assert.equal(git(site, 'show', '--name-only', '--format='), 'app/main.c\n');
    assert.equal(git(site, 'status', '--porcelain', '.'), ' M app/.env\n');
  },
  needsNamespaces,
);

sandboxed(
  "secrets are masked, and settings and servers' programs are read-only",
  async (site) => {
    const hidden = ['.env', '.env.local', '.ssh/id', 'keys/a.pem'];
    const readonly = ['.mcp.json', '.vscode/tasks.json', '.bashrc', 'tools/server.js'];
    for (const name of hidden) site.write(name, 'private');
    for (const name of [...readonly, '.env.example']) site.write(name, '// plain');
    site.configure({
      permissions: { protect: ['keys'] },
      mcpServers: { local: { command: process.execPath, args: ['tools/server.js'] } },
    });
    await run(
      site,
      `no 'grep -r private .'
       for f in ${readonly.join(' ')} .env.example; do grep -q plain $f; done
       for f in ${[...hidden, ...readonly].join(' ')}; do no 'echo x >$f'; no 'mv $f moved'; done
       for f in .ssh keys .vscode tools; do no 'mv $f moved'; done
       echo x >.env.example; echo x >tools/other.js`,
    );
    for (const name of hidden) assert.equal(site.read(name), 'private');
    for (const name of readonly) assert.equal(site.read(name), '// plain');
  },
  needsNamespaces,
);

sandboxed('without a monitor, a protected file that a command makes is set aside, and recorded', async (site) => {
  site.through = [path.join(BUILD, 'tests/launcher-without'), 'listener', '--'];
  makeRepository(site);
  const made = ['.mcp.json', '.git/commondir', '.claude/settings.json'];
  await run(site, `mkdir .claude; for f in ${made.join(' ')} kept.txt; do echo made >$f; done`);
  const record = JSON.stringify(await site.audit('call'));
  for (const name of made) {
    const file = path.join(site.workspace, name);
    const [aside, ...others] = fs
      .readdirSync(path.dirname(file))
      .filter((entry) => entry.startsWith(path.basename(file)));
    assert.match(aside, /\.set-aside-/);
    assert.deepEqual([others, site.read(path.join(path.dirname(file), aside))], [[], 'made\n']);
    assert.ok(record.includes(JSON.stringify(file)), record);
  }
  assert.ok(site.exists('kept.txt'));
});

sandboxed(
  "with home as the workspace, Postern's own files stay out of reach",
  async (site) => {
    site.workspace = site.home;
    site.state = path.join(site.home, '.local/state/postern');
    site.configFile = path.join(site.home, '.config/postern/config.json');
    site.configure({});
    site.write('.ssh/id', 'private');
    site.write('.bashrc', '');
    await run(
      site,
      `echo work >notes.txt; echo work >.config/other
       test -z "$(find .config/postern .local/state/postern .ssh -mindepth 1)"
       no 'echo {} >.config/postern/config.json'; no 'echo true >>.bashrc'
       for f in .config .config/postern .local .local/state; do no 'mv $f moved'; done`,
    );
    assert.equal(site.read('notes.txt'), 'work\n');
  },
  needsNamespaces,
);

sandboxed(
  "for root, a command runs as the workspace's owner",
  async (site) => {
    fs.chmodSync(site.root, 0o755);
    fs.chownSync(site.workspace, 65534, 65534);
    assert.equal(await run(site, 'id -u; touch made ~/.cached'), '65534\n');
    assert.equal(fs.statSync(path.join(site.workspace, 'made')).uid, 65534);
  },
  { skip: needsNamespaces.skip || (process.getuid() !== 0 && 'this needs root') },
);
