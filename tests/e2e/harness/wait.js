import { setTimeout as sleep } from 'node:timers/promises';

export const PATIENCE_MS = Number(process.env.TEST_PATIENCE_MS ?? 20_000);

// Polls `probe` until it gives something truthy, and returns that.
export async function until(what, probe, patienceMs = PATIENCE_MS) {
  const deadline = Date.now() + patienceMs;
  for (let pause = 5; ; pause = Math.min(pause * 2, 100)) {
    const value = await probe();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await sleep(pause);
  }
}
