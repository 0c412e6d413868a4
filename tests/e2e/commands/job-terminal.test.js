// Commands with a terminal, for an agent and for a person.
import { assert, assertDenied, assertOk, scenario } from '../harness/index.js';
import { Job } from '../harness/jobs.js';

const BASH = 'PS1="ready> " bash --norc';

scenario('a command can have a terminal, with input and an end to it', async (site) => {
  site.fullMode();
  const agent = await site.agent();
  const out = async (command, stdin) =>
    assertOk(await agent.command(command, { terminal: true, stdin })).structuredContent.stdout;
  assert.equal(await out('test -t 0 -a -t 1 && stty size >&2; cat'), '24 80\r\n');
  assert.match(await out('wc -c', 'no line break'), /13\r\n$/);
  assert.match(await out(BASH, 'echo $((6 * 7))\n'), /42\r\n/);
});

scenario('a deny holds for a line that is edited, and Ctrl-C reaches the program', async (site) => {
  site.askUnmatched();
  site.fullMode();
  site.addRules({ effect: 'deny', command: ['touch', 'made'] });
  const job = await Job.start(await site.agent(), BASH, { terminal: true });
  await job.shows(/ready> /);
  assertOk(await job.write('echo touch made\r'));
  const attempts = [
    ['touch ', 'made', '\r'],
    ['touch madX\x7fe', '\n'],
    ['echo \x15touch made\r'],
    ["echo '\r", '\x03touch made\r'],
    ['ouch made\x01t', '\r'],
    ['\x1b[A\x01\x04\x04\x04\x04\r'],
    ['touch made', '\x0f'],
    ['!*\r'],
    ['if true; then\r', 'touch made\r'],
    ['stty erase X\r'],
  ];
  for (const pieces of attempts) {
    for (const piece of pieces.slice(0, -1)) assertOk(await job.write(piece));
    assertDenied(await job.write(pieces.at(-1)));
    assertOk(await job.write('\x03'));
  }
  await job.read(0.1);
  assertOk(await job.write('sh -c "echo asleep-now; exec sleep 600"\r'));
  await job.shows(/asleep-now\r\n/);
  assertOk(await job.write('\x03'));
  assertOk(await job.write('echo "awake $?"; exit 5\r'));
  assert.equal((await job.ended()).exit_code, 5);
  assert.match(job.stdout, /awake 130/);
  assert.ok(!site.exists('made'));
});

scenario('`postern exec -t` passes keys, the size and Ctrl-C, and puts the terminal back', async (site) => {
  site.fullMode();
  site.addRules({ effect: 'deny', command: ['touch', 'made'] });
  site.write('size.sh', `trap 'stty size' WINCH; stty size; while :; do sleep 0.05; done`);
  const terminal = await site.terminal(['exec', '-t', BASH]);
  await terminal.shows(/ready> /);
  await terminal.press('touch made', 'Enter');
  await terminal.shows(/denies this/);
  await terminal.press('sh size.sh', 'Enter');
  await terminal.shows(/50 120/);
  await terminal.resize(90, 30);
  await terminal.shows(/30 90/);
  await terminal.press('C-c');
  await terminal.shows(/\^C\nready> /);
  await terminal.press('exit 4', 'Enter');
  assert.match(await terminal.shows(/ icanon[^]*exit 4/), / echo /);
  assert.ok(!site.exists('made'));
});
