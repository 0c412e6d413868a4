// What the fault runs share: a load that outlasts kills, a way to find victims, and the checks afterwards.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { LEGACY, MODERN } from './agent.js';
import { birth, family } from './processes.js';
import { seeded } from './random.js';
import { until } from './wait.js';

export const SEED = Number(process.env.FAULT_SEED ?? 1);

export const repeated = (values) => values.toSorted().filter((value, i, all) => value === all[i - 1]);

// An agent of each era. They keep calling, and come back when their connection closes.
// `compose(n, random)` gives the name and arguments of call number n, which counts from `first`.
export class Crowd {
  requests = 0;
  #successes = 0;
  #stopping = false;
  #agents = [];

  constructor(site, { seed, runs, callers, compose, first = 0 }) {
    Object.assign(this, { site, runs, callers, compose, first, random: seeded(seed) });
    this.working = Promise.all([LEGACY, MODERN].map((version) => this.#keepConnecting(version)));
  }

  async #keepCalling(agent) {
    while (!this.#stopping) {
      const n = this.first + this.requests++;
      const id = agent.begin(...this.compose(n, this.random), { progressToken: n });
      const { result } = await agent.next('a reply', (message) => message.id === id);
      if (!result.isError) this.#successes++;
      await sleep(result.isError ? 50 : 20);
    }
  }

  async #keepConnecting(version) {
    while (!this.#stopping) {
      try {
        const agent = await this.site.agent({ version, run: this.random.pick(this.runs) });
        this.#agents.push(agent);
        await Promise.all(Array.from({ length: this.callers }, () => this.#keepCalling(agent)));
      } catch (error) {
        if (!/connection closed/.test(error.message)) throw error;
      }
    }
  }

  // Waits until one more call has succeeded.
  progress() {
    const before = this.#successes;
    return Promise.race([this.working, until('calls succeed', () => this.#successes > before)]);
  }

  // Each request is waited for until its one answer comes or its connection closes.
  async stop() {
    this.#stopping = true;
    await this.working;
    await Promise.all(this.#agents.map((agent) => agent.close()));
    for (const { messages, noise } of this.#agents) {
      assert.deepEqual(repeated(messages.filter(({ method }) => !method).map(({ id }) => id)), []);
      assert.ok(noise.splice(0).length <= 1, 'a killed broker can cut only its last line');
    }
  }
}

// The kernel keeps 15 bytes of a process's name.
const named = (each, name) => each.name === name.slice(0, 15);

// Finds a site's processes by kind, and remembers all that it has seen.
export class Census {
  #seen = new Map();
  #supervisor = {};

  constructor(site) {
    this.site = site;
  }

  // A kind is what follows "postern-" in a name, or `init`, `shell`, `courier` or `git helper`.
  async find(kind) {
    if (!this.#supervisor.birth || birth(this.#supervisor.pid) !== this.#supervisor.birth) {
      const [pid] = await this.site.pids('supervisor');
      if (!pid) return [];
      this.#supervisor = { pid, birth: birth(pid), name: 'postern-supervi' };
    }
    const all = [this.#supervisor, ...family(this.#supervisor.pid)].filter((each) => each.birth);
    for (const each of all) this.#seen.set(each.pid, each.birth);
    const isChild = (each) => each.parent === this.#supervisor.pid;
    const tests = {
      launcher: (each) => named(each, 'postern-launcher') && isChild(each),
      init: (each) => named(each, 'postern-launcher') && !isChild(each),
      shell: (each) => named(each, 'sh') || named(each, 'bash'),
      courier: (each) => named(each, 'postern-git'),
      'git helper': (each) => named(each, 'git-receive-pack'),
    };
    return all.filter(tests[kind] ?? ((each) => named(each, `postern-${kind}`))).map((each) => each.pid);
  }

  async assertStopLeavesNothing() {
    await this.site.ok(['tools']); // which starts auditd, to close what a killed one left open
    await this.find('supervisor');
    await this.site.ok(['stop']);
    await until('no process is left', () => ![...this.#seen].some(([pid, time]) => birth(pid) === time));
    assert.ok(!fs.readFileSync('/proc/self/mountinfo', 'utf8').includes(this.site.root));
  }
}

// Every call that began has one end, and the log verifies. Returns the `call.begin` records.
export async function assertCallsEnded(site, records) {
  const begun = records.filter(({ event }) => event === 'call.begin');
  const ends = records.filter(({ event }) => event === 'call').map((record) => record.call_id);
  assert.deepEqual(repeated(ends), []);
  const ended = new Set(ends);
  assert.deepEqual(begun.filter((record) => !ended.has(record.call_id)), [], 'calls that began and never ended');
  await site.ok(['audit', 'verify']);
  return begun;
}
