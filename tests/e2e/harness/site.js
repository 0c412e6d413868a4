// A scratch installation of Postern: a workspace, a state folder, a HOME and a config.
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Agent } from './agent.js';
import { connectSdk } from './clients.js';
import { Fixture } from './fixture.js';
import { Model } from './model.js';
import { BUILD } from './paths.js';
import { birth, descendants, processesWith } from './processes.js';
import { Terminal } from './terminal.js';
import { PATIENCE_MS, until } from './wait.js';
import { Watcher } from './watcher.js';

const ALARM = /\w+Sanitizer|runtime error:|SIGSYS|Bad system call|signal 31\b/;

const isObject = (value) => value?.constructor === Object;

// Objects merge; any other value replaces, and undefined removes.
function merge(base, changes) {
  if (!isObject(base) || !isObject(changes)) return changes;
  const merged = Object.entries(changes).map(([key, value]) => [key, merge(base[key], value)]);
  return { ...base, ...Object.fromEntries(merged) };
}

export class Site {
  bin = path.join(BUILD, 'bin');
  // On a busy machine, a listing should still wait for every server.
  config = { timeouts: { list: 30 } };
  through = [];
  #children = [];
  #agents = [];
  // SDK clients, terminals and models.
  #closables = [];
  #stderr = '';

  constructor() {
    this.root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'postern-')));
    this.workspace = this.folder('workspace');
    this.home = this.folder('home');
    this.state = path.join(this.root, 'state');
    this.configFile = path.join(this.folder('config'), 'config.json');
    // What every command gets, besides HOME and the two POSTERN_ variables.
    this.env = { PATH: `${path.dirname(process.execPath)}:/usr/local/bin:/usr/bin:/bin` };
    this.configure({});
  }

  // Makes a folder, relative to the scratch folder, and returns its path.
  folder(name) {
    const folder = path.resolve(this.root, name);
    fs.mkdirSync(folder, { recursive: true });
    return folder;
  }

  // Writes a file, relative to the workspace, and returns its path.
  write(name, content, mode = 0o644) {
    const file = path.resolve(this.workspace, name);
    this.folder(path.dirname(file));
    fs.writeFileSync(file, content, { mode });
    return file;
  }

  exists(name) {
    return fs.existsSync(path.resolve(this.workspace, name));
  }

  read(name) {
    return fs.readFileSync(path.resolve(this.workspace, name), 'utf8');
  }

  // Makes a symbolic link in the workspace, in place of any that is there.
  link(name, target) {
    fs.rmSync(path.resolve(this.workspace, name), { force: true });
    fs.symlinkSync(target, path.resolve(this.workspace, name));
  }

  // Merges `changes` into the config and writes it. A running supervisor needs a `reload`.
  configure(changes) {
    this.config = merge(this.config, changes);
    this.write(this.configFile, JSON.stringify(this.config, null, 2), 0o600);
  }

  addRules(...rules) {
    this.configure({
      permissions: { rules: [...(this.config.permissions?.rules ?? []), ...rules] },
    });
  }

  allowAllTools() {
    this.addRules({ effect: 'allow', server: '*', tool: '*' });
  }

  // Commands that no rule allows go to a person, contained or not.
  askUnmatched() {
    this.configure({ permissions: { unmatched: 'ask' } });
  }

  fullMode() {
    this.configure({ permissions: { mode: 'full', acceptRisk: true } });
  }

  // Writes an administrator's guardrails, which every later command obeys.
  guardrails(content) {
    const file = this.write('../admin/guardrails.json', JSON.stringify(content, null, 2));
    return (this.env.POSTERN_GUARDRAILS = file);
  }

  // Switches to mode `auto`, with a scripted review model.
  async model(api = 'openai') {
    const model = new Model(api);
    this.#closables.push(model);
    this.configure({ review: await model.listen(), permissions: { mode: 'auto' } });
    return model;
  }

  // Adds a fixture server to the config, with `settings` merged into its entry.
  fixture(name, script = {}, settings = {}) {
    const fixture = new Fixture(path.join(this.root, 'servers', name), script);
    this.configure({ mcpServers: { [name]: merge(fixture.entry, settings) } });
    return fixture;
  }

  // `through` is a command that runs the rest of its arguments.
  launch(args, { cwd = this.workspace, env = {}, through = this.through } = {}) {
    const [command, ...rest] = [...through, path.join(this.bin, 'postern'), ...args];
    const own = { HOME: this.home, POSTERN_CONFIG: this.configFile, POSTERN_STATE_DIR: this.state };
    return { command, args: rest, cwd, env: { ...this.env, ...own, ...env } };
  }

  // Starts `postern ARGS`. Options: cwd, env, through, stdin (a descriptor).
  spawn(args, options = {}) {
    const { command, args: rest, cwd, env } = this.launch(args, options);
    const child = spawn(command, rest, {
      cwd,
      env,
      stdio: [options.stdin ?? 'pipe', 'pipe', 'pipe'],
    });
    child.stderr.on('data', (bytes) => (this.#stderr += bytes));
    this.#children.push(child);
    return child;
  }

  // Runs `postern ARGS` to its end: {code, stdout, stderr, output}. Options also take `input`.
  async run(args, options = {}) {
    const child = this.spawn(args, options);
    const got = { stdout: '', stderr: '' };
    for (const stream of Object.keys(got))
      child[stream].setEncoding('utf8').on('data', (chunk) => (got[stream] += chunk));
    child.stdin?.on('error', () => {}).end(options.input);
    const [code] = await once(child, 'close', { signal: AbortSignal.timeout(2 * PATIENCE_MS) });
    return { code, ...got, output: got.stdout + got.stderr };
  }

  // The standard output of a command that must succeed.
  async ok(args, options) {
    const { code, stdout, output } = await this.run(args, options);
    assert.equal(code, 0, `postern ${args.join(' ')} exited with ${code}: ${output.slice(-2000)}`);
    return stdout;
  }

  // Starts `postern serve`, and returns its process once it answers.
  async serve(options) {
    const child = this.spawn(['serve', ...(options?.args ?? [])], options);
    child.stdout.resume();
    await until('the supervisor answers', async () => {
      assert.equal(child.exitCode, null, `postern serve ended: ${this.#stderr}`);
      return (await this.pids('supervisor')).length;
    });
    return child;
  }

  // Options: those of spawn() and Agent, `run`, and `handshake` or `list` false to skip that.
  async agent({ run, handshake = true, list = handshake, ...options } = {}) {
    const agent = new Agent(
      this.spawn(['stdio', ...(run ? ['--run', run] : [])], options),
      options,
    );
    this.#agents.push(agent);
    if (handshake) agent.greeting = await agent.handshake();
    if (list) agent.listed = await agent.tools();
    return agent;
  }

  // `kind` is one of SDK_CLIENTS. With `elicit`, the client offers elicitation and answers so.
  async sdkClient(kind, elicit = undefined, options = {}) {
    const client = await connectSdk(
      kind,
      this.launch(['stdio'], options),
      (bytes) => (this.#stderr += bytes),
      elicit,
    );
    this.#closables.push(client);
    return client;
  }

  // `postern ARGS` in a real terminal.
  async terminal(args, options) {
    const launch = this.launch(args, options);
    const socket = path.join(this.root, `tmux-${this.#closables.length}`);
    const terminal = new Terminal(socket, launch.env);
    this.#closables.push(terminal);
    await terminal.start(launch);
    return terminal;
  }

  async watch() {
    const watcher = new Watcher(await this.terminal(['approve', '--watch']));
    await watcher.ready();
    return watcher;
  }

  // `choice` is once, run or workspace.
  approve(id, choice = 'once') {
    return this.ok(['approve', id, ...(choice === 'once' ? [] : ['--for', choice, '--yes'])]);
  }

  pending() {
    return this.json(['pending']);
  }

  grants() {
    return this.json(['grants']);
  }

  // What `postern VERB --json ARGS` prints.
  async json([verb, ...args], options) {
    return JSON.parse(await this.ok([verb, '--json', ...args], options));
  }

  status() {
    return this.json(['status']);
  }

  // The decision on a call, which is not made.
  async explain(tool, args = {}, options = {}) {
    const command = ['explain', '--json', tool, '-'];
    const { stdout, output } = await this.run(command, { input: JSON.stringify(args), ...options });
    assert.ok(stdout.startsWith('{'), output);
    return JSON.parse(stdout);
  }

  // Of every process with this role. None if no supervisor runs.
  async pids(role) {
    const { code, stdout } = await this.run(['status', '--json']);
    const processes = code === 0 ? (JSON.parse(stdout).processes ?? []) : [];
    return processes.filter((each) => each.role === role).map((each) => each.pid);
  }

  // The exported records, or those of one event.
  async audit(event) {
    const lines = (await this.ok(['audit', 'export'])).split('\n').filter(Boolean);
    return lines
      .map((line) => JSON.parse(line))
      .filter((record) => !event || record.event === event);
  }

  // Waits for the nth record of an event, for those that no reply vouches for.
  recorded(event, nth = 1) {
    return until(`${event} #${nth} is recorded`, async () => (await this.audit(event))[nth - 1]);
  }

  // The status of each `call` record, in order.
  async statuses() {
    return (await this.audit('call')).map((record) => record.result.status);
  }

  // "STATUS by DECIDER" for each `call` record, in order.
  async decisions() {
    const records = await this.audit('call');
    return records.map((each) => `${each.result.status} by ${each.permission_check.decided_by}`);
  }

  // The names of the files in the state folder that hold `secret`, but for the journal's copies of files.
  stateFilesWith(secret) {
    return fs.readdirSync(this.state, { recursive: true }).filter((name) => {
      const file = path.join(this.state, name);
      return !name.startsWith('journal/') && fs.lstatSync(file).isFile() && fs.readFileSync(file).includes(secret);
    });
  }

  // The supervisor's log, and all that commands wrote to stderr.
  log() {
    const files = fs.existsSync(this.state) ? fs.readdirSync(this.state) : [];
    const logs = files.filter((name) => /\.log(\.|$)/.test(name));
    return logs.map((name) => fs.readFileSync(path.join(this.state, name))).join('') + this.#stderr;
  }

  // Stops Postern. Returns the processes that outlived it, after ending them.
  async #stop() {
    const supervisors = await this.pids('supervisor');
    const started = this.#children.filter((child) => child.exitCode === null && !child.signalCode);
    const tops = [...supervisors, ...started.map((child) => child.pid)];
    const ours = [...tops, ...tops.flatMap(descendants), ...processesWith(`${this.root}/`)];
    const born = [...new Set(ours)].map((pid) => [pid, birth(pid)]);
    const left = () => born.flatMap(([pid, time]) => (time && birth(pid) === time ? [pid] : []));

    if (supervisors.length) this.spawn(['stop']).stdout.resume();
    await until('all have ended', () => !left().length, 10_000).catch(() => {});
    const survivors = left();
    for (const pid of survivors) process.kill(pid, 'SIGKILL');
    await until('stop returns', () =>
      this.#children.every((c) => c.exitCode !== null || c.signalCode),
    );
    return survivors;
  }

  // Removes everything. Fails if a process outlived `stop`, or any of them reported a fault.
  async close() {
    try {
      await Promise.all(this.#closables.map((each) => each.close()));
      for (const { child } of this.#agents) child.stdin.end();
      const survivors = await this.#stop();
      const log = this.log();
      const alarm = log.search(ALARM);
      assert.ok(
        alarm < 0,
        `the log shows a fault:\n${log.slice(Math.max(0, alarm - 200), alarm + 4000)}`,
      );
      assert.deepEqual(survivors, [], 'processes outlived `postern stop`');
      assert.deepEqual(
        this.#agents.flatMap((agent) => agent.noise),
        [],
        'an agent was sent noise',
      );
    } finally {
      for (const child of this.#children) child.stdout.destroy();
      // Without a monitor, the top of a private home is read-only.
      spawnSync('chmod', ['-R', 'u+w', path.join(this.state, 'homes')]);
      fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 3 });
    }
  }
}
