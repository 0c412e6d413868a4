// Undoing 10,000 changes, beside `cp -a` of those files. Removing files has `rm -r` for its floor.
import { execFileSync } from 'node:child_process';
import { Site } from '../e2e/harness/site.js';
import { median, printTable } from './contenders.js';

const FILES = 10_000;
const ROUNDS = 3;
const CHANGES = {
  deleted: 'rm -r tree',
  modified: 'for file in tree/*/*; do echo more >> $file; done',
  created: 'cp -r tree copy',
};

async function timed(work) {
  execFileSync('sync');
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const site = new Site();
try {
  site.fullMode();
  site.configure({ timeouts: { call: 600 } });
  for (let i = 0; i < FILES; i++) site.write(`tree/${i % 100}/${i}`, `${i}\n`.repeat(200));
  await site.serve();
  const rows = [['10,000 files', 'undo, ms', 'cp -a, ms', 'Ratio']];
  for (const [name, command] of Object.entries(CHANGES)) {
    const [undos, copies] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      await site.ok(['exec', '--', command]);
      undos.push(await timed(() => site.ok(['undo', '--yes'])));
      const copy = ['-a', `${site.workspace}/tree`, `${site.root}/${name}-${round}`];
      copies.push(await timed(() => execFileSync('cp', copy)));
    }
    const [undo, copy] = [median(undos), median(copies)];
    rows.push([name, undo.toFixed(0), copy.toFixed(0), (undo / copy).toFixed(2)]);
  }
  const removal = await timed(() => execFileSync('rm', ['-r', `${site.root}/created-0`]));
  printTable([...rows, ['`rm -r` alone', removal.toFixed(0), '', '']]);
} finally {
  await site.close();
}
