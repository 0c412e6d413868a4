// The test's side of tests/fixtures/server.js, which describes the script and the actions.
import fs from 'node:fs';
import path from 'node:path';
import { FIXTURES } from './paths.js';
import { processesWith } from './processes.js';
import { until } from './wait.js';

// The definition of a read-only tool that takes any arguments.
export function tool(name, more = {}) {
  const annotations = { readOnlyHint: true };
  return { name, description: name, inputSchema: { type: 'object' }, annotations, ...more };
}

const USUAL_TOOLS = [
  tool('read'),
  tool('write', { annotations: {} }),
  tool('put', { annotations: { idempotentHint: true } }),
];

export class Fixture {
  script = { tools: USUAL_TOOLS };

  constructor(folder, script) {
    this.folder = folder;
    fs.mkdirSync(folder, { recursive: true });
    for (const name of ['record.jsonl', 'acted']) fs.writeFileSync(path.join(folder, name), '');
    this.update(script);
    this.entry = {
      command: process.execPath,
      args: [path.join(FIXTURES, 'server.js'), `--folder=${folder}`],
      sandbox: { read: [FIXTURES], write: [folder] },
    };
  }

  // A running server follows the change from its next message on.
  update(changes) {
    Object.assign(this.script, changes);
    const file = path.join(this.folder, 'script.json');
    fs.writeFileSync(`${file}.new`, JSON.stringify(this.script));
    fs.renameSync(`${file}.new`, file);
  }

  // Lets whatever waits for this gate go on.
  open(gate) {
    fs.writeFileSync(path.join(this.folder, gate), '');
  }

  #record() {
    const lines = fs.readFileSync(path.join(this.folder, 'record.jsonl'), 'utf8').split('\n');
    return lines.slice(0, -1).map((line) => JSON.parse(line));
  }

  // {instance, cwd, env} for each time that it was started.
  starts() {
    return this.#record().filter((entry) => entry.cwd);
  }

  // The messages that it got, or those of one method, each with its `raw` line and `instance`.
  received(method) {
    return this.#record()
      .filter((entry) => entry.line)
      .map(({ instance, line }) => ({ ...JSON.parse(line), raw: line, instance }))
      .filter((message) => !method || message.method === method);
  }

  calls() {
    return this.received('tools/call');
  }

  // Waits for the nth message of this method, and returns it.
  got(method, nth = 1) {
    return until(`the server gets ${method} #${nth}`, () => this.received(method)[nth - 1]);
  }

  // Its living processes, as this machine numbers them.
  pids() {
    return processesWith(`--folder=${this.folder}\0`);
  }
}
