// Stands in for an agent's side of `postern hook`, with the inputs that the real ones send.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';

export const HOOK_AGENTS = ['claude', 'codex', 'gemini'];

export class HookCaller {
  constructor(site, name, session = 'first-session') {
    Object.assign(this, { site, name, session });
  }

  event(tool, input, more = {}) {
    return JSON.stringify({
      session_id: this.session,
      cwd: this.site.workspace,
      permission_mode: 'default',
      hook_event_name: this.name === 'gemini' ? 'BeforeTool' : 'PreToolUse',
      tool_name: tool,
      tool_input: input,
      ...more,
    });
  }

  // Adds `decision` and the rewritten `input` to what Site's run() gives. `more` goes in the event.
  async ask(tool, input, { flags = [], ...more } = {}) {
    const options = { input: this.event(tool, input, more) };
    const ran = await this.site.run(['hook', this.name, ...flags], options);
    const told = ran.stdout ? JSON.parse(ran.stdout).hookSpecificOutput : {};
    const key = this.name === 'gemini' ? 'tool_input' : 'updatedInput';
    return { ...ran, decision: told.permissionDecision, input: told[key] };
  }

  askShell(command, input = {}, more = {}) {
    const tool = this.name === 'gemini' ? 'run_shell_command' : 'Bash';
    return this.ask(tool, { command, ...input }, more);
  }

  // Runs what the hook answered, in a shell that has none of Postern's variables.
  start(answer, { cwd = this.site.workspace, after = '' } = {}) {
    assert.equal(answer.code, 0, answer.output);
    const env = { ...this.site.env, HOME: this.site.home };
    return new Promise((resolve) =>
      execFile('bash', ['-c', answer.input.command + after], { cwd, env }, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, stdout, stderr }),
      ),
    );
  }

  async shell(command, input, more) {
    return this.start(await this.askShell(command, input, more), more);
  }
}

export function assertBlocked(answer, reason) {
  assert.equal(answer.code, 2, answer.output);
  assert.equal(answer.stdout, '');
  assert.match(answer.stderr, reason);
}
