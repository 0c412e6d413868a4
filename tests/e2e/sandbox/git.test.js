// Git in a sandbox makes the commits that it would make outside, or fails.
import { assert } from '../harness/index.js';
import { execArguments, inHome, inside, outside } from '../harness/inside.js';

const IDENTITY = '[user]\nname = Ada\nemail = ada@example.com\n';
const AT_ONE_TIME = 'export GIT_AUTHOR_DATE="1700000000 +0000" GIT_COMMITTER_DATE="1700000000 +0000"';

function makeRepository(site, settings = '') {
  site.write(`${site.home}/.gitconfig`, IDENTITY + settings);
  outside(site, 'echo a >f; git init -q -b main; git add .; git commit -qm a');
}

inHome("a commit is the same as outside, with all of the user's settings", async (site) => {
  makeRepository(site);
  const files = {
    '.gitconfig': `\uFEFF${IDENTITY}[core] autocrlf = input ; why\r\n\thooksPath = ~/dots/hooks\r
[include]\npath = dots/more\n[includeIf "gitdir/i:~/APP/"]\npath = ~/dots/work
[includeIf "onbranch:other"]\npath = dots/never\n[commit]\nverbose\n`,
    'dots/more': `[filter "upper"]\nclean = "tr a-z \\\nA-Z"\n[alias]
save = "!f() { git add . && git commit -qm \\"$1\\"; }; f" # saves\n`,
    'dots/work': '[user]\nemail = "ada@work.example"\n[core]\nexcludesFile = ~/dots/ignore\n',
    'dots/never': '[user]\nname = Wrong\n',
    'dots/ignore': '*.log\n',
    '.config/git/attributes': '*.up filter=upper\n',
    'app/a.up': 'text\n',
    'app/crlf.txt': 'one\r\n',
    'app/noise.log': '',
  };
  for (const [name, text] of Object.entries(files)) site.write(`../${name}`, text);
  site.write('../kept/sign', '#!/bin/sh\necho "\nHooked: yes" >>"$1"\n', 0o755);
  site.folder('home/dots/hooks');
  site.link('../dots/hooks/commit-msg', '../../kept/sign');
  const commit = `${AT_ONE_TIME}; git save second; git log -1 --format='%H %an %ae %B' --name-only
                  git show HEAD:a.up; git reset -q HEAD~`;
  const expected = outside(site, commit);
  assert.match(expected, /Ada ada@work.example second\s+Hooked: yes\s+a.up\ncrlf.txt\nTEXT\n$/);
  assert.equal(await inside(site, commit), expected);
});

const unreachable = {
  'a filter': 'git config --global filter.x.clean ~/private/program; echo "f filter=x" >.gitattributes',
  "a repository's filter": 'git config filter.x.clean ~/private/program; echo "f filter=x" >.gitattributes',
  'a linked hook': 'ln -s ~/private/program .git/hooks/pre-commit',
  "a repository's hooks folder": 'cp ~/private/program ~/private/commit-msg; git config core.hooksPath ~/private',
  'a signing key': `git config --global commit.gpgsign true; git config --global gpg.program ~/private/program`,
};
for (const [name, setUp] of Object.entries(unreachable))
  inHome(`a commit fails when it needs ${name} that is outside`, async (site) => {
    makeRepository(site);
    site.write('../private/program', '#!/bin/sh\necho ran\n', 0o755);
    outside(site, setUp);
    await inside(site, `echo b >>f; no 'git commit -qam b'; no 'grep ran ~/private/program'`);
    assert.equal(outside(site, 'git log --format=%s'), 'a\n');
  });

inHome('what git cannot sign fails, with one note that names the setting', async (site) => {
  makeRepository(site);
  outside(site, 'git config --global commit.gpgSign true; git config --global tag.gpgSign true');
  outside(site, "mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id");
  const ssh = '-c gpg.format=ssh -c user.signingKey';
  const commit = 'commit --allow-empty -m b';
  for (const words of [
    commit,
    `${ssh}=$HOME/.ssh/id.pub ${commit}`,
    'tag -m b v1',
    `${ssh}='key::${site.read('../.ssh/id.pub').trim()}' ${commit}`,
    `${ssh}=k -c gpg.ssh.program=/opt/vault/sign ${commit}`,
    `-c gpg.format=ssh -c gpg.ssh.defaultKeyCommand='ssh-add -L' ${commit}`,
  ]) {
    const { stderr } = await site.run(execArguments(site, `git ${words}`));
    assert.match(stderr, /Git could not sign, as commit\.gpgSign.*exec --outside/, words);
    assert.doesNotMatch(stderr, /The sandbox (protects|keeps out)|sandbox\.read/, words);
  }
  assert.equal(outside(site, 'git log --format=%s; git tag'), 'a\n');
  await inside(site, `git ${commit} --no-gpg-sign; git tag --no-sign -m b v1`);

  await site.ok(['exec', '--', 'git config --global commit.gpgSign false']);
  assert.equal(await inside(site, 'git commit -q --allow-empty -m c; git log --format=%s'), 'c\nb\na\n');
  assert.equal(outside(site, 'git config commit.gpgSign'), 'true\n');
});

inHome("git's logins stay out", async (site) => {
  makeRepository(
    site,
    `[credential]\nhelper = "!echo password=PLANTED"\n[http]\nextraHeader = X: PLANTED
[url "https://PLANTED@git.example/"]\ninsteadOf = g:\n[github]\ntoken = PLANTED
[sendemail]\nsmtpPass = PLANTED\n[lfs]\nurl = https://me:PLANTED@lfs.example/a
[alias]\nst = status\nup = !curl -H 'Authorization: Bearer PLANTED0123456789abcdef'\n`,
  );
  const seen = await inside(site, 'git config -l; cat /postern-sandbox/git*');
  assert.doesNotMatch(seen, /PLANTED/);
  assert.match(seen, /lfs.url=https:\/\/lfs.example\/a\nalias.st=status\n/);
});

inHome('in a folder of a repository, the rest is readable but for its secrets', async (site) => {
  site.write('packages/core/a', 'a');
  site.write('packages/api/.env.example', 'plain');
  site.write('.gitignore', 'node_modules\n');
  site.write('.env', 'TRACKED=private');
  makeRepository(site);
  for (const name of ['packages/.env.local', 'packages/api/deep/.env', 'infra/.aws/k', 'infra/a.pem'])
    site.write(name, 'private');
  site.write('node_modules/.bin/tool', '#!/bin/sh\necho from the top', 0o755);
  site.write('packages/core/package.json', '{}');
  site.write('package.json', '{"workspaces": ["packages/*"]}');
  site.configure({ permissions: { protect: ['*.pem'] } });
  site.workspace += '/packages/core';
  const output = await inside(
    site,
    `no 'grep -r --exclude-dir=.git private ../..'; grep -q plain ../api/.env.example
     no 'echo x >../../f'; no 'mkdir ../new'; no 'git config core.pager x'
     no ': >../../.git/hooks/pre-commit'
     echo b >>a; git add -A; git commit -qm b; npx --no tool`,
  );
  assert.equal(output, 'from the top\n');
  assert.equal(
    outside(site, 'git show --name-only --format='),
    'package.json\npackages/core/a\npackages/core/package.json\n',
  );
});

inHome('a repository at the top of the home is not shown', async (site) => {
  site.write('../notes.txt', 'private');
  outside(site, 'git init -q ~');
  await inside(site, `no 'cat ../notes.txt'; no 'git status'`);
});

const ADD_SUBMODULE = `git init -q ../lib; git -C ../lib commit -qm a --allow-empty
                       git -c protocol.file.allow=always submodule -q add ../lib libs/one`;

inHome('git works in a submodule, whose hooks stay protected', async (site) => {
  makeRepository(site);
  outside(site, ADD_SUBMODULE);
  const script = `own=$(git rev-parse --git-dir); git commit -qm b --allow-empty
                  no ': >$own/hooks/pre-commit'; no 'git config core.pager x'`;
  await inside(site, `cd libs/one; ${script}`);
  site.workspace += '/libs/one';
  await inside(site, script);
  assert.equal(outside(site, 'git log --format=%s'), 'b\nb\na\n');
});

inHome('hundreds of submodules and worktrees cost no mounts, and stay protected', async (site) => {
  makeRepository(site);
  outside(site, 'git worktree add -q ../linked');
  const count = 'wc -l </proc/self/mountinfo';
  const few = Number(await inside(site, count));
  for (let i = 0; i < 300; i++)
    for (const name of [`modules/m${i}/config`, `modules/m${i}/hooks/a`, `worktrees/w${i}/commondir`])
      site.write(`.git/${name}`, '../..\n');
  const script = `cd $(git rev-parse --git-common-dir)
    for f in modules/m7/config modules/m7/hooks/b worktrees/w7/config.worktree \\
             worktrees/linked/commondir; do no 'echo x >$f'; done
    for f in modules modules/m7 worktrees worktrees/linked; do no 'mv $f moved'; done
    cd - >/dev/null; echo b >>f; git commit -qam b; ${count}`;
  assert.ok(Number(await inside(site, script)) <= few);
  await inside(site, script, { cwd: `${site.home}/linked` });
  assert.equal(outside(site, 'git log --format=%s linked'), 'b\na\n');
});
