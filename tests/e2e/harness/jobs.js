// Driving jobs through an agent's connection.
import { assertOk } from './results.js';
import { until } from './wait.js';

export class Job {
  stdout = '';
  stderr = '';

  constructor(agent, id) {
    this.agent = agent;
    this.id = id;
  }

  static async start(agent, command, more = {}) {
    const result = assertOk(await agent.command(command, { background: true, ...more }));
    return new Job(agent, result.structuredContent.job);
  }

  manage(action, more = {}) {
    return this.agent.call('manage_job', { job: this.id, action, ...more });
  }

  write(input, more = {}) {
    return this.manage('write', { input, ...more });
  }

  // What is new. It is also added to `stdout` and `stderr`.
  async read(wait = 0) {
    const state = assertOk(await this.manage('read', { wait })).structuredContent;
    this.stdout += state.stdout;
    this.stderr += state.stderr;
    return state;
  }

  shows(pattern) {
    return until(`the job prints ${pattern}`, async () => (await this.read(1)) && pattern.test(this.stdout));
  }

  // The last read.
  ended() {
    return until('the job ends', async () => {
      const state = await this.read(1);
      return !state.running && state;
    });
  }
}
