// The private home lies at the user's real path, with their caches in it and without their logins.
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { assert, until } from '../harness/index.js';
import { execArguments, inHome, inside, outside } from '../harness/inside.js';

const ACCOUNT_HOME = 'getent passwd $(id -u) | cut -d: -f6';

function privateHome(site) {
  const homes = path.join(site.state, 'homes');
  return path.join(homes, fs.readdirSync(homes).find((name) => /^[0-9a-f]+$/.test(name)));
}

inHome('$HOME and the account database name the real path, and the home is private', async (site) => {
  site.write('../notes.txt', 'private');
  const script = `echo $HOME; ${ACCOUNT_HOME}; no 'cat ~/notes.txt'; mkdir ~/.any; echo a >~/.any/a`;
  assert.equal(await inside(site, script), `${site.home}\n${site.home}\n`);
  await site.ok(['stop']);
  assert.equal(await inside(site, 'cat ~/.any/a'), 'a\n');
  assert.deepEqual(fs.readdirSync(site.home), ['app', 'notes.txt']);
});

for (const workspace of ['home/app', 'home/src/app', 'home/.trees/app', 'home/go/src/a/app'])
  inHome(`a write that was meant for the real home fails, from ${workspace}`, async (site) => {
    site.workspace = site.folder(workspace);
    site.folder(`${workspace}/../sibling`);
    outside(site, 'git init -q; git -c user.name=A -c user.email=a@b commit -qm a --allow-empty');
    await inside(
      site,
      `echo a >f; mkdir d; echo a >~/.own; (umask 077; : >closed)
       no 'git worktree add ../x'; no 'cp f ../sibling/'; no 'cp f ../sibling'; no 'cp -r d ..'
       no 'mkdir -p ../sibling/deep/'; no 'echo a >~/notes.txt'; no 'mv f ~/f'; no 'cp closed ~'
       no 'mv ~/.own ~/own'; no 'ln ~/.own ~/own'; no 'ln -s f ~/f'; no 'mkfifo ~/p'
       no 'cd ~/.config && : >../x'; no 'tar -c f | tar -xC ~'; no 'echo a >>~/.bashrc'
       sed -i s/a/b/ ~/.own; grep -q b ~/.own; mkdir -p ~/go/bin ~/.cache/plain; test -f f`,
    );
    assert.equal(outside(site, 'git worktree list | wc -l'), '1\n');
    const { output } = await site.run(['exec', '--', 'touch ~/notes.txt']);
    assert.match(output, /Read-only file system[^]*sandbox\.write/);
  });

inHome('what a private home already holds stays, also under its old name', async (site) => {
  await inside(site, 'true');
  await site.ok(['stop']);
  for (const name of ['notes.txt', 'venv/a', '.npm/_cacache/old', '.npmrc'])
    site.write(path.join(privateHome(site), name), 'kept\n');
  site.write('../.npm/_cacache/real', 'real\n');
  site.write('../.npmrc', 'fund=false\n');
  const script = `cd; cat notes.txt /postern-home/venv/a .npmrc .npm/_cacache/*
                  echo b >>notes.txt; echo b >venv/b; mkdir /postern-home/new; test -d new`;
  assert.equal(await inside(site, script), 'kept\nkept\nkept\nkept\nreal\n');
});

inHome('a link left in the private home leads no later launch astray', async (site) => {
  const elsewhere = site.folder('elsewhere');
  await inside(site, `ln -s ${elsewhere} ~/.cargo; echo mine >~/.m2`);
  await site.ok(['stop']);
  site.write('../.cargo/registry/a', 'a');
  site.write('../.m2/repository/b', 'b');
  const script = 'cat ~/.cargo/registry/a ~/.m2/repository/b ~/.m2.set-aside-*';
  assert.equal(await inside(site, script), 'abmine\n');
  assert.deepEqual(fs.readdirSync(elsewhere), []);
});

for (const workspace of ['home/app', 'home'])
  inHome(`caches are copy on write, with ${workspace} as the workspace`, async (site) => {
    site.workspace = site.folder(workspace);
    outside(site, 'mkdir -p ~/.cargo/registry; cd ~/.cargo/registry; echo a >a; echo b >b');
    await inside(
      site,
      `test $HOME = ${site.home}; test $(${ACCOUNT_HOME}) = $HOME
       cd ~/.cargo/registry; echo changed >>a; rm b; echo c >c`,
    );
    assert.equal(outside(site, 'cd ~/.cargo/registry; cat *; echo d >d'), 'a\nb\n');
    await site.ok(['stop']);
    assert.equal(await inside(site, 'cat ~/.cargo/registry/*'), 'a\nchanged\nc\nd\n');
  });

inHome('a lasting sandbox finds what was installed after it had looked in vain', async (site) => {
  site.write('../.cargo/registry/old', '');
  const inspect = ['exec', '--', 'cat ~/.cargo/registry/inside'];
  await site.agent();
  await inside(site, `: >/tmp/lasts; cd ~/.cargo/registry; no 'cat new/a'; mkdir both`);
  site.write('../.cargo/registry/new/a', 'a');
  site.write('../.cargo/registry/both/b', 'b');
  assert.notEqual((await site.run(inspect)).code, 0);
  const script = 'cd ~/.cargo/registry; cat /tmp/lasts new/a both/b; echo c >inside';
  assert.equal(await inside(site, script), 'ab');
  assert.equal(await site.ok(inspect), 'c\n');

  // With the same script each time, nothing makes the sandbox be planned again.
  const list = execArguments(site, 'cd ~/.cargo/registry; cat 1 2 3 2>/dev/null || true');
  let installed = '';
  for (const name of ['1', '2', '3']) {
    assert.equal(await site.ok(list), installed);
    site.write(`../.cargo/registry/${name}`, name);
    installed += name;
  }
  assert.equal(await site.ok(list), '123');
});

inHome('sandboxes that run at once share no upper folder, and lose no download', async (site) => {
  site.write('../.cache/uv/real', '');
  const waits = 'cd ~/.cache/uv; : >first; cd -; : >started; until [ -e go ]; do sleep 0.02; done';
  const agent = await site.agent({ run: 'other' });
  const first = agent.call('run_command', { command: execArguments(site, waits)[2] });
  await until('the first has started', () => site.exists('started'));
  assert.equal(await inside(site, 'cd ~/.cache/uv; : >second; ls'), 'first\nreal\nsecond\n');
  site.write('go', '');
  await first;
  const uppers = outside(site, `cd ${privateHome(site)}.layers; ls -d */*/upper/*`);
  assert.match(uppers, /^0\/\w+\/upper\/first\n1\/\w+\/upper\/second\n$/);
  agent.child.stdin.end();
  await once(agent.child, 'close');
  await site.ok(['stop']);
  assert.equal(await inside(site, 'ls ~/.cache/uv'), 'first\nreal\nsecond\n');
});

inHome('a cache that is granted is written for real, and a protected one is not there', async (site) => {
  for (const cache of ['.m2/repository', '.cache/pip', '.cache/uv/own']) site.write(`../${cache}/a`, 'private');
  site.configure({
    permissions: { protect: ['~/.cache/pip', '~/.cache/uv/own'] },
    commands: { sandbox: { write: ['~/.m2/repository'] } },
  });
  await inside(site, `: >~/.m2/repository/made; no 'grep -r private ~/.cache'`);
  assert.ok(site.exists('../.m2/repository/made'));
});

inHome('caches that a variable or a link has moved are at their usual places', async (site) => {
  site.env.CARGO_HOME = site.folder('disk/cargo');
  site.write(`${site.root}/disk/cargo/registry/a`, 'a');
  site.write(`${site.root}/disk/cargo/credentials.toml`, 'private');
  site.write(`${site.root}/disk/cache/uv/b`, 'b');
  site.write(`${site.root}/disk/local/bin/tool`, '#!/bin/sh\necho c', 0o755);
  site.link('../.cache', '../disk/cache');
  site.link('../.local', '../disk/local');
  site.env.PATH += `:${site.home}/.local/bin`;
  const script = `cat ~/.cargo/registry/a ~/.cache/uv/b; tool; no 'grep -r private ${site.root}/disk'
                  mkdir ~/.cache/new ~/.local/state; : >~/.cargo/registry/made`;
  assert.equal(await inside(site, script), 'abc\n');
  assert.deepEqual(fs.readdirSync(`${site.root}/disk/cargo/registry`), ['a']);
});

inHome("tools' settings are there, without their logins", async (site) => {
  const files = {
    '.npmrc': `\uFEFFsave-exact=true\r\n//r.example/:_authToken=PLANTED\r\n_auth = PLANTED\r
; registry=PLANTED\r\n@a:registry=https://me:PLANTED@r.example/\r\nstore-dir=~/.store\r\n`,
    '.cargo/credentials.toml': 'token = "PLANTED"',
    '.cargo/config.toml': `[registries.own] # PLANTED\nindex = "sparse+https://me:PLANTED@r.example/"
token = "PLANTED"\ncredential-provider = [\n "x", "PLANTED=1",\n]\n[env]\nA = "PLANTED"
[build]\nrustflags = [\n "-C", # PLANTED\n "debuginfo=0",\n]\n[registry]\ntoken = "PLANTED"`,
    '.config/pip/pip.conf': `[global]\nextra-index-url =\n  https://PLANTED@a.example\n  https://b.example
proxy = me:PLANTED@p.example\n`,
    '.config/go/env': 'GOPROXY=https://me:PLANTED@go.example,direct\nGOAUTH=PLANTED\n',
    '.m2/settings.xml': `<?xml version="1.0"?><settings xmlns="x"><!-- <id>PLANTED</id> -->
<servers><server><id>a</id><password><![CDATA[</servers>PLANTED]]></password></server></servers>
<mirrors><mirror><id>own</id><url>https://me:PLANTED@m.example</url></mirror></mirrors><proxies/>
<profiles><profile><properties><name>PLANTED</name></properties></profile></profiles></settings>`,
  };
  for (const [name, text] of Object.entries(files)) site.write(`../${name}`, text);
  const seen = await inside(
    site,
    `cd; cat ${Object.keys(files).join(' ')} .config/pnpm/rc /postern-sandbox/user-* 2>&1 || true`,
  );
  assert.doesNotMatch(seen, /PLANTED/);
  for (const kept of [
    'save-exact=true\n@a:registry=https://r.example/\n',
    `store-dir=${site.home}/.store\n`,
    'index = "sparse+https://r.example/"\n',
    'rustflags = [\n "-C", \n "debuginfo=0",\n]\n',
    'extra-index-url =\n  https://a.example\n  https://b.example\n',
    'GOPROXY=https://go.example,direct\n',
    '<mirror><id>own</id><url>https://m.example</url></mirror>',
    '<profile></profile></profiles></settings>',
  ])
    assert.ok(seen.includes(kept), `${kept} is not in ${seen}`);
});

inHome("an agent has the real path too, with the caches", async (site) => {
  site.write('../.npm/_cacache/a', 'a');
  const script = 'echo $HOME; cat ~/.npm/_cacache/a; ! touch ~/notes.txt';
  assert.equal(await site.ok(['run', '--', 'sh', '-c', script]), `${site.home}\na`);
});

inHome("a server has a home of its own, and none of the user's packages", async (site) => {
  site.write('../.npm/_cacache/a', 'private');
  const { command, args } = site.fixture('fx').entry;
  const look = `{ echo $HOME; ${ACCOUNT_HOME}; cat ${site.home}/.npm/*/a ~/.npm/*/a; } >seen 2>/dev/null
                echo a >~/data.json && exec "$0" "$@"`;
  site.configure({ mcpServers: { fx: { command: 'sh', args: ['-c', look, command, ...args] } } });
  const agent = await site.agent();
  assert.match(JSON.stringify(agent.listed), /fx__read/);
  assert.equal(site.read('seen'), '/postern-home\n/postern-home\n');
});

inHome('a workspace and a grant exist under the names that the user knows', async (site) => {
  site.write('f', 'a');
  site.write(`${site.root}/data/g`, 'b');
  site.link('../link', 'app');
  site.link('../data', '../data');
  site.link('../unrelated', site.folder('unrelated'));
  site.link(`${site.folder('far')}/way`, site.home);
  site.configure({ commands: { sandbox: { read: [site.folder('scripts'), '~/data'] } } });
  const entered = `${site.root}/far/way/app`;
  const script = `cat ~/link/f ~/data/g ${entered}/f; : >~/link/made; no 'test -L ~/unrelated'`;
  assert.equal(await inside(site, script, { cwd: entered, env: { PWD: entered } }), 'aba');
  assert.ok(site.exists('made'));
  await site.ok(['stop']);
  assert.equal(await site.ok(['exec', '--workspace', entered, '--', `cat ${entered}/f`]), 'a');
});
