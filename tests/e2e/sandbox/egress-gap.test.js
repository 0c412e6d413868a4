// A sandbox's connector that dies may take decisions with it.
import { networked, web } from '../harness/egress.js';
import { assert, until } from '../harness/index.js';

networked('the log has a gap where a connector died, and none where it left', async (site, context, run) => {
  const { port, origin } = await web(context, 'listed');
  site.configure({ commands: { sandbox: { network: [`127.0.0.1:${port}`] } } });
  const fetch = `curl -sS --noproxy '' ${origin}`;
  assert.equal(await run(fetch), 'listed\n');
  await until('it has left', async () => (await site.pids('connector')).length === 0);
  assert.deepEqual(await site.audit('gap'), []);

  const running = run(`${fetch}; touch asked; until test -e done; do sleep 0.05; done`);
  await until('it has connected', () => site.exists('asked'));
  const [connector] = await site.pids('connector');
  process.kill(connector, 'SIGKILL');
  const gap = await site.recorded('gap');
  site.write('done', '');
  await running;
  assert.equal(gap.reason, 'process_lost');
  assert.match(gap.message, /connector was killed by signal 9/);
});
