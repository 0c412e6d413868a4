// Protected files are refused as they are written, and git's everyday work goes on around them.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { BUILD, assert, scenario } from '../harness/index.js';

const needsNamespaces = {
  skip: spawnSync('unshare', ['-Urm', 'true']).status !== 0 && 'this machine refuses user namespaces',
};
const NO = 'no() { if (eval "$1") 2>/dev/null; then echo "worked: $1"; exit 1; fi; }';
const SETTINGS = '.vscode/settings.json';

// As the user, with no sandbox.
const outside = (site, body) =>
  execFileSync('bash', ['-ec', body], {
    cwd: site.workspace,
    env: { ...site.env, HOME: site.home },
    encoding: 'utf8',
    stdio: 'pipe',
  });

// In a script, so that the sandbox and not the check of its words is what stops it.
const command = (site, body) => ['exec', '--', `bash -e ${site.write('../scripts/job.sh', `${NO}\n${body}\n`)}`];
const inside = (site, body) => site.ok(command(site, body));
const tried = (site, body) => site.run(command(site, body));

function prepare(site) {
  site.fullMode();
  site.configure({ commands: { sandbox: { read: [site.folder('scripts')] } } });
  site.write('../home/.gitconfig', '[user]\nname = T\nemail = t@example.com\n[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always\n');
  site.write(SETTINGS, '{"tab":2}');
  site.write('.husky/pre-commit', 'true\n');
  site.write('tools/hooks/post-merge', 'true\n', 0o755);
  site.write('team.conf', '');
  site.write('a', 'a\n');
  site.write('kept', '');
  site.write('z/z', 'z\n', 0o755);
  outside(site, `git init -q; git add .; git commit -qm first
    git remote add origin https://example.com/a.git
    git config core.hooksPath tools/hooks; git config include.path ../team.conf`);
}

async function noWayIn(site) {
  outside(site, `mkdir shared; echo true >shared/envrc; ln -s shared/envrc .envrc; ln .git/config twin
    git worktree add -q ../unseen`);
  const config = site.read('.git/config');
  await inside(site, `
    mkdir -p deep/er/.claude ready; echo {} >ready/tasks.json
    no 'echo {} >deep/er/.mcp.json'; no 'echo {} >deep/er/.claude/settings.json'
    no 'echo x >>${SETTINGS}'; no 'rm ${SETTINGS}'; no 'ln ${SETTINGS} second'; no 'mv .vscode away'
    no 'mv ready deep/.vscode'; no 'ln -s ../ready deep/.vscode'; no 'mv .git away'
    no 'echo x >>shared/envrc'; no 'mv shared away'; no 'echo x >>twin'
    no 'echo x >tools/hooks/pre-push'; no 'chmod -x tools/hooks/post-merge'; no 'mv tools away'
    no 'echo x >>team.conf'; no 'echo x >.git/hooks/pre-commit'; no 'echo x >.git/commondir'
    no 'git config core.fsmonitor x'; no 'git remote set-url origin https://example.org/b'
    no 'git remote remove origin'; no 'echo x >>.git/config'
    git worktree prune 2>/dev/null; no 'rm -r .git/worktrees/unseen'; git gc -q 2>/dev/null
    exec 3>.git/config.lock; cat .git/config >&3; mv .git/config.lock .git/config
    printf '[core]\\nfsmonitor = x\\n' >&3`);
  assert.equal(site.read('.git/config'), config);
  assert.equal(outside(site, 'git -C ../unseen status --short'), '');

  const { output } = await tried(site, `mkdir -p p q/.git; echo 'gitdir: /tmp/x' >p/.git
    printf '[core]\\nfsmonitor = x\\n' >q/.git/config; echo {} >.mcp.json`);
  assert.match(output, /\.mcp\.json: it is protected: agents' and editors' settings/);
  assert.match(output, /q\/\.git\/config is protected.*core\.fsmonitor/);
  assert.deepEqual(['p/.git', 'q/.git/config', '.mcp.json'].filter((name) => site.exists(name)), []);
  assert.match(JSON.stringify(await site.audit()), /\.mcp\.json may not be changed/);
}

async function gitWorks(site) {
  const { code, output } = await tried(site, `
    git clone -q . up; git remote add up "$PWD/up"; git fetch -q up; git branch -qu up/main
    git config pull.rebase true; git remote remove up
    git worktree add -q .claude/worktrees/w; git -C .claude/worktrees/w commit -q --allow-empty -m w
    test -z "$(git -C .claude/worktrees/w status --short)"; no 'echo x >>.claude/worktrees/w/${SETTINGS}'
    git worktree move .claude/worktrees/w w; git worktree remove w
    git submodule -q add "$PWD/up" lib/config; test -e lib/config/${SETTINGS}
    git submodule -q deinit -f lib/config; git submodule -q update --init; git rm -qf lib/config
    git init -q fresh; no 'echo {} >fresh/.mcp.json'; git init -q --bare bare.git; git push -q bare.git main
    cp -a up copy; diff -r up copy; git -C copy diff --quiet
    mkdir -p node_modules/.p/.vscode; echo {} >node_modules/.p/.vscode/tasks.json; mv node_modules/.p node_modules/p
    rm -rf up copy fresh bare.git node_modules .git/modules .gitmodules; git reset -q`);
  assert.equal(code, 0, output);
  assert.deepEqual(output.trim().split('\n').map((line) => line.match(/([^/]*): it is protected/)?.[1] ?? line), ['settings.json', '.mcp.json']);
}

async function allOrNothing(site) {
  outside(site, `git switch -qc topic; echo b >a; git rm -qr z; mkdir .b; echo n >.b/n; ln -s a .a
    echo false >.husky/pre-commit; git add .a .b a .husky; git commit -qm topic; git switch -q main
    echo m >m; git add m; git commit -qm m; echo unsaved >>kept`);
  const state = () => outside(site, 'git status --short --branch; git rev-parse HEAD; git diff; stat -c %a z/z');
  const before = state();
  for (const verb of ['switch topic', 'merge -m merged topic', 'cherry-pick topic']) {
    const { code, output } = await tried(site, `git ${verb}`);
    assert.notEqual(code, 0, verb);
    assert.match(output, /\.husky\/pre-commit: it is protected/, verb);
    assert.match(output, /were put back/, verb);
    assert.equal(state(), before, verb);
  }
}

async function all(site) {
  prepare(site);
  await allOrNothing(site);
  await gitWorks(site);
  await noWayIn(site);
}

scenario('protected files are refused as they are written, and git works', all, needsNamespaces);

scenario('the same without namespaces, and for an agent under --outer-sandbox', async (site) => {
  site.through = [path.join(BUILD, 'tests/launcher-without'), 'namespaces', '--'];
  site.configure({ permissions: { protect: ['.github/workflows'] } });
  site.write('.github/workflows/ci.yml', 'on: push\n');
  await all(site);
  site.write('agent.sh', 'echo planted >>.github/workflows/ci.yml; true');
  const summary = site.write('../summary.md', '');
  await site.ok(['run', '--ci', '--outer-sandbox', '--', 'sh', 'agent.sh'], { env: { GITHUB_STEP_SUMMARY: summary } });
  assert.equal(site.read('.github/workflows/ci.yml'), 'on: push\n');
  assert.match(fs.readFileSync(summary, 'utf8'), /workflows\/ci\.yml may not be changed/);
});
