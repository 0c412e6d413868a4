// An undo that runs out of room, is cut short, or removes more than the journal may hold.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { assert, scenario } from '../harness/index.js';
import { mounting, mountsMissing } from '../harness/mounts.js';
import { treeOf } from '../harness/trees.js';

const MIB = 2 ** 20;
const sh = (site, run, command) => site.ok(['exec', '--run', run, '--', command]);
const fill = (name, mib) => `head -c ${mib}M /dev/urandom > ${name}`;

scenario(
  'an undo that fills the disk which it shares with the journal changes nothing',
  async (site) => {
    site.fullMode();
    const look = 'find . -type f -printf "%p %m %i " -exec sha256sum {} ";" | sort';
    const script = `cd ${site.workspace}; postern=$1; ${fill('old', 6)}; echo mine > mine
      "$postern" exec --run r -- 'rm old; mkdir made; ${fill('made/large', 8)}; seq 9 > made/small; chmod 751 made/small'
      before=$(${look})
      head -c $(($(df -k --output=avail . | tail -1) - 3072))K /dev/zero > ../ballast
      "$postern" undo --yes r || echo "undo: $?"
      [ "$before" != "$(${look})" ] || echo same
      rm ../ballast; "$postern" undo --yes r > /dev/null; ls | xargs; "$postern" stop`;
    const disk = `cd ${site.root}; mount -t tmpfs -o size=32m,mode=700 disk ${site.root}; cp -a . ${site.root}`;
    const { code, stdout, output } = await site.run([], { through: [...mounting(disk), 'sh', '-ec', script, 'sh'] });
    assert.match(stdout, /undo: 1\nsame\nmine old\n/, output);
    assert.match(output, /nothing was undone.*No space left/);
    assert.equal(code, 0, output);
  },
  { skip: mountsMissing() },
);

scenario('an undo that removes more than undo.bytes costs no other run its old content', async (site) => {
  site.fullMode();
  site.configure({ undo: { bytes: 4 * MIB } });
  for (const name of ['precious', 'other']) site.write(name, 'old\n');
  await sh(site, 'older', 'rm precious');
  await sh(site, 'build', fill('large', 6));
  await site.ok(['undo', '--yes', 'build']);
  await sh(site, 'next', 'rm other');
  assert.ok(parseInt(execFileSync('du', ['-sk', `${site.state}/journal`]).toString()) < 4 * 1024);
  await site.ok(['undo', '--yes', 'older']);
  assert.equal(site.read('precious'), 'old\n');
});

scenario('what an unfinished undo has taken out is kept until it is rolled back', async (site) => {
  site.fullMode();
  site.configure({ undo: { bytes: 4 * MIB } });
  site.write('precious', 'old\n');
  await sh(site, 'older', 'rm precious');
  await sh(site, 'build', fill('large', 6));
  const built = treeOf(site.workspace);
  const { undo_id: id } = await site.json(['undo', '--yes', 'build']);
  // This is all that differs if it is killed before its last step.
  const own = path.join(site.state, `journal/${process.getuid()}`);
  fs.symlinkSync(id, path.join(own, fs.readdirSync(own).find((name) => name.length === 32), 'undoing'));

  await sh(site, 'next', 'mkdir d; rmdir d');
  await site.run(['undo', 'build']);
  assert.deepEqual(treeOf(site.workspace), built);
  await sh(site, 'last', 'mkdir d; rmdir d');
  await site.ok(['undo', '--yes', 'older']);
  assert.equal(site.read('precious'), 'old\n');
});
