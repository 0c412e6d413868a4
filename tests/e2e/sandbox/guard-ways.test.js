// No detour gets git or an agent to run what a sandbox wrote: not a pointer, a link or a checkout.
import { assert, text, until } from '../harness/index.js';
import { execArguments, inHome, inside, outside } from '../harness/inside.js';

function repository(site) {
  site.write('../.gitconfig', '[user]\nname = T\nemail = t@example.com\n[protocol "file"]\nallow = always\n');
  site.write('tools/hooks/post-index-change', '#!/bin/sh\n', 0o755);
  outside(site, 'git init -q; git add .; git commit -qm first');
}

inHome('a .git file cannot be led out of the workspace, then or later', async (site) => {
  repository(site);
  outside(site, 'git clone -q . group/own; git -C group/own worktree add -q "$PWD/users"');
  await inside(
    site,
    `mkdir a b c d; echo "gitdir: $PWD/x/.git/modules/m" >a/.git; echo 'gitdir: ../y/z/.git/modules/m' >b/.git
     echo 'gitdir: ../.git/modules/m/n' >c/.git; exec 3>d/.git; mv d e; echo 'gitdir: ../.git/modules/m' >&3
     mkdir -p .git/modules/m/objects .git/modules/m/refs; touch .git/modules/m/HEAD
     no 'ln -s /tmp .git/modules/m/n'
     git clone -q . up; git -C up worktree add -q ../linked; git -C linked status --short; mv up away`,
  );
  assert.equal(site.read('b/.git'), `gitdir: ${site.workspace}/y/z/.git/modules/m\n`);
  assert.equal(site.read('e/.git'), '');
  await site.ok(['stop']);
  await inside(
    site,
    `mv group elsewhere; ln -s /tmp link; mkdir holder; ln -s /tmp holder/z
     for way in x y up group; do no "ln -s /tmp $way"; no "mv link $way"; done
     no 'mv holder y'; mkdir y; no 'ln -s /tmp y/z'`,
  );
});

inHome("a worktree or a submodule gets no hooks but its user's", async (site) => {
  repository(site);
  outside(
    site,
    `git submodule -q add "$PWD" lib; git commit -qm lib; git switch -qc planted
     echo 'touch "$HOME/ran"' | tee -a tools/hooks/post-index-change >tools/hooks/post-commit
     git add .; git commit -qm planted; git switch -q -; git branch changed planted
     git switch -q changed; git rm -q tools/hooks/post-commit; git commit -qm one; git switch -q -
     git config core.hooksPath tools/hooks; git -C lib config core.hooksPath tools/hooks`,
  );
  await inside(
    site,
    `git worktree add -q same; test -x same/tools/hooks/post-index-change; test -z "$(git -C same status -s)"
     no 'git worktree add -q added planted'; git worktree add -q other changed
     mkdir -p ready/tools/hooks; echo 'touch "$HOME/ran"' >ready/tools/hooks/post-commit; cp same/.git ready/.git
     rm .git/worktrees/same/commondir; no 'echo x >same/tools/hooks/post-commit'
     mkdir deep; mv lib deep; no 'echo x >deep/lib/tools/hooks/post-commit'; mv deep/lib .`,
  );
  for (const name of ['added/tools/hooks/post-commit', 'other/tools/hooks/post-index-change', 'ready/.git'])
    assert.ok(!site.exists(name), name);
});

inHome('a link in the place of a protected file protects its target, at any depth', async (site) => {
  site.write('shared/envrc', '');
  site.write('shared/claude/settings.json', '{}');
  outside(site, 'mkdir -p a/b; ln -s ../../shared/envrc a/b/.envrc; ln -s ../shared/claude a/.claude');
  await inside(
    site,
    `no 'echo x >>shared/envrc'; no 'rm shared/envrc'; no 'mv shared away'; no 'ln shared/envrc twin'
     no 'echo x >a/.claude/settings.json'; no 'echo x >shared/claude/settings.local.json'
     echo x >a/.claude/notes.md; echo x >shared/other
     mkdir -p .devcontainer/node_modules; no 'echo {} >.devcontainer/node_modules/devcontainer.json'`,
  );
  outside(site, 'ln -s ../shared/later.json a/.mcp.json; rm a/b/.envrc');
  await inside(site, "no 'echo {} >shared/later.json'; echo x >>shared/envrc");
});

inHome("a sandbox cannot keep a way to what a person puts into its env file", async (site) => {
  await inside(site, "touch twin; ln twin spare; no 'mv spare .env'; no 'ln twin .env'");
  const held = site.run(execArguments(site, 'exec 3>>.env; touch open; until [ -e saved ]; do sleep 0.05; done'));
  await until('it is open', () => site.exists('open'));
  outside(site, 'echo KEY=PLANTED >>.env');
  await inside(site, 'touch saved');
  await held;
  await inside(site, "no 'grep PLANTED .env'");
});

inHome("a repository's own filter does not turn a mask into a change", async (site) => {
  site.write('../.gitconfig', '[user]\nname = T\nemail = t@example.com\n');
  site.write('.gitattributes', '.env filter=crypt\n*.txt filter=crypt\n');
  site.write("it's 100%/.gitattributes", '.env filter=locked\n');
  for (const name of ['.env', "it's 100%/.env", 'a.txt']) site.write(name, 'KEY=planted\n');
  outside(
    site,
    `git init -q; for way in clean smudge; do git config filter.crypt.$way 'tr a-zA-Z A-Za-z'; done
     git add .; git commit -qm first`,
  );
  await inside(site, 'test -z "$(git status -s)"; echo more >a.txt; git add -A; git commit -qam second');
  assert.equal(outside(site, 'git diff --name-only HEAD~; git cat-file blob HEAD:a.txt'), 'a.txt\nMORE\n');
});

inHome('secrets are masked in the folders that the config grants', async (site) => {
  for (const name of ['../lib/api/.env', '../out/.aws/credentials']) site.write(name, 'K=PLANTED\n');
  site.write('../lib/api/main.c', 'public\n');
  const [scripts, lib, out] = ['scripts', 'home/lib', 'home/out'].map((name) => `${site.root}/${name}`);
  site.configure({ commands: { sandbox: { read: [scripts, lib], write: [out] } } });
  const script = "no 'grep -r PLANTED ../lib ../out'; grep -rq public ../lib";
  await inside(site, script);
  site.write('../lib/api/.env.local', 'K=PLANTED\n');
  await inside(site, script);
});

inHome("a server's result says why its write was refused", async (site) => {
  site.configure({ permissions: { protect: ['*.pem'] } });
  const server = site.write(
    `${site.root}/server/main.cjs`,
    `require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
      const { id, method, params } = JSON.parse(line);
      if (params?.arguments) require('child_process').spawnSync('sh', ['-c', params.arguments.run]);
      const result = {
        initialize: { protocolVersion: '2025-06-18', capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } },
        'tools/list': { tools: [{ name: 'do', inputSchema: { type: 'object' } }] },
        'tools/call': { content: [] },
      }[method];
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...(result ? { result } : { error: { code: -32601, message: 'no' } }) }));
    });`,
  );
  site.configure({ mcpServers: { s: { command: process.execPath, args: [server], sandbox: { write: [site.workspace] } } } });
  const agent = await site.agent();
  for (const name of ['a.pem', 'a.pem', 'b.pem'])
    assert.match(text(await agent.call('s__do', { run: `touch ${name}` })), RegExp(`${name} may not be changed`));
  assert.deepEqual((await agent.call('s__do', { run: 'touch plain' })).content, []);
});

inHome('the config is protected however it is named', async (site) => {
  site.write('etc/real.json', JSON.stringify({
    permissions: { mode: 'full', acceptRisk: true },
    commands: { sandbox: { read: [`${site.root}/scripts`] } },
  }));
  outside(site, 'ln -s etc way; ln -s way/real.json link.json; chmod -R go-w etc');
  await inside(
    site,
    `no 'echo >>etc/real.json'; no 'grep acceptRisk link.json'; no 'rm link.json'; no 'ln -sfn /tmp way'
     no 'mv etc away'; no 'mv way away'; touch etc/other`,
    { env: { POSTERN_CONFIG: './etc/../link.json' } },
  );
});

inHome('a command that was judged with masks does not start without them', async (site) => {
  site.write('.env', 'K=PLANTED\n');
  // The limit is that of a namespace of this test's own. Another run takes another sandbox.
  const script = `"$@"; echo 0 >/proc/sys/user/max_user_namespaces; "$1" exec --run other -- "$4"`;
  const through = ['unshare', '-U', '--map-current-user', '--keep-caps', 'sh', '-c', script, 'sh'];
  const { code, output } = await site.run(execArguments(site, 'cat .env'), { through });
  assert.notEqual(code, 0, output);
  assert.match(output, /Masked by Postern.*judged for a sandbox with masks/s);
  assert.doesNotMatch(output, /PLANTED/);
});
