// Configs that share a state folder, and differ on how long its log is kept.
import { assert, scenario, until } from '../harness/index.js';

const INSTANT = 0.001 / 86400;

for (const [whose, retentionDays] of [['a stated', 365], ['the default', undefined]])
  scenario(`another config cannot narrow ${whose} limit, but its own can`, async (site) => {
    site.fixture('fx');
    site.configure({ audit: { retentionDays } });
    await site.ok(['call', 'fx__read']);
    await site.ok(['stop']);

    for (const audit of [{ retentionDays: INSTANT }, {}]) {
      const env = { POSTERN_CONFIG: site.write('../other.json', JSON.stringify({ audit })) };
      await site.ok(['tools'], { env });
      await site.ok(['reload'], { env });
      await site.ok(['stop'], { env });
      assert.deepEqual(await site.statuses(), ['ok']);
    }
    assert.match(site.log(), /keeps the wider audit.retentionDays/);

    site.configure({ audit: { retentionDays: INSTANT } });
    await site.serve();
    await until('the call is pruned', async () => (await site.audit('call')).length === 0);
  });
