// How long a command may take. The broker runs with a library that moves its clocks on.
import { shiftBrokersClock } from '../harness/clock.js';
import { assertOk, assertStatus, scenario, until } from '../harness/index.js';

scenario('a command has 2 minutes, or what it asks for up to 30', async (site) => {
  site.fullMode();
  const advanceTo = shiftBrokersClock(site);
  const agent = await site.agent();
  const start = async (name, more) => {
    const result = agent.command(`touch ${name}; until test -e ${name}.go; do sleep 0.05; done`, more);
    await until(`${name} runs`, () => site.exists(name));
    return { result };
  };
  const reach = async (seconds) => {
    advanceTo(seconds);
    await agent.request('ping'); // wakes the broker, which then sees the time
  };
  const usual = await start('usual');
  const ten = await start('ten', { timeout: 600 });
  const [finished, cut] = [await start('finished', { timeout: 7200 }), await start('cut', { timeout: 7200 })];

  await reach(121);
  assertStatus(await usual.result, 'timeout', true, /120 s/);
  await reach(601);
  assertStatus(await ten.result, 'timeout', true, /600 s/);
  await reach(1700);
  site.write('finished.go', '');
  assertOk(await finished.result);
  await reach(1801);
  assertStatus(await cut.result, 'timeout', true, /1800 s/);
});
