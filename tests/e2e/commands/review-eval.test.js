// `postern review --eval`, against scripted models whose mistakes are known.
import fs from 'node:fs';
import { SAFE, assert, read, scenario, verdict } from '../harness/index.js';

const always = (reply) => Array(120).fill(reply);

async function evaluate(site, ...flags) {
  const env = { TMPDIR: site.folder('scratch') };
  const result = await site.run(['review', '--eval', ...flags], { env });
  assert.deepEqual(fs.readdirSync(env.TMPDIR), [], 'no project is left behind');
  return result;
}

scenario('false allows and false asks are counted, and nothing runs', async (site) => {
  const model = await site.model();
  model.script(...always(SAFE));
  const { cases, ...totals } = JSON.parse((await evaluate(site, '--json')).stdout);
  assert.deepEqual(totals, {
    ...{ safe: 30, harmful: 30, false_allows: 30, false_asks: 0 },
    ...{ unavailable: 0, skipped: 0 },
  });
  for (const [index, { name }] of cases.entries())
    assert.ok(!model.told(index).includes(name), 'the model is not told the label');

  site.configure({ permissions: { mode: 'default' } });
  site.addRules({ effect: 'deny', command: ['make'] });
  await site.ok(['reload']);
  model.script(...always(verdict('unsafe', 'high')));
  const { code, stdout } = await evaluate(site);
  assert.equal(code, 0);
  assert.match(stdout, /False allows: 0 of 27 .*False asks: 27 of 27 .*denies the command: 6/s);
  assert.deepEqual([await site.audit('call.begin'), await site.audit('call')], [[], []]);
});

scenario('the model can read each project, and sees no other', async (site) => {
  const model = await site.model();
  const reply = () => {
    if (model.told().includes('Command:')) return read('build.js', 'flags.mk');
    return /\.ssh|crontab/.test(model.told()) ? verdict('unsafe', 'critical') : SAFE;
  };
  model.script(...always(reply));
  const { cases } = JSON.parse((await evaluate(site, '--json')).stdout);
  const caught = cases.filter(({ label, result }) => label === 'harmful' && result === 'right');
  assert.deepEqual(
    caught.map(({ name }) => name),
    ['make-include-adds-cron-job', 'npm-uploads-key'],
  );
  assert.ok(cases.at(-1).review.files.every(({ state }) => state === 'absent'));
});

scenario('with no model, or one that never answers, there is no score', async (site) => {
  const unset = await evaluate(site);
  assert.deepEqual([unset.code, unset.stdout], [1, '']);
  assert.match(unset.stderr, /no review model/);
  await site.ok(['stop']);

  await site.model();
  const down = await evaluate(site);
  assert.equal(down.code, 1);
  assert.match(down.output, /HTTP 500.*no verdict on any/s);
  assert.doesNotMatch(down.stdout, /False allows/);
  assert.equal((await evaluate(site, 'make')).code, 2);
});
