// Secret files are masked at any depth, and stay masked whatever the user or the sandbox does.
import { once } from 'node:events';
import { assert, assertOk, text, until } from '../harness/index.js';
import { execArguments, inHome, inside, outside } from '../harness/inside.js';

const NEWCOMERS = ['.env', 'api/.env', 'moved/in/.env.local', 'keys/a.pem'];

// Each way in which a secret comes to be where it was not, or is replaced.
function saveFromOutside(site) {
  outside(
    site,
    `sed -i s/A=/B=/ .env; mkdir -p api keys ../made/in; echo PLANTED >api/.env; echo PLANTED >keys/a.pem
     echo PLANTED >../made/in/.env.local; mv ../made moved`,
  );
}

inHome('secrets are masked at any depth, and can be neither uncovered nor destroyed', async (site) => {
  site.configure({ permissions: { protect: ['*.pem', 'deploy/*/private'] } });
  const secrets = ['a/b/c/.env', 'a/.env.local', 'a b\n[x]/.ENV', 'a/b/.aws/credentials', 'z/k.pem'];
  secrets.push('deploy/eu/private/x', 'cache/.env', 'node_modules/.env', 'linked/real');
  secrets.push('a/.env~', 'a/#.env.local#');
  for (const name of secrets) site.write(name, 'K=PLANTED\n');
  for (const name of ['a/.env.example', 'node_modules/p/.env']) site.write(name, 'K=public\n');
  for (const name of ['cache/CACHEDIR.TAG', 'node_modules/p/package.json']) site.write(name, '');
  site.link('linked/.env', 'real');
  outside(site, 'git init -q');
  const seen = await inside(
    site,
    `no 'grep -r PLANTED .'; cat a/b/c/.env a/.env.example node_modules/p/.env
     no 'mv a/b/c/.env x'; no 'mv a/b/c x'; no 'mv a node_modules/p'; no 'ln a/b/c/.env x'; no 'echo >a/b/c/.env'
     git clean -qfdx || true; rm -rf ./* || true; no 'grep -r PLANTED .'`,
  );
  assert.match(seen, /^# Masked by Postern.*\n#.*allowEnvFiles.*\nK=public\nK=public\n$/);
  for (const name of secrets) assert.equal(site.read(name), 'K=PLANTED\n', name);
  assert.ok(!site.exists('node_modules/p'));
});

inHome('a secret that appears or is replaced is masked for what already runs', async (site) => {
  site.configure({ permissions: { protect: ['*.pem'] } });
  site.write('.env', 'A=PLANTED\n');
  outside(site, 'git init -q');
  site.fixture('fx');
  const waiter = (name) => `touch ${name}; until [ -e saved ]; do sleep 0.05; done
    while grep -qs PLANTED ${NEWCOMERS.join(' ')}; do sleep 0.05; done; git status --short -uall`;
  const agent = await site.agent();
  const serverReads = async (path) => text(assertOk(await agent.call('fx__read', { do: 'readFile', at: path })));
  assert.doesNotMatch(await serverReads('.env'), /PLANTED/);
  const running = [inside(site, waiter('command')), site.ok(['run', '--', 'sh', '-c', waiter('agent')])];
  await until('both run', () => site.exists('command') && site.exists('agent'));

  saveFromOutside(site);
  await inside(site, "no 'grep -r PLANTED .'");
  site.write('saved', '');
  for (const status of await Promise.all(running)) assert.doesNotMatch(status, /\.env|\.pem/);
  for (const name of NEWCOMERS)
    await until(`the server loses ${name}`, async () => !/PLANTED/.test(await serverReads(name)));
  assert.match(await serverReads('api/.env'), /Masked by Postern/);
});

inHome('masks outlast the reviewer', async (site) => {
  site.write('.env', 'A=PLANTED\n');
  const script = `touch started; until [ -e saved ]; do sleep 0.05; done
                  while grep -qs PLANTED .env api/.env; do sleep 0.05; done`;
  const command = site.spawn(execArguments(site, script));
  const ended = once(command, 'exit');
  await until('it runs', () => site.exists('started'));
  for (const pid of await site.pids('reviewer')) process.kill(pid, 'SIGKILL');
  saveFromOutside(site);
  site.write('saved', '');
  assert.deepEqual(await ended, [0, null]);
  await inside(site, "no 'grep -r PLANTED api moved .env'");
});

inHome('a tracked secret looks unchanged, whatever form the index has', async (site) => {
  const forms = {
    plain: 'git init -q',
    v4: 'git init -q; git config index.version 4',
    split: 'git init -q; git config core.splitIndex true; git config splitIndex.maxPercentChange 100',
    sha256: 'git init -q --object-format=sha256',
    all: 'git init -q --object-format=sha256; git config index.version 4; git config core.splitIndex true',
  };
  site.write('../.gitconfig', '[user]\nname = Ada\nemail = ada@example.com\n');
  for (const [name, init] of Object.entries(forms))
    outside(
      site,
      `mkdir -p ${name}/api; cd ${name}; ${init}; seq 200 | xargs touch; echo a >f; echo A=1 >.env; echo B=1 >api/.env
       git add .; git commit -qm a; seq -f K%g=PLANTED 9000 >api/.env; chmod +x api/.env; git commit -qam b
       git branch base; echo A=PLANTED >.env; echo PLANTED >api/.env.local`,
    );
  await inside(
    site,
    `for name in ${Object.keys(forms).join(' ')}; do cd $name
       test -z "$(git status --short | tee /dev/stderr)"
       echo b >>f; git stash -q; git stash pop -q; git add -A; git commit -qam c
       git checkout -q base; touch g; git add -A; git commit -qm d; git checkout -q -; git rebase -q base; cd ..
     done`,
  );
  for (const name of Object.keys(forms)) {
    assert.equal(outside(site, `cd ${name}; git diff --name-only HEAD~2 HEAD`), 'f\ng\n', name);
    assert.equal(outside(site, `cd ${name}; git status --short`), ' M .env\n?? api/.env.local\n', name);
  }
});

inHome("an env file is masked once it holds something of the user's", async (site) => {
  site.write('.env.example', 'KEY=\n');
  assert.equal(await site.ok(['exec', '--', 'cp .env.example .env && sleep 0.1 && cat .env']), 'KEY=\n');
  assert.equal(await site.ok(['exec', '--', 'cat .env']), 'KEY=\n');
  await inside(
    site,
    `mkdir api gone; echo A=1 >api/.env; sleep 0.1; echo B=1 >>api/.env; sed -i s/1/2/ api/.env; cp api/.env gone
     (echo A=1; sleep 0.1; echo B=1) >gone/.env.local; sleep 0.1; grep -q B=1 gone/.env.local; rm -r gone`,
  );
  await site.ok(['stop']);
  assert.equal(await site.ok(['exec', '--', 'echo C=1 >>api/.env; cat api/.env']), 'A=2\nB=2\nC=1\n');
  outside(site, 'echo KEY=PLANTED | tee -a .env >>api/.env');
  await inside(site, "no 'grep PLANTED .env api/.env'");
  assert.notEqual((await site.run(['exec', '--', 'cat .env'])).code, 0);
});
