// Git's remotes work from a sandbox that has no key, and a person decides each push.
import fs from 'node:fs';
import path from 'node:path';
import { after, before, test } from 'node:test';
import { GitServers, PASSWORD } from '../harness/git-servers.js';
import { BUILD, Site, assert, until } from '../harness/index.js';

const site = new Site();
const servers = new GitServers(site);
const bases = { local: servers.folder };
const outside = (script) => servers.outside(script);
const there = (name, command) => outside(`git -C ${servers.folder}/${name}.git ${command}`);
const COMMIT = 'git commit -q --allow-empty -m';

// From a file, so that nothing is decided by the command's text.
function run(script, options = {}) {
  site.write(`${options.cwd ?? '.'}/.git/script.sh`, script);
  return site.run(['exec', '--run', 'r', '--', 'sh', '-e', '.git/script.sh'], options);
}

async function inside(script, options) {
  const { code, stdout, output } = await run(script, options);
  assert.equal(code, 0, output);
  return stdout.trim();
}

async function fails(script, ...words) {
  const { code, output } = await run(script);
  assert.notEqual(code, 0, output);
  for (const word of words) assert.match(output, word);
}

// The request that a push leaves, after which the remote is as it was.
async function asked(script) {
  await fails(script, /stopped by Postern/);
  const [request, ...others] = await site.pending();
  assert.deepEqual([request.kind, others], ['push', []]);
  return request;
}

const refuse = (request) => site.ok(['deny', request.id]);

async function reconfigure(changes) {
  site.configure(changes);
  await site.ok(['reload']);
}

before(async () => {
  site.configure({ permissions: { rules: [{ effect: 'allow', server: 'postern', tool: 'run_command' }] } });
  site.write(`${site.home}/.gitconfig`, '[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = trunk\n');
  // It fails, as the real one does without its login.
  site.env.PATH = `${path.dirname(site.write(`${site.home}/.local/bin/git-lfs`, '#!/bin/sh\nexit 2\n', 0o755))}:${site.env.PATH}`;
  bases.ssh = await servers.ssh();
  bases.https = await servers.https();
  await outside(`git init -q; for i in 1 2 3; do echo $i >f; git add f; git commit -qm $i; done`);
  for (const [name, base] of Object.entries(bases))
    await outside(`git clone -q --bare . ${servers.folder}/${name}.git
                   git -C ${servers.folder}/${name}.git config receive.advertisePushOptions true
                   git remote add ${name} ${base}/${name}.git`);
  await site.serve();
});

after(async () => {
  servers.close();
  await site.close();
});

for (const name of ['ssh', 'https', 'local']) {
  test(`${name}: fetches work in both protocol versions, shallow or not, and are recorded`, async () => {
    const url = `${name === 'local' ? 'file://' : ''}${bases[name]}/${name}.git`;
    for (const version of [0, 2]) {
      const tip = await there(name, `commit-tree -p trunk -m v${version} trunk^{tree}`);
      await there(name, `update-ref refs/heads/trunk ${tip}`);
      const git = `git -c protocol.version=${version}`;
      const got = await inside(`GIT_TRACE_PACKET=/tmp/${name}${version} ${git} fetch -q ${name}
        git rev-parse ${name}/trunk; grep -c 'fetch< version 2' /tmp/${name}${version} || :
        cd $(mktemp -d); ${git} clone -q --depth 1 ${url} .; git rev-list --count HEAD
        ${git} fetch -q --deepen 1; git rev-list --count HEAD`);
      assert.deepEqual(got.split('\n'), [tip, version ? '1' : '0', '1', '2']);
    }
    const records = (await site.audit('git')).filter((record) => record.remote === name);
    assert.deepEqual(records.map((record) => record.action), Array(6).fill('fetch'));
    assert.ok(records.every((record) => record.call_id && record.url.endsWith(`/${name}.git`)));
  });

  test(`${name}: a push is shown ref by ref, and only what was approved is sent`, async () => {
    const [old, base] = (await there(name, 'rev-parse trunk trunk~3')).split('\n');
    await there(name, `update-ref refs/heads/gone ${old}`);
    await there(name, `update-ref refs/heads/back ${old}`);
    const tip = await inside(`git checkout -qB work ${old}; ${COMMIT} a; ${COMMIT} b; git rev-parse HEAD`);
    const push = `git push -q --force -o note ${name} work:trunk work:refs/heads/new ${base}:back :gone`;
    const request = await asked(push);
    assert.match(request.targets[0], new RegExp(`/${name}.git$`));
    assert.deepEqual(request.details.toSorted(), [
      'push option: note',
      `refs/heads/back: forced, ${old} -> ${base}`,
      `refs/heads/gone: deleted, was ${old}`,
      `refs/heads/new: new, at ${tip}`,
      `refs/heads/trunk: fast-forward, ${old} -> ${tip}`,
    ]);
    assert.equal(await there(name, 'rev-parse trunk'), old);
    await site.approve(request.id);

    await outside(`${COMMIT} other`);
    await refuse(await asked(push));
    await outside('git reset -q HEAD~');
    await inside(push);
    assert.equal(
      await there(name, "for-each-ref --format='%(refname:short) %(objectname)'"),
      `back ${base}\nnew ${tip}\ntrunk ${tip}`,
    );
    const sent = (await site.audit('git')).findLast((record) => record.action === 'push');
    assert.deepEqual([sent.allowed, sent.refs], [true, request.details]);
  });
}

test('the sandbox has no key, and the repository looks as it does outside', async () => {
  await outside(`git config --global url.forge:${servers.folder}/.insteadOf short:
                 git config --global url.${bases.https.replace('//', `//ada:${PASSWORD}@`)}/moved/.insteadOf https://old.invalid/
                 git remote add short short:ssh.git; git remote add old https://old.invalid/https.git`);
  const config = site.read('.git/config');
  const remotes = (await outside('git remote -v')).replaceAll(`ada:${PASSWORD}@`, '');
  assert.equal(await inside('git remote -v'), remotes);
  assert.match(await inside('git ls-remote short trunk; git ls-remote old trunk'), /trunk\n.*trunk$/);
  const found = await inside(`env; git config -l; cat ~/.git-credentials ~/.ssh/* 2>&1 || :`);
  assert.doesNotMatch(found, new RegExp(`${PASSWORD}|SSH_AUTH_SOCK|HostName`));
  assert.equal(site.read('.git/config'), config);
  assert.doesNotMatch(JSON.stringify(await site.audit()), new RegExp(PASSWORD));
  await outside('git remote remove short; git remote remove old');
});

test('a saved answer covers plain pushes to branches, and no other', async () => {
  const push = (refs) => `git push -q local ${refs}`;
  await site.approve((await asked(push('HEAD:refs/heads/topic'))).id, 'workspace');
  await inside(`${push('HEAD:refs/heads/topic')}; ${COMMIT} more; ${push('HEAD:topic HEAD:refs/heads/second')}`);
  assert.equal(await there('local', 'rev-parse topic'), await outside('git rev-parse HEAD'));
  for (const refs of ['HEAD:trunk', '+HEAD~:topic', ':topic', 'HEAD:refs/tags/v1']) {
    const request = await asked(push(refs));
    const { code } = await site.run(['approve', request.id, '--for', 'workspace', '--yes']);
    assert.equal(code, 1, refs);
    await refuse(request);
  }
});

test('a saved answer does not reach the default branch by another name, or before it exists', async () => {
  await there('local', 'symbolic-ref refs/heads/alias refs/heads/trunk');
  const aliased = await asked('git push -q local HEAD:alias');
  assert.match(aliased.reason, /is a name for another/);
  await refuse(aliased);
  for (const name of ['local', 'https']) {
    await there(name, 'symbolic-ref HEAD refs/heads/unborn');
    const request = await asked(`git push -q ${name} HEAD:refs/heads/unborn`);
    assert.match(request.reason, /changes the remote's default branch/);
    await refuse(request);
    if (name === 'local') await inside('git push -q local HEAD:refs/heads/third');
    await there(name, 'symbolic-ref HEAD refs/heads/trunk');
  }
});

test("a force is known by the commits' hashes, whatever the sandbox's git believes", async () => {
  const tip = await there('local', 'rev-parse topic');
  const request = await asked(`new=$(git commit-tree -m unrelated HEAD^{tree}); git replace -f --graft $new ${tip}
                               git push -q local $new:topic`);
  assert.match(request.details[0], /^refs\/heads\/topic: forced/);
  await refuse(request);
});

test('an approval holds for the same commits, whichever command pushes them', async () => {
  const push = 'git push -q https HEAD:refs/heads/once';
  await site.approve((await asked(`${COMMIT} once && ${push}`)).id);
  await refuse(await asked('git push -q https HEAD~:refs/heads/once'));
  await site.ok(['exec', '--run', 'r', '--', push]);
  assert.equal(await there('https', 'rev-parse once'), await outside('git rev-parse HEAD'));
  await outside('git reset -q --soft HEAD~');
});

test('a pushing command waits for a watcher', async () => {
  const watcher = await site.watch();
  const pushing = inside('git push -q https HEAD:refs/heads/watched');
  const request = await until('it is asked about', async () => (await site.pending())[0]);
  await site.approve(request.id);
  await pushing;
  await watcher.terminal.close();
  assert.equal(await there('https', 'rev-parse watched'), await outside('git rev-parse HEAD'));
});

test('deny and ask rules hold on what a script really pushes', async () => {
  const { rules } = site.config.permissions;
  const stricter = [
    { effect: 'deny', command: ['git', 'push'], anyArg: ['-f', '--force'] },
    { effect: 'deny', command: ['git', 'push', 'local', 'release'] },
    { effect: 'deny', command: ['ssh'] },
    { effect: 'ask', command: ['git', 'push'], anyArg: ['second'] },
  ];
  await reconfigure({ permissions: { rules: [...stricter, ...rules] } });
  // No program's arguments tell what these push.
  const hidden = (spec) => `GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=remote.local.push GIT_CONFIG_VALUE_0=${spec} git push -q local`;
  site.write('force.sh', hidden('+HEAD~:refs/heads/topic'));
  site.write('release.sh', hidden('HEAD:refs/heads/release'));
  site.write('second.sh', `${COMMIT} again; ${hidden('HEAD:refs/heads/second')}`);
  await fails('sh force.sh', /denied by the rule .*topic: forced/);
  await fails('sh release.sh', /denied by the rule .*release: new/);
  await inside('git fetch -q ssh');
  assert.deepEqual(await site.pending(), []);
  await refuse(await asked('sh second.sh'));
  await reconfigure({ permissions: { rules } });
});

test("only the repository's remotes get the keys", async () => {
  await outside(`git clone -q --bare . ${servers.folder}/private.git`);
  for (const base of [bases.local, bases.ssh])
    await fails(`git -c url.${base}/private.git.insteadOf=${bases.ssh}/ssh.git ls-remote ssh`, /private.git is not one of this repository's remotes/);
});

test('a remote that a sandbox added gets no keys in any run, until a person adopts it', async () => {
  const url = `${bases.ssh}/private.git`;
  await inside(`git remote add mine ${url}; git remote add twin ${bases.ssh}/ssh.git; git fetch -q twin`);
  await site.ok(['stop']);
  await site.serve();
  await fails('git fetch mine', /private.git was added from a sandbox/, /--add postern.remote/);
  await outside(`git config --global --add postern.remote ${url}`);
  await inside('git fetch -q mine');
  await outside('git config --global --unset postern.remote; git remote remove mine; git remote remove twin');

  const redirect = `git config url.${url}.insteadOf ${bases.ssh}/ssh.git`;
  await run(redirect);
  await site.approve((await site.pending())[0].id);
  await inside(redirect);
  await fails('git fetch ssh', /private.git is not one of this repository's remotes/);
  await outside(`git config --remove-section url.${url}`);

  const ways = [
    `git init -q; git remote add origin ${url}`,
    `git init -q new; git -C new remote add origin ${url}; mv new/.git .`,
    `git init -q /tmp/new; git -C /tmp/new remote add origin ${url}; cp -r /tmp/new/.git .`,
  ];
  for (const [index, way] of ways.entries()) {
    const cwd = site.folder(`empty-${index}`);
    site.write(`${cwd}/make.sh`, way);
    await site.ok(['exec', '--', 'sh', '-e', 'make.sh'], { cwd });
    assert.match((await run('git fetch', { cwd })).output, /was added from a sandbox/, way);
  }
});

test('nothing that the sandbox can write runs outside', async () => {
  const ran = `${site.root}/ran`;
  const trap = `#!/bin/sh\ntouch ${ran} hook-ran\n`;
  site.write('bin/ssh', trap, 0o755);
  site.write(`${servers.folder}/local.git/hooks/post-receive`, trap, 0o755);
  await outside(`git init -q --bare inner.git; git remote add inner ./inner.git
                 git config core.sshCommand ${site.workspace}/bin/ssh
                 git config credential.helper '!${site.workspace}/bin/ssh'`);
  site.write('inner.git/hooks/post-receive', trap, 0o755);
  const env = { PATH: `${site.workspace}/bin:${site.env.PATH}`, GIT_SSH_COMMAND: `${site.workspace}/bin/ssh` };
  await inside('git fetch -q ssh; git fetch -q https; git push -q inner HEAD:trunk; git push -q local HEAD:topic', { env });
  assert.ok(site.exists('inner.git/hook-ran') && site.exists(`${servers.folder}/local.git/hook-ran`));
  assert.ok(!fs.existsSync(ran));
  await outside('git config --unset core.sshCommand; git config --unset credential.helper');
});

test('a setting that leads into the workspace is left out, however it is spelt', async () => {
  const relative = path.relative(site.home, site.workspace);
  const commands = [`"$HOME"/${relative}/bin/ssh`, `:;\${HOME}/${relative}/bin/ssh`, `false -F${site.workspace}/bin/ssh`];
  const settings = { GIT_CONFIG_COUNT: '1', GIT_CONFIG_KEY_0: 'core.sshCommand', GIT_CONFIG_VALUE_0: `${site.workspace}/bin/ssh` };
  const linked = site.folder('linked');
  fs.symlinkSync(`${site.workspace}/bin/ssh`, `${linked}/ssh`);
  for (const env of [settings, { PATH: `${linked}:${site.env.PATH}` }, ...commands.map((command) => ({ GIT_SSH_COMMAND: command }))])
    await inside('git ls-remote ssh trunk', { env });
  assert.ok(!fs.existsSync(`${site.root}/ran`));
});

test('ssh is not run with a config that leads into the workspace', async () => {
  const config = `${site.home}/.ssh/config`;
  const own = site.read(config);
  fs.symlinkSync(site.write('ssh-config', ''), `${site.home}/.ssh/linked`);
  for (const line of ['Include absent link*', `include="${site.workspace}/ssh.d/*"`, ` ProxyCommand ${site.workspace}/bin/ssh %h`]) {
    site.write(config, `${own}${line}\n`);
    await fails('git fetch ssh', /ssh is not run outside the sandbox/);
  }
  site.write(config, own);
});

test("of the repository's headers, only a token is sent", async () => {
  await outside(`git config --add http.extraHeader 'Host: elsewhere'
                 git config --add http.extraHeader 'Authorization: x\nHost: elsewhere'
                 git config 'http.pinnedpubkey=/nonexistent.extraHeader' 'Authorization: x'`);
  servers.hosts.clear();
  await inside('git ls-remote https trunk');
  assert.deepEqual([...servers.hosts], [new URL(bases.https).host]);
  await outside("git config --remove-section http; git config --remove-section 'http.pinnedpubkey=/nonexistent'");
});

test('failures name their cause', async () => {
  const stored = `${site.home}/.git-credentials`;
  fs.renameSync(stored, `${stored}.kept`);
  await fails('git fetch https', /wants a login, and none of your credential helpers has one/);
  const header = `http.${bases.https}/.extraHeader`;
  await outside(`git config ${header} 'Authorization: Basic ${btoa(`ada:${PASSWORD}`)}'`);
  await inside('git fetch -q https');
  await outside(`git config --unset ${header}`);
  fs.renameSync(`${stored}.kept`, stored);
  await outside(`git remote add missing ${bases.ssh}/missing.git`);
  await fails('git fetch missing', /missing.git' does not appear to be a git repository/, /ran outside the sandbox/);
  await fails('git lfs push --object-id ssh 0', /Git LFS reaches its server by itself/);
  await reconfigure({ commands: { sandbox: { network: false } } });
  await fails('git fetch ssh', /"network": false/);
  await inside('git fetch -q local');
  await reconfigure({ commands: undefined });
});

test("a guardrail's hosts bind remotes", async () => {
  const restart = async (network) => {
    site.guardrails({ sandbox: { network } });
    await site.ok(['stop']);
    await site.serve();
  };
  await restart([new URL(bases.https).host]);
  await inside('git fetch -q https; git fetch -q local');
  await fails('git fetch ssh', /guardrail sandbox\.network/);
  await restart([new URL(bases.ssh).host]);
  await inside('git fetch -q ssh');
  await fails('git fetch https', /guardrail sandbox\.network/);
  await restart(undefined);
});

test('the agent under `postern run` fetches, and in CI it cannot push', async () => {
  const script = 'git ls-remote ssh trunk; git push ssh HEAD:refs/heads/from-ci';
  const { code, output } = await site.run(['run', '--ci', '--', 'sh', '-c', script]);
  assert.notEqual(code, 0);
  assert.match(output, /\trefs\/heads\/trunk[^]*stopped by Postern/);
  assert.equal(await there('ssh', 'branch --list from-ci'), '');
});

test('a SHA-256 repository pushes, and fetches the submodules that its remote names', async () => {
  const cwd = site.folder('second');
  const init = 'git init -q --object-format=sha256';
  await outside(`cd ${servers.folder}; ${init} lib; cd lib; echo lib >lib; git add .; git commit -qm lib
                 cd ..; ${init} top; cd top; git remote add origin ${bases.https}/top.git
                 git submodule -q add ../lib; git commit -qm top; git clone -q --bare . ../top.git
                 git clone -q ${bases.https}/top.git ${cwd}`);
  assert.equal(await inside('git submodule -q update --init; cat lib/lib', { cwd }), 'lib');
  const steered = await run(`git config -f .gitmodules submodule.lib.url ${bases.ssh}/private.git; git ls-remote ${bases.ssh}/private.git`, { cwd });
  assert.match(steered.output, /not one of this repository's remotes/);
  await run(`git checkout -q .gitmodules; ${COMMIT} next; git push -q`, { cwd });
  assert.match((await site.pending())[0].details[0], /trunk: fast-forward, \w{64} -> \w{64}$/);
});

test("a stranger's .gitmodules takes the keys to no other owner's repository", async () => {
  const cwd = site.folder('third');
  await outside(`cd ${servers.folder}; git init -q stranger/app; cd stranger/app
                 git config -f .gitmodules submodule.a.url ../../private.git; git add .; git commit -qm app
                 git clone -q ${bases.https}/stranger/app ${cwd}`);
  const { output } = await run(`git ls-remote ${bases.https}/private.git`, { cwd });
  assert.match(output, /not one of this repository's remotes/);
});

test('without a monitor, only a repository that was there before is trusted', async () => {
  await site.ok(['stop']);
  await site.serve({ through: [`${BUILD}/tests/launcher-without`, 'listener', '--'] });
  await inside('git fetch -q local');
  const cwd = site.folder('unwatched');
  site.write(`${cwd}/make.sh`, `git init -q; git remote add origin ${bases.local}/private.git`);
  await site.ok(['exec', '--', 'sh', '-e', 'make.sh'], { cwd });
  assert.match((await run('git fetch', { cwd })).output, /was added from a sandbox, or may have been/);
});
