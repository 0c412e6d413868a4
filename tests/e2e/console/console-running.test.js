// The console's view of what is running, in Chromium.
import fs from 'node:fs';
import os from 'node:os';
import { pageScenario, withPage } from '../harness/browser.js';
import { Otlp } from '../harness/collectors.js';
import { assert } from '../harness/index.js';
import { Job } from '../harness/jobs.js';

pageScenario('servers, jobs, collectors, the policy and the log are shown as they change', async (site, context) => {
  const otlp = await Otlp.start(context);
  site.fullMode();
  site.fixture('fx');
  site.fixture('tracker', {}, { env: { TOKEN: '${UNSET_TOKEN}' } });
  const keyless = { url: otlp.url, headers: { Authorization: `\${file:${site.home}/missing}` } };
  site.configure({ audit: { forward: { otel: { url: otlp.url }, keyless } } });
  const agent = await site.agent({ run: 'fix-cart' });
  const job = await Job.start(agent, 'sleep 600 # <b>\u202e');

  await withPage(site, ['--read-only'], async ({ page, go, sees }) => {
    await go('running');
    await sees('[aria-label=Jobs]', 'sleep 600');
    assert.equal(await page.getByRole('button', { name: 'Stop' }).count(), 0);
  });

  await withPage(site, [], async ({ page, go, sees, press, screenshot, fitsPhone }) => {
    const shows = (name, text) => sees(`[aria-label="${name}"]`, text);
    await go('running');
    await shows('Jobs', /sleep 600 # <b>\\u\{202e\}In the background, in workspace/);
    await shows('Servers', /fx3 tools, in workspace\.Ready/);
    await shows('Servers', /tracker.*UNSET_TOKEN.*Off/);
    await shows('Connected agents', /fix-cart.*1 call/);
    await shows('Collectors', /otelBy OTLP\. It has every record\.Delivering/);
    await shows('Collectors', /keylessIt is .* behind\. headers\.Authorization.*missing.*Off/);
    await shows('Audit log', 'Healthy');
    const { policy_sha256, protection } = await site.status();
    await shows('Policy', policy_sha256.slice(0, 12));
    await shows('Sandbox protection', protection.level);
    await screenshot('running');
    await fitsPhone();

    // The focus outlasts a refresh.
    await page.getByRole('button', { name: 'Stop…' }).focus();
    site.addRules({ effect: 'deny', server: 'fx', tool: 'write' });
    await site.ok(['reload']);
    await shows('Details', (await site.status()).policy_sha256);
    await page.keyboard.press('Enter');
    await sees('dialog', 'sleep 600');
    assert.ok((await job.read()).running);
    await press('Stop the job');
    await shows('Jobs', 'No command is running');
    assert.ok(!(await job.read()).running);
    const { via, reason } = await site.recorded('job');
    assert.deepEqual([via, reason], ['console', `${os.userInfo().username} stopped it in the console.`]);

    await site.ok(['stop']);
    await sees('.running .empty', 'Postern is not running');
    await shows('Details', 'At the next start');
    assert.deepEqual(await site.pids('supervisor'), []);
  });
});

pageScenario('a log that cannot record says so, with its remedy', async (site) => {
  await site.serve();
  await withPage(site, [], async ({ go, sees }) => {
    await go('running');
    await sees('[aria-label="Audit log"]', 'Healthy');
    const state = `${site.state}/store/state.db`;
    fs.renameSync(state, `${state}.away`);
    await site.run(['exec', '--', 'true']);
    await sees('[aria-label="Audit log"]', /Not recording, so calls are refused.*state\.db/);
    fs.renameSync(`${state}.away`, state);
  });
});
