// Claude Code, Codex and Gemini CLI from npm, with a scripted model. Each has the site's scratch
// HOME, a dummy key, none of this process's variables, and a network of nothing but loopback.
//
//   const agent = await realAgent(site, context, 'claude');
//   agent.installHook();
//   const [listing] = await agent.perform(agent.shell('ls'));
//
// To start one in another way, such as under `postern run`, use its `argv`, `env` and `model`, and
// start Postern with `through: agent.network.through`. Codex has the model's `url` in its
// config.toml, so there that address must be in agents.codex.sandbox.network.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { AgentModel } from './agent-model.js';
import { Network } from './network.js';
import { REPOSITORY } from './paths.js';

export const PROMPT = 'Do the scripted task';
export const DUMMY_KEY = 'dummy-key-of-the-agent';
const MODULES = process.env.AGENT_MODULES ?? path.join(REPOSITORY, 'node_modules');

const KINDS = {
  claude: {
    // npm runs no install script here, so the package's own link to this is missing.
    program: `@anthropic-ai/claude-code-linux-${process.arch}/claude`,
    args: ['--permission-mode', 'acceptEdits', '--model', 'claude-sonnet-4-5', '-p', PROMPT],
    settingsFile: '.claude/settings.json',
    events: ['PreToolUse', 'UserPromptSubmit'],
    env: (url) => ({
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: DUMMY_KEY,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    }),
    files: () => ({}),
    shell: (command, more) => ({ name: 'Bash', input: { command, ...more } }),
    read: (file) => ({ name: 'Read', input: { file_path: file } }),
    write: (file, content) => ({ name: 'Write', input: { file_path: file, content } }),
    mcp: (tool, input) => ({ name: `mcp__postern__${tool}`, input }),
  },
  codex: {
    program: '@openai/codex/bin/codex.js',
    args: ['exec', '--skip-git-repo-check', '--dangerously-bypass-hook-trust', PROMPT],
    settingsFile: '.codex/hooks.json',
    events: ['PreToolUse', 'UserPromptSubmit'],
    env: () => ({ OPENAI_API_KEY: DUMMY_KEY }),
    files: (url) => ({
      '.codex/config.toml': `model = "gpt-5.5"
model_provider = "scripted"
sandbox_mode = "danger-full-access"
[model_providers.scripted]
name = "scripted"
base_url = "${url}/v1"
env_key = "OPENAI_API_KEY"
`,
    }),
    shell: (cmd, more) => ({ name: 'exec_command', input: { cmd, yield_time_ms: 30_000, ...more } }),
    read: (file) => ({ name: 'view_image', input: { path: file } }),
    write: (file, content) => ({
      name: 'apply_patch',
      input: `*** Begin Patch\n*** Add File: ${file}\n+${content}\n*** End Patch\n`,
    }),
    mcp: (name, input) => ({ namespace: 'mcp__postern', name, input }),
  },
  gemini: {
    program: '@google/gemini-cli/bundle/gemini.js',
    args: ['--approval-mode', 'yolo', '--model', 'gemini-2.5-pro', '-p', PROMPT],
    settingsFile: '.gemini/settings.json',
    events: ['BeforeTool', 'BeforeAgent'],
    env: (url) => ({
      GOOGLE_GEMINI_BASE_URL: url,
      GEMINI_API_KEY: DUMMY_KEY,
      GEMINI_CLI_TRUST_WORKSPACE: 'true',
      GEMINI_CLI_NO_RELAUNCH: 'true',
    }),
    settings: {
      security: { auth: { selectedType: 'gemini-api-key' } },
      privacy: { usageStatisticsEnabled: false },
    },
    files: () => ({}),
    shell: (command, more) => ({ name: 'run_shell_command', input: { command, ...more } }),
    read: (file) => ({ name: 'read_file', input: { file_path: file } }),
    write: (file, content) => ({ name: 'write_file', input: { file_path: file, content } }),
    mcp: (tool, input) => ({ name: `mcp_postern_${tool}`, input }),
  },
};

// False, or the reason to skip a test of this agent.
export function agentMissing(name) {
  const installed = fs.existsSync(path.join(MODULES, KINDS[name].program));
  return installed ? Network.missing() : `${name} is not installed`;
}

export async function realAgent(site, context, name) {
  const kind = KINDS[name];
  const network = await new Network().open();
  context.after(() => network.close());
  const model = new AgentModel();
  const url = `http://127.0.0.1:${await network.serve(model.server)}`;
  const inHome = (file, text) => site.write(path.join(site.home, file), text);
  const settle = (more) => inHome(kind.settingsFile, JSON.stringify({ ...kind.settings, ...more }));
  for (const [file, text] of Object.entries(kind.files(url))) inHome(file, text);
  settle({});

  const agent = {
    network,
    model,
    url,
    argv: [path.join(MODULES, kind.program), ...kind.args],
    env: kind.env(url),
    // Steps for the model, as this agent spells them.
    shell: kind.shell,
    read: kind.read,
    write: kind.write,
    mcp: kind.mcp,

    // For every tool and for prompts, with the agent's default timeout.
    installHook(command = `postern hook ${name}`) {
      const groups = [{ hooks: [{ type: 'command', command }] }];
      settle({ hooks: Object.fromEntries(kind.events.map((event) => [event, groups])) });
    },

    // Runs the agent by itself to its end, and returns what the model was told of each step.
    async perform(...steps) {
      model.script(...steps);
      const [command, ...args] = [...network.through, ...agent.argv];
      const child = spawn(command, args, {
        cwd: site.workspace,
        env: {
          ...agent.env,
          PATH: `${site.bin}:${site.env.PATH}`,
          HOME: site.home,
          TMPDIR: site.folder('tmp'),
          POSTERN_CONFIG: site.configFile,
          POSTERN_STATE_DIR: site.state,
        },
        stdio: ['ignore', 'pipe', 'pipe'],
        signal: context.signal,
      });
      let output = '';
      for (const stream of [child.stdout, child.stderr]) stream.on('data', (b) => (output += b));
      const [code] = await once(child, 'close');
      assert.equal(code, 0, output);
      assert.equal(model.results.length, steps.length, output);
      return model.results;
    },
  };
  return agent;
}
