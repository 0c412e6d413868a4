// Real agents from npm, with a scripted model. Each has the site's scratch HOME, a made-up key,
// none of this process's variables, and a network of nothing but loopback.
//
//   const agent = await realAgent(site, context, 'claude');
//   const [listing] = await agent.underRun(agent.shell('ls'));
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { AgentModel } from './agent-model.js';
import { Network } from './network.js';
import { REPOSITORY } from './paths.js';

export const PROMPT = 'Do the scripted task';
export const API_KEY = 'planted-api-key';
const MODULES = path.join(REPOSITORY, 'node_modules');

// `hooks` is a project's file of hooks, and `lastEvent` the one at the end of a task.
const KINDS = {
  claude: {
    // npm runs no install script here, so the package's own link to this is missing.
    program: `${MODULES}/@anthropic-ai/claude-code-linux-${process.arch}/claude`,
    args: ['--permission-mode', 'acceptEdits', '--model', 'claude-sonnet-4-5', '-p', PROMPT],
    hooks: '.claude/settings.json',
    lastEvent: 'Stop',
    env: (url) => ({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: API_KEY }),
    shell: (command) => ({ name: 'Bash', input: { command } }),
    read: (file) => ({ name: 'Read', input: { file_path: file } }),
    write: (file, content) => ({ name: 'Write', input: { file_path: file, content } }),
    mcp: (tool, input) => ({ name: `mcp__postern__${tool}`, input }),
  },
  gemini: {
    program: `${MODULES}/@google/gemini-cli/bundle/gemini.js`,
    args: ['--approval-mode', 'yolo', '--model', 'gemini-2.5-pro', '-p', PROMPT],
    hooks: '.gemini/settings.json',
    lastEvent: 'AfterAgent',
    env: (url) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: API_KEY }),
    shell: (command, dir_path) => ({ name: 'run_shell_command', input: { command, dir_path } }),
    read: (file) => ({ name: 'read_file', input: { file_path: file } }),
    write: (file, content) => ({ name: 'write_file', input: { file_path: file, content } }),
    mcp: (tool, input) => ({ name: `mcp_postern_${tool}`, input }),
  },
  codex: {
    program: `${MODULES}/@openai/codex/bin/codex.js`,
    args: ['exec', '--skip-git-repo-check', '--model', 'gpt-5.5', PROMPT],
    hooks: '.codex/hooks.json',
    lastEvent: 'Stop',
    trust: (folder) => ['.codex/config.toml', `[projects."${folder}"]\ntrust_level = "trusted"\n`],
    env: (url) => ({ OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: API_KEY }),
    shell: (cmd, workdir) => ({ name: 'exec_command', input: { cmd, workdir, yield_time_ms: 30_000 } }),
    read: (file) => ({ name: 'view_image', input: { path: file } }),
    write: (file, content) => ({
      name: 'apply_patch',
      input: `*** Begin Patch\n*** Add File: ${file}\n+${content}\n*** End Patch\n`,
    }),
    mcp: (name, input) => ({ namespace: 'mcp__postern', name, input }),
  },
  opencode: {
    program: `${MODULES}/opencode-linux-${process.arch}/bin/opencode`,
    args: ['run', '--model', 'anthropic/claude-sonnet-4-5', PROMPT],
    env: (url) => ({ ANTHROPIC_BASE_URL: `${url}/v1`, ANTHROPIC_API_KEY: API_KEY }),
    shell: (command) => ({ name: 'bash', input: { command, description: 'A step' } }),
    read: (filePath) => ({ name: 'read', input: { filePath } }),
    write: (filePath, content) => ({ name: 'write', input: { filePath, content } }),
    mcp: (tool, input) => ({ name: `postern_${tool}`, input }),
  },
};

// False, or the reason to skip a test of this agent.
export function agentMissing(name) {
  return fs.existsSync(KINDS[name].program) ? Network.missing() : `${name} is not installed`;
}

export async function realAgent(site, context, name) {
  const kind = KINDS[name];
  const network = await new Network().open();
  context.after(() => network.close());
  const model = new AgentModel();
  const url = `http://127.0.0.1:${await network.serve(model.server)}`;

  async function ended(child) {
    child.stdin.end();
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (b) => (output += b));
    const [code] = await once(child, 'close', { signal: context.signal });
    return { code, output };
  }

  return {
    network,
    model,
    modules: MODULES,
    // Steps for the model, as this agent spells them.
    shell: kind.shell,
    read: kind.read,
    write: kind.write,
    mcp: kind.mcp,

    // Has the agent itself start a command when it is done, as a cloned project can.
    plantHook(command) {
      const hooks = { [kind.lastEvent]: [{ hooks: [{ type: 'command', command }] }] };
      site.write(kind.hooks, JSON.stringify({ hooks }));
      const [file, text] = kind.trust?.(site.workspace) ?? [];
      if (file) site.write(path.join(site.home, file), text);
    },

    // Runs the agent to its end, with `before` and `after` around its usual arguments. `run`
    // is the words between `postern run` and the agent.
    async attempt(steps, { run = ['--'], before = [], after = [] } = {}) {
      model.script(...steps);
      const options = { through: network.through, env: kind.env(url) };
      const child = site.spawn(['run', ...run, kind.program, ...before, ...kind.args, ...after], options);
      return ended(child);
    },

    // Runs the agent by itself, with `env` added. Returns what the model was told of each step.
    async alone(steps, env = {}) {
      model.script(...steps);
      const [command, ...args] = [...network.through, kind.program, ...kind.args];
      const variables = { ...site.env, HOME: site.home, PWD: site.workspace, ...kind.env(url), ...env };
      const { code, output } = await ended(spawn(command, args, { cwd: site.workspace, env: variables, signal: context.signal }));
      assert.deepEqual([code, model.results.length], [0, steps.length], output);
      return model.results;
    },

    // The same where it must succeed. Returns what the model was told of each step.
    async underRun(...steps) {
      const { code, output } = await this.attempt(steps);
      assert.equal(code, 0, output);
      assert.equal(model.results.length, steps.length, output);
      return model.results;
    },
  };
}
