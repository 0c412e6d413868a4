// The end-to-end harness.
//
//   scenario('a read is allowed', async (site) => {
//     const server = site.fixture('fx');           // tools fx__read, fx__write and fx__put
//     const agent = await site.agent();            // `postern stdio`, connected and listed
//     assertOk(await agent.call('fx__read', { n: 1 }));
//     assert.equal(server.calls().length, 1);
//     assert.deepEqual(await site.statuses(), ['ok']);
//   });
import { test } from 'node:test';
import { Site } from './site.js';

export { default as assert } from 'node:assert/strict';
export { MODERN, LEGACY } from './agent.js';
export { catalog } from './catalog.js';
export { connectSdk, SDK_CLIENTS } from './clients.js';
export { tool } from './fixture.js';
export { listener } from './listener.js';
export { APIS, MODEL_KEY, SAFE, read, verdict } from './model.js';
export { BUILD, FIXTURES, REPOSITORY, fullServer, officialServer } from './paths.js';
export { alive, descendants, processesWith, procStatus } from './processes.js';
export { assertAsked, assertDenied, assertOk, assertStatus, names, text } from './results.js';
export { until } from './wait.js';
export { Site };

// A test with a Site of its own. `body` gets the site and node:test's context.
export function scenario(name, body, options = {}) {
  test(name, { timeout: 90_000, ...options }, async (context) => {
    const site = new Site();
    context.after(() => site.close());
    try {
      await body(site, context);
    } catch (error) {
      context.diagnostic(`Postern's log:\n${site.log().slice(-3000)}`);
      throw error;
    }
  });
}
