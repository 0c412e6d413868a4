// A program in a real terminal: a tmux server on a socket of its own.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { until } from './wait.js';

const execute = promisify(execFile);

export class Terminal {
  constructor(socket, env) {
    this.socket = socket;
    this.env = { ...env, LANG: 'C.UTF-8' };
  }

  async #tmux(...args) {
    const own = ['-u', '-S', this.socket, '-f', '/dev/null'];
    return (await execute('tmux', [...own, ...args], { env: this.env })).stdout;
  }

  // The shell outlives the program, to show how it ended and how it left the terminal.
  async start({ command, args, cwd }) {
    const script = 'trap : INT; "$@"; code=$?; stty -a; echo "exit $code"; read -r _';
    const window = ['-x', '120', '-y', '50', '-c', cwd];
    await this.#tmux('new-session', '-d', ...window, 'sh', '-c', script, 'sh', command, ...args);
  }

  // All that was shown, with wrapped lines joined.
  screen() {
    return this.#tmux('capture-pane', '-p', '-J', '-S', '-');
  }

  // Waits until `pattern` is there `times` times, and returns the screen.
  async shows(pattern, times = 1) {
    let screen;
    const count = () => screen.match(new RegExp(pattern, `${pattern.flags}g`))?.length ?? 0;
    const probe = async () => (screen = await this.screen()) && count() >= times;
    await until(`the terminal shows ${pattern}`, probe).catch((error) => {
      throw new Error(`${error.message}:\n${screen?.trimEnd()}`);
    });
    return screen;
  }

  // Keys as tmux names them, such as `y`, `Enter` or `C-c`.
  press(...keys) {
    return this.#tmux('send-keys', ...keys);
  }

  // A prompt drops a key that follows other input too soon, and nothing shows that it has. So this
  // waits longer than a prompt does, and presses again for as long as the question stays.
  async pressOnceQuiet(key, outcome) {
    const pause = () => new Promise((resolve) => setTimeout(resolve, 1000));
    await until(`${key} leads to ${outcome}`, async () => {
      await pause();
      const screen = await this.screen();
      if (!outcome.test(screen) && /^(Allow\?|Save it\?|More below)/m.test(screen)) await this.press(key);
      return outcome.test(screen);
    });
  }

  // Marked as a paste, if the program has asked for that.
  paste(text) {
    return this.#tmux('set-buffer', text, ';', 'paste-buffer', '-p');
  }

  // The cells with their colours, and the cursor, modes and title.
  async snapshot() {
    const modes =
      'mouse=#{mouse_any_flag} wrap=#{wrap_flag} #{mouse_button_flag}#{mouse_all_flag} #{alternate_on} ' +
      '#{cursor_x},#{cursor_y},#{cursor_flag} #{scroll_region_upper},#{scroll_region_lower} #{pane_title}';
    return {
      cells: await this.#tmux('capture-pane', '-p', '-e', '-S', '-'),
      modes: await this.#tmux('display-message', '-p', modes),
    };
  }

  resize(columns, rows) {
    return this.#tmux('resize-window', '-x', `${columns}`, '-y', `${rows}`);
  }

  async title() {
    return (await this.#tmux('display-message', '-p', '#{pane_title}')).trim();
  }

  close() {
    return this.#tmux('kill-server').catch(() => {});
  }
}
