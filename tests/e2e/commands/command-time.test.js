// How long a command may take. The broker runs with a library that moves its clocks on.
import fs from 'node:fs';
import path from 'node:path';
import { BUILD, assertOk, assertStatus, scenario, until } from '../harness/index.js';

// Children get an empty environment, so a script stands in for the broker.
function shiftBrokersClock(site) {
  const bin = site.folder('bin');
  const [broker, file] = [path.join(bin, 'postern-broker'), path.join(bin, 'shift')];
  fs.cpSync(site.bin, bin, { recursive: true });
  fs.renameSync(broker, `${broker}.real`);
  const env = `LD_PRELOAD=${path.join(BUILD, 'tests/libclock-shift.so')} CLOCK_SHIFT=${file} CLOCK_SHIFT_ALL=1`;
  const asan = 'ASAN_OPTIONS="$ASAN_OPTIONS:verify_asan_link_order=0"';
  site.write(broker, `#!/bin/sh\n${env} ${asan} exec ${broker}.real "$@"\n`, 0o755);
  site.bin = bin;
  const write = (seconds, flag) => fs.writeFileSync(file, new BigInt64Array([0n, BigInt(seconds)]), { flag });
  write(0, 'w');
  return (seconds) => write(seconds, 'r+');
}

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
