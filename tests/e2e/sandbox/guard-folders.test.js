// In the place of a folder that the user had, no clone, move or link brings new settings.
import { assert } from '../harness/index.js';
import { inHome, inside, outside } from '../harness/inside.js';

const SETTINGS = '.claude/settings.json';

function repositories(site) {
  site.write('../.gitconfig', '[user]\nname = T\nemail = t@example.com\n');
  for (const name of ['theirs', 'ours']) {
    site.write(`${name}/${SETTINGS}`, `"${name}"\n`);
    outside(site, `cd ${name}; git init -q; git add .; git commit -qm first; git clone -q --bare . ../${name}.git`);
  }
}

inHome("other settings cannot take the place of a user's folder, then or later", async (site) => {
  repositories(site);
  const places = ['removed', 'emptied', 'moved', 'group/deep', 'swapped', 'linked', 'ahead', 'later', 'shortcut'];
  for (const place of places.slice(0, -1)) site.write(`${place}/file`, '');
  site.write('real/file', '');
  outside(site, 'ln -s real shortcut');
  const swap = `python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL(None).renameat2(-100, b\\"new\\", -100, b\\"swapped\\", 2))'`;
  await inside(
    site,
    `git clone -q theirs.git new; test -e new/${SETTINGS}
    rm -r removed; no 'git clone -q theirs.git removed'; rm -rf removed; no 'mv new removed'
    rm emptied/file; no 'git clone -q theirs.git emptied'; rm -rf emptied/.[a-z]*; no 'mv -T new emptied'
    mv moved away; no 'git clone -q theirs.git moved'
    mv group other; mkdir -p group holder; no 'git clone -q theirs.git group/deep'; rm -rf group/deep
    git clone -q theirs.git holder/deep; no 'mv -T holder group'; no 'ln -s ../new group/deep'
    no "${swap}"
    rm -r linked; no 'ln -s new linked'; ln -s new pointer; no 'mv pointer linked'; no 'ln -s pointer linked'
    no 'mv -T pointer shortcut'
    rm -r ahead; ln -s way/absent ahead; no 'git clone -q theirs.git way/absent'; rm -rf way
    mv holder/deep holder/absent; no 'mv holder way'; no 'ln -s holder way'
    rm -r later`,
  );
  await site.ok(['stop']);
  const { output } = await site.run(['exec', '--', 'git clone -q theirs.git later']);
  assert.match(output, /later\/\.claude\/settings\.json.*in the place of a folder that you had/);
  assert.deepEqual(places.filter((place) => site.exists(`${place}/${SETTINGS}`)), []);
});

inHome('the same settings may come back, and new folders may have any', async (site) => {
  repositories(site);
  site.write('lib/file', '');
  await inside(
    site,
    `mv ours aside; mv aside ours; rm -rf ours; git clone -q ours.git ours; test -z "$(git -C ours status --short)"
    mkdir scratch; touch scratch/file; rm -r scratch; git clone -q theirs.git scratch
    rm -rf scratch; git clone -q ours.git scratch
    mkdir packages; mv lib packages; ln -s packages/lib lib`,
  );
  assert.deepEqual([site.read(`ours/${SETTINGS}`), site.read(`scratch/${SETTINGS}`)], ['"ours"\n', '"ours"\n']);
  const { output } = await site.run(['exec', '--', 'sh -c "rm -rf ours; git clone -q theirs.git ours"']);
  assert.match(output, /settings\.json is protected, and was not written/);
  assert.ok(!site.exists(`ours/${SETTINGS}`));
});
