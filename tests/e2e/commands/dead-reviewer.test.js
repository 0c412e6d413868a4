import fs from 'node:fs';
import { alive, assertOk, scenario, until } from '../harness/index.js';

// The broker is held while the calls arrive and the reviewer dies. The first call's question breaks
// the link, and the others find it broken before the broker has read its end.
scenario('calls that find the reviewer dead wait for the next one', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  const file = site.write('a.txt', '');
  assertOk(await agent.call('fx__read', { path: file }));
  const [[broker], [reviewer]] = [await site.pids('broker'), await site.pids('reviewer')];
  process.kill(broker, 'SIGSTOP');
  await until('the broker is held', () => /State:\tT/.test(fs.readFileSync(`/proc/${broker}/status`)));
  const replies = [1, 2, 3].map((n) => agent.call('fx__read', { path: file, n }));
  process.kill(reviewer, 'SIGKILL');
  await until('the reviewer is dead', () => !alive(reviewer));
  process.kill(broker, 'SIGCONT');
  for (const reply of await Promise.all(replies)) assertOk(reply);
});
