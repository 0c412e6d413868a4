// Moves a broker's clocks on, with a preloaded library.
import fs from 'node:fs';
import path from 'node:path';
import { BUILD } from './paths.js';

// Call it before Postern starts. Gives a function that sets how many seconds the clocks are ahead.
// Children get an empty environment, so a script stands in for the broker.
export function shiftBrokersClock(site) {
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
