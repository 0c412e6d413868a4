// After any changes by a sandbox, mixed with a person's edits to other files, undo gives back the
// exact tree and keeps the person's edits. UNDO_ROUNDS and UNDO_SEED try more.
import { execFileSync } from 'node:child_process';
import { assert, assertOk, scenario } from '../harness/index.js';
import { seeded } from '../harness/random.js';
import { scramble, treeOf } from '../harness/trees.js';

const [ROUNDS, SEED] = [Number(process.env.UNDO_ROUNDS ?? 5), Number(process.env.UNDO_SEED ?? 1)];
const quoted = (words) => words.map((word) => `'${word}'`).join(' ');
const part = (tree, mine) =>
  Object.fromEntries(Object.entries(tree).filter(([name]) => name.startsWith('mine') === mine));

async function round(site, seed) {
  const random = seeded(seed * 7919);
  const run = `seed-${seed}`;
  const [program, ...words] = scramble(-seed * 31, 25);
  execFileSync(program, words, { cwd: site.workspace });
  const agent = await site.agent({ run });
  const trees = [treeOf(site.workspace)];
  for (let call = 0; call < 3; call++) {
    const command = quoted(scramble(seed * 10 + call, 1 + random.below(30)));
    assertOk(await agent.call('run_command', { command }));
    site.write(`mine-${random.below(4)}`, `${seed} ${call}`);
    trees.push(treeOf(site.workspace));
  }
  await agent.close();

  const undo = async (id, wanted, what) => {
    const { code, stdout, stderr } = await site.run(['undo', '--json', '--yes', id]);
    const { undo_id, steps } = JSON.parse(stdout || '{}');
    const conflicts = JSON.stringify(steps?.filter((step) => step.conflict));
    assert.equal(code, 0, `seed ${seed}: ${what}: ${stderr}${conflicts}`);
    const tree = treeOf(site.workspace);
    assert.deepEqual(part(tree, false), part(wanted, false), `seed ${seed}: ${what}`);
    assert.deepEqual(part(tree, true), part(trees.at(-1), true), `seed ${seed}: ${what}`);
    return undo_id;
  };
  const id = await undo(run, trees[0], 'the run');
  if (id) await undo(id, trees.at(-1), 'that undo');
  const calls = (await site.audit('call')).filter((record) => record.session_id === run);
  assert.equal(calls.length, 3);
  for (const [index, { call_id }] of [...calls.entries()].reverse())
    if (JSON.stringify(part(trees[index], false)) !== JSON.stringify(part(trees[index + 1], false)))
      await undo(call_id, trees[index], `call ${index}`);
}

scenario(
  'undo gives back the exact tree, by run and call by call, and can be undone',
  async (site) => {
    site.fullMode();
    for (let seed = SEED; seed < SEED + ROUNDS; seed++) {
      await round(site, seed);
      execFileSync('sh', ['-c', 'chmod -R u+rwX . && find . -mindepth 1 -delete'], { cwd: site.workspace });
    }
  },
  { timeout: 90_000 + ROUNDS * 10_000 },
);
