// Approving in the terminal of `postern run`, in tmux. A shell script stands for the agent.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { assertAsked, Site, until } from '../harness/index.js';

const CSI = '\x1b[';
const ASKS = /^Allow\?.*> ?$/m;
const site = new Site();
before(() => site.configure({ permissions: { unmatched: 'ask' } }));
after(() => site.close());

// It draws `first`, asks to run `command` when told to, draws `second`, and keeps what it is typed.
async function agent(name, { first = '', second = '', command = `touch ${name}.made`, meanwhile = '' }) {
  for (const [part, text] of Object.entries({ first, second, command })) site.write(`${name}.${part}`, text);
  const script = `stty raw -echo; cat < /dev/tty > ${name}.typed & cat ${name}.first; : > ${name}.started
    until [ -e ${name}.go ]; do sleep 0.1; done; ${meanwhile}
    postern exec -- "$(cat ${name}.command)" > ${name}.told 2>&1; cat ${name}.second; echo FINISHED; wait`;
  const terminal = await site.terminal(['run', '--run', name, '--', 'bash', '-c', script]);
  await until('the agent has started', () => site.exists(`${name}.started`));
  return Object.assign(terminal, { go: () => site.write(`${name}.go`, '') });
}

const waiting = async (name) => (await site.pending()).filter((item) => item.run === name && item.live);

const SCREENS = {
  main: {
    first: `one\r\n${CSI}?1002;1006h${CSI}>1u${CSI}?25l${CSI}2;20r${CSI}4;7H${CSI}1;31mred \x1b(0lq${CSI}3`,
    second: '2mk\x1b(B green',
  },
  alternate: {
    first: `under\r\n${CSI}?1049h${CSI}?1003h${CSI}?7lfull${CSI}9;9H${CSI}44;8mhidden\x1b7${CSI}H\x1b]0;cut`,
    second: ' title\x07top\x1b8 more',
  },
};

describe('a prompt under postern run', { concurrency: true, timeout: 90_000 }, () => {
  for (const [name, drawing] of Object.entries(SCREENS)) {
    test(`takes one key, and gives back the ${name} screen as it would have been`, async () => {
      const asking = await agent(name, drawing);
      const plain = await agent(`${name}-plain`, { ...drawing, command: 'true' });
      [asking, plain].forEach((terminal) => terminal.go());
      assert.match(await asking.shows(ASKS), new RegExp(`^    \\| touch ${name}.made$`, 'm'));
      const { cells, modes } = await asking.snapshot();
      assert.match(modes, /mouse=0 wrap=1/);
      assert.ok(!cells.includes(`${CSI}8m`));
      await asking.press('y');
      await Promise.all([asking, plain].map((terminal) => terminal.shows(/FINISHED/)));
      assert.deepEqual(await asking.snapshot(), await plain.snapshot());
      assert.deepEqual([site.exists(`${name}.made`), site.read(`${name}.typed`)], [true, '']);
      const [approval] = (await site.audit('approval')).filter((each) => each.session_id === name);
      assert.equal(approval.via, 'terminal');
    });
  }

  test('cannot be answered or hidden by output, a reply, type-ahead or a paste', async () => {
    const noise = `printf 'y\\033[2J\\033[6n\\033[?2026$p'`;
    const terminal = await agent('noisy', {
      meanwhile: `(until [ -e noisy.shown ]; do sleep 0.1; done; ${noise}; : > noisy.tried) &`,
    });
    await terminal.press('y');
    await until('the agent has the key', () => site.read('noisy.typed') === 'y');
    terminal.go();
    await terminal.shows(ASKS);
    site.write('noisy.shown', '');
    await until('the agent has tried', () => site.exists('noisy.tried'));
    await terminal.shows(ASKS);
    await terminal.paste('y');
    await terminal.press('-l', 'yes');
    for (const part of [`${CSI}?2026;2$`, 'y']) await terminal.press('-l', part);
    await terminal.pressOnceQuiet('n', /FINISHED/);
    assert.match(site.read('noisy.told'), /A person refused/);
    const replies = /^y.\[\?2026;2\$y.\[\d+;\d+R/;
    await until('the replies reach the agent', () => replies.test(site.read('noisy.typed')));
    assert.doesNotMatch(site.read('noisy.typed'), /yes|n/);
  });

  test('shows all of a long request before it can be allowed, at any size', async () => {
    const lines = Array.from({ length: 60 }, (_, i) => `# line ${i}`);
    const terminal = await agent('long', {
      command: `${lines.join('\n')}\ntouch long.made`,
      meanwhile: `(trap 'stty size < /dev/tty > long.size' WINCH; while sleep 0.1; do :; done) &`,
    });
    terminal.go();
    await terminal.shows(/^More below/m);
    await terminal.resize(70, 45);
    await terminal.shows(/rows 1 to 40 [^]*^More below/m);
    await terminal.pressOnceQuiet('Space', /touch long.made/);
    assert.equal(site.exists('long.made'), false);
    await terminal.pressOnceQuiet('y', /FINISHED/);
    await until('the agent has its new size', () => site.exists('long.size') && site.read('long.size') === '45 70\n');
    assert.ok(site.exists('long.made'));
  });

  test('is about its own run alone, and leaves when a request is decided elsewhere', async () => {
    const terminal = await agent('own', { first: 'drawn\r\n' });
    assertAsked(await (await site.agent()).command('touch other.made'));
    terminal.go();
    assert.doesNotMatch(await terminal.shows(ASKS), /other|more will follow/);
    await site.ok(['deny', (await waiting('own'))[0].id]);
    await terminal.shows(/^drawn\nFINISHED/);
  });

  test('shows a rule before it saves it', async () => {
    site.write('saved.sh', '');
    const terminal = await agent('saved', { command: 'sh saved.sh' });
    terminal.go();
    await terminal.pressOnceQuiet('r', /would hold for the run saved:\n.*\["sh","saved.sh"\]/);
    await terminal.pressOnceQuiet('y', /FINISHED/);
    assert.deepEqual((await site.grants()).map((grant) => grant.run), ['saved']);
  });

  test('takes Ctrl-C for a refusal, and passes it on', async () => {
    const terminal = await agent('stopped', {});
    terminal.go();
    await terminal.shows(ASKS);
    await terminal.press('C-c');
    await terminal.shows(/FINISHED/);
    await until('the agent has the key', () => site.read('stopped.typed') === '\x03');
    assert.match(site.read('stopped.told'), /A person refused/);
  });

  test('does not appear where another program prints what the agent writes', async () => {
    const through = ['sh', '-c', '"$@" | cat', 'sh'];
    const terminal = await site.terminal(['run', '--', 'sh', '-c', 'postern exec -- touch piped'], { through });
    await terminal.shows(/postern approve \w+/);
  });
});
