// A person at `postern approve --watch`.
const KEYS = { once: 'y', run: 'r', workspace: 'w', deny: 'n' };
const PROMPT = /^.*\[y\].*$/m;

export class Watcher {
  #prompts = 0;

  constructor(terminal) {
    this.terminal = terminal;
  }

  ready() {
    return this.terminal.shows(/Watching/);
  }

  // Waits for the next question, and returns the screen.
  prompt() {
    return this.terminal.shows(PROMPT, ++this.#prompts);
  }

  // The choices of the latest question.
  async offered() {
    const line = (await this.terminal.screen()).match(new RegExp(PROMPT, 'gm')).at(-1);
    return Object.keys(KEYS).filter((choice) => line.includes(`[${KEYS[choice]}]`));
  }

  choose(...choices) {
    return this.terminal.press(...choices.map((choice) => KEYS[choice]));
  }
}
