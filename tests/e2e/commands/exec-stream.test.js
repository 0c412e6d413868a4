// `postern exec` as a part of a pipeline.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { assert, processesWith, scenario, until } from '../harness/index.js';

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

scenario('output comes as it is made, and input as it is given', async (site) => {
  site.fullMode();
  site.addRules({ effect: 'deny', command: ['touch', 'made'] });
  const child = site.spawn(['exec', '-i', 'sh']);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (bytes) => (output += bytes));
  child.stdin.write('echo one\ntouch ');
  await until('the first line is there', () => output === 'one\n');
  child.stdin.write('made\n');
  assert.deepEqual(await once(child, 'close'), [1, null]);
  assert.match(output, /denies this[^]*the command was ended/);
  assert.ok(!site.exists('made'));
});

scenario('any bytes pass both ways, whole', async (site) => {
  site.fullMode();
  const bytes = Buffer.concat([Buffer.from('é'.repeat(70_000)), randomBytes(3_000_000)]);
  const child = site.spawn(['exec', '-i', 'cat; exit 7']);
  const closed = once(child, 'close');
  child.stdin.end(bytes);
  assert.equal(sha256(Buffer.concat(await child.stdout.toArray())), sha256(bytes));
  assert.deepEqual(await closed, [7, null]);
  assert.equal(await site.ok(['exec', '-i', 'head -c 2'], { input: 'y\n'.repeat(500_000) }), 'y\n');
  assert.equal(await site.ok(['exec', '-i', 'cat']), '');
  assert.equal(await site.ok(['exec', 'cat'], { input: 'not without -i' }), '');
});

scenario('a slow reader holds the command back, and one that leaves ends it', async (site) => {
  site.fullMode();
  const script = site.write('flood.sh', 'touch started; head -c 40000000 /dev/zero; touch finished; yes');
  const child = site.spawn(['exec', `sh ${script}`]);
  await until('it runs', () => site.exists('started'));
  await site.ok(['exec', 'head -c 40000000 /dev/zero | wc -c']);
  assert.ok(!site.exists('finished'));
  let count = 0;
  for await (const bytes of child.stdout) if ((count += bytes.length) > 40_100_000) break;
  assert.ok(site.exists('finished'));
  await until('it has ended', () => !processesWith(script).length);
});
