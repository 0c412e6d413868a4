// `postern changes` and `postern diff`, and what the log and a result say of the same changes.
import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { assert, assertOk, scenario } from '../harness/index.js';
import { seeded } from '../harness/random.js';

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const shell = (cwd, script, input = undefined) =>
  execFileSync('sh', ['-ec', script], { cwd, input, env: { PATH: '/usr/bin:/bin' }, stdio: 'pipe' }).toString();
const COMMIT = 'git add -A; git -c user.name=a -c user.email=a@example.com commit -qm a';
// All that a patch can hold: names, content, links and the executable bit.
const treeOf = (folder) =>
  shell(
    folder,
    `find . -name .git -prune -o -type l -printf '%p -> %l\\n' -o -type f -perm -100 -printf '%p runs\\n' | sort
    find . -name .git -prune -o -type f -exec sha256sum {} + | sort`,
  );
const brief = (site, { changes }) =>
  changes.map(({ op, path: to, from }) =>
    [op, from, to].filter(Boolean).join(' ').replaceAll(`${site.workspace}/`, ''),
  );

// Runs the script as a command, and holds its patch against a copy of `top` from before.
async function assertPatchApplies(site, script, top = site.workspace) {
  const copy = path.join(site.root, 'copy');
  shell(site.root, `rm -rf copy; cp -a ${top} copy`);
  const before = treeOf(copy);
  await site.ok(['exec', '--', script]);
  const { command, args, ...options } = site.launch(['diff']);
  const patch = execFileSync(command, args, { ...options, stdio: 'pipe' });
  for (const [way, expected] of [['', treeOf(top)], ['--reverse', before]]) {
    const complaint = shell(copy, `git apply ${way} 2>&1 || true`, patch);
    assert.equal(treeOf(copy), expected, `${way} ${complaint}${script}\n${patch}`);
  }
}

scenario('a call’s changes are listed, counted in its result, and found in the log', async (site) => {
  site.fullMode();
  for (const name of ['edited', 'removed', 'moved', 'tool', 'same']) site.write(name, `${name}\n`);
  site.write('.gitignore', 'build/\n');
  shell(site.workspace, `git init -q; ${COMMIT}`);
  const agent = await site.agent();
  const result = await agent.command(`sed -i s/e/E/ edited; rm removed; mv moved away; chmod +x tool
    echo new > made; touch same passing; rm passing; mkdir build; touch build/a build/b`);
  assertOk(result);
  const { paths, ...counts } = result.structuredContent.changed;
  assert.deepEqual(counts, { created: 4, modified: 2, deleted: 1, renamed: 1, in_git: 0 });
  assert.ok(paths.includes(`${site.workspace}/made`) && !paths.includes(`${site.workspace}/passing`));
  assertOk(await agent.command('git add made'));
  assert.equal((await agent.command('cat made')).structuredContent.changed, undefined);
  site.write('mine', 'a person’s own');

  const [call] = await site.audit('call');
  const listed = await site.json(['changes', call.call_id]);
  assert.deepEqual(brief(site, listed), [
    ...['rename moved away', 'create build', 'create build/a', 'create build/b', 'modify edited'],
    ...['create made', 'delete removed', 'mode tool'],
  ]);
  const edited = { op: 'modify', path: `${site.workspace}/edited`, before: sha256('edited\n'), after: sha256('Edited\n') };
  assert.deepEqual(listed.changes[4], edited);

  const text = await site.ok(['changes'], { cwd: `${site.workspace}/build` });
  assert.match(text, /^ {2}rename +moved -> away$/m);
  assert.match(text, /^ {2}mode +tool \(644 to 755\)$/m);
  assert.match(text, /^ {2}within +\.git\/ \(.*\)\n {2}within +build\/ \(2 created\)\n$/m);
  assert.doesNotMatch(text, /mine|build\/a/);
  assert.match(await site.ok(['changes', '--', 'build']), /create +build\/a/);
  assert.deepEqual(brief(site, await site.json(['changes', '--', './build/../removed'])), ['delete removed']);
  assert.match((await site.run(['changes', 'made'])).stderr, /put -- before a path/);
  assert.doesNotMatch(await site.ok(['diff']), /\.git\/|build\//);

  for (const name of ['edited', 'removed', 'moved', 'away', 'tool', 'made', 'build/b']) {
    const found = await site.ok(['audit', 'export', '--event', 'change', '--target', name]);
    assert.ok(found.includes(call.call_id), name);
    if (name === 'edited' || name === 'removed') assert.ok(found.includes(sha256(`${name}\n`)), found);
  }
  const story = await site.ok(['audit', 'show', call.call_id]);
  assert.ok(story.includes(`deleted ${site.workspace}/removed, which held sha256 ${sha256('removed\n')}`), story);
  assert.match(story, /the command started \S*\/sed -i s\/e\/E\/ edited in /);
});

scenario('git applies the patch, both ways, whatever changed', async (site) => {
  site.fullMode();
  const top = site.workspace;
  shell(top, 'git init -q');
  site.workspace = site.folder('workspace/part');
  const odd = ['a b', 'tab\there', 'line\nbreak', 'quote"\\', 'ünï', '-dash', '\x1b[31m'];
  for (const name of [...odd, 'dir/one', 'dir/deep/two', 'dir/three', 'p', 'q', 'typed', 'flat', 'over', 'under'])
    site.write(name, `${name}\n1\n2\n`);
  site.write('bare', 'no newline');
  site.write('crlf', 'a\r\nb\r\n');
  site.write('empty', '');
  site.write('blob', Buffer.concat([Buffer.alloc(1), randomBytes(3000)]));
  site.link('link', 'p');
  await assertPatchApplies(
    site,
    `for f in a\\ b tab* line* quote* ün* ./-dash ?\\[31m; do echo more >> "$f"; cp "$f" "$f.new"; done
    mv a\\ b 'c d'; printf ' still' >> bare; printf 'c\\r\\n' >> crlf; rm empty; : > void; echo > "$(printf '\\377')"
    cp blob blob2; printf '\\0x' >> blob; ln -sfn q link; ln -s nowhere link2; chmod +x under
    mv p t; mv q p; mv t q; rm typed; ln -s p typed; rm flat; mkdir flat; echo x > flat/x; mv over under2
    mv dir folder; echo 3 >> folder/one; rm folder/three; echo 4 > folder/four`,
    top,
  );

  const { pick, below } = seeded(16);
  const name = () => pick(['p', 'q', 'blob', 'link', 'void', 'folder', 'folder/one', 'flat', 'flat/x', 'z']);
  const step = () =>
    pick([
      () => `echo ${below(9)} >> ${name()}`,
      () => `mv -T ${name()} ${name()}`,
      () => `rm -r ${name()}`,
      () => `mkdir ${name()}`,
      () => `chmod ${pick(['+x', '+x,u+w'])} ${name()}`,
      () => `ln -sT gone ${name()}`,
    ])();
  for (let round = 0; round < Number(process.env.PATCH_ROUNDS ?? 4); round++)
    await assertPatchApplies(site, `date +%N > round; ${Array.from({ length: 10 }, step).join('; ')}; true`, top);
});

scenario('a renamed folder’s patch stays the same, whatever happens to it later', async (site) => {
  site.fullMode();
  shell(site.workspace, 'git init -q');
  for (const name of ['src/one', 'src/deep/two', 'src/deep/three', 'left/same', 'right/same', 'top/kept/file'])
    site.write(name, `${name}\n`);
  await assertPatchApplies(site, 'mv left t; mv right left; mv t right');
  await assertPatchApplies(site, 'mv top t; mkdir top; mv t/kept top; rmdir t; echo more >> top/kept/file');
  assert.deepEqual(brief(site, await site.json(['changes', (await site.audit('call')).at(-1).call_id])), [
    'modify top/kept/file',
  ]);

  await site.ok(['exec', '--run', 'r', '--', 'mv src lib; touch lib/passing; sleep 0.1; rm lib/passing lib/one']);
  const patch = await site.ok(['diff', 'r']);
  assert.deepEqual(patch.match(/^rename to .*/gm).sort(), ['rename to lib/deep/three', 'rename to lib/deep/two']);
  await site.ok(['exec', '--', 'sed -i s/two/2/ lib/deep/two; rm lib/deep/three; mv lib again']);
  assert.equal(await site.ok(['diff', 'r']), patch);
  shell(site.workspace, 'rm -r again');
  assert.equal(await site.ok(['diff', 'r']), patch);
});

scenario('a terminal gets colour, and no escape from a name or from content', async (site) => {
  site.fullMode();
  await site.ok(['exec', '--', `printf '\\033]0;taken\\007\\n' > "$(printf 'a\\033]0;taken\\007')"`]);
  assert.ok(!(await site.ok(['changes'])).includes('\x1b'));
  const terminal = await site.terminal(['diff']);
  assert.match(await terminal.shows(/exit 0/), /^\+\\\S+\]0;taken\\/m);
  assert.notEqual(await terminal.title(), 'taken');
  assert.ok((await terminal.snapshot()).cells.includes('\x1b[32m+'));
});

scenario('turns are counted through a resumed run, which ends with what it changed', async (site) => {
  site.write('prompt', JSON.stringify({ session_id: 's', hook_event_name: 'UserPromptSubmit', prompt: 'Go' }));
  const turn = (script) => `postern hook claude < prompt; ${script};`;
  const run = (...words) => site.run(['run', ...words.slice(0, -1), '--', 'sh', '-c', words.at(-1)]);
  const first = await run('--run', 'r', turn('echo 1 > f') + turn('echo 2 > f; echo 2 > g'));
  assert.match(first.stderr, /changes: 2 created\n.*create +f\n.*create +g\n.*postern diff r.*\n.*postern undo r/);
  await run('--run', 'r', turn('rm g'));
  const of = async (number) => brief(site, await site.json(['changes', '--turn', number]));
  assert.deepEqual(await of('1'), ['create f']);
  assert.deepEqual(await of('2'), ['modify f', 'create g']);
  assert.deepEqual(await of('last'), ['delete g']);
  assert.match((await site.run(['changes', '--turn', '4'])).stderr, /only 3 turns/);
  assert.doesNotMatch((await run('true')).stderr, /undo/);

  const summary = path.join(site.root, 'summary.md');
  await run('--ci', '--summary', summary, '--bundle', `${summary}.bundle`, "rm f; touch 'a|<b>'");
  assert.match(fs.readFileSync(summary, 'utf8'), /\| create \| a&#124;&#60;b&#62; \|\n\| delete \| f \|/);
});
