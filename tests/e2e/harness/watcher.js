// A person at `postern approve --watch`.
const KEYS = { once: 'y', run: 'r', workspace: 'w', deny: 'n', yes: 'y', skip: 's', quit: 'q' };
const PROMPT = /^(Allow|Save it)\?.*$/m;

export class Watcher {
  #prompts = 0;

  constructor(terminal) {
    this.terminal = terminal;
  }

  ready() {
    return this.terminal.shows(/^(Waiting for requests|Request )/m);
  }

  // Waits for the next question, and returns the screen.
  prompt() {
    return this.terminal.shows(PROMPT, ++this.#prompts);
  }

  // The choices of the latest question.
  async offered() {
    const line = (await this.terminal.screen()).match(new RegExp(PROMPT, 'gm')).at(-1);
    return Object.keys(KEYS).filter((choice) =>
      line.match(`\\[${KEYS[choice]}\\] (this )?${choice}`),
    );
  }

  // Presses the key of a choice, whether or not a question is there.
  choose(choice) {
    return this.terminal.press(KEYS[choice]);
  }

  async answer(choice) {
    await this.prompt();
    await this.choose(choice);
  }
}
