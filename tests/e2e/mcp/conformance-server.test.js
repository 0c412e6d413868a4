// The official conformance suite, with Postern as the server in front of a fixture.
import { assertConforms, conformance, scoredScenarios } from '../harness/conformance.js';
import { serveHttp } from '../harness/endpoint.js';
import { LEGACY, MODERN, assert, fullServer, scenario } from '../harness/index.js';

// The scenarios that do not have two checks: one of their own, and one of the wire's schema.
const CHECKS = {
  'server-initialize': 3,
  'server-stateless': 29,
  'server-sse-multiple-streams': 1,
  'tools-list': 3,
  'elicitation-sep1034-defaults': 6,
  'elicitation-sep1330-enums': 6,
  'sep-2164-resource-not-found': 4,
  caching: 8,
  'input-required-result-basic-elicitation': 3,
  'input-required-result-basic-sampling': 3,
  'input-required-result-basic-list-roots': 3,
  'input-required-result-request-state': 3,
  'input-required-result-multiple-input-requests': 3,
  'input-required-result-multi-round': 4,
  'input-required-result-non-tool-request': 3,
  'input-required-result-validate-input': 3,
};

// Those that the suite runs for 2026-07-28, but does not score. It skips the last one's only check.
const UNSCORED = {
  'http-custom-header-server-validation': 10,
  'tasks-lifecycle': 9,
  'tasks-capability-negotiation': 5,
  'tasks-wire-fields': 4,
  'tasks-request-state-removal': 3,
  'tasks-mrtr-input': 4,
  'tasks-request-headers': 5,
  'tasks-dispatch-and-envelope': 9,
  'tasks-required-task-error': 3,
  'tasks-mrtr-composition': 2,
  'tasks-status-notifications': 0,
};

// A run's tools are frozen, so Postern's list does not change when its server's does.
const FROZEN = /^WARNING sep-2575-server-sends-tools-list-changed-on-subscription/;

for (const [revision, count] of [
  [LEGACY, 30],
  [MODERN, 37],
])
  scenario(`Postern passes the ${count} server scenarios of ${revision}`, async (site) => {
    const fx = { ...fullServer('modern'), prefix: '', sampling: true, roots: 'agent', deletes: [] };
    site.configure({ mcpServers: { fx } });
    const url = await serveHttp(site);
    await site.ok(['tools']); // some scenarios wait only half a second, so the server must be up
    const outcome = await conformance('server', '--url', url, '--requirements', revision);
    for (const result of outcome.results.values())
      result.faults = result.faults.filter((fault) => !FROZEN.test(fault));
    const scored = scoredScenarios('server', revision);
    assert.equal(scored.length, count);
    assertConforms(outcome, Object.fromEntries(scored.map((name) => [name, CHECKS[name] ?? 2])));
    if (revision === MODERN) assertConforms(outcome, UNSCORED);
    assert.equal(outcome.status, 0);
  });
