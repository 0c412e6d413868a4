// What the console's page says of the records that real processes leave.
import { eventWords } from '../../../auditd/console/page/words.js';
import { assert, scenario } from '../harness/index.js';

// As much of a browser as a sentence needs.
globalThis.Node = class {
  children = [];
  append = (...more) => this.children.push(...more);
  replaceChildren() {}
  setAttribute() {}
  toString = () => this.children.join('');
};
globalThis.document = { createElement: () => new globalThis.Node() };

const sentence = (record) => [eventWords(record)].flat(3).filter(Boolean).join('');

scenario('launches, exits and gaps are told in words', async (site) => {
  site.fixture('fx');
  site.fullMode();
  await site.ok(['call', 'fx__read']);
  await site.run(['exec', '--', 'exit 3']);
  process.kill((await site.pids('broker'))[0], 'SIGKILL');
  await site.recorded('gap');
  await site.ok(['stop']);
  const said = (await site.audit()).filter(({ event }) => event === 'gap' || event === 'process').map(sentence).join('\n');
  for (const expected of [
    /^The server fx started/m,
    /^The server fx ended with status 0$/m,
    /sh was cleared to start$/m,
    /sh ended with status 3$/m,
    /^Postern’s broker started$/m,
    /^Postern’s broker failed$/m,
    /^The log has a gap here: .*killed by signal 9/m,
  ])
    assert.match(said, expected);
  assert.doesNotMatch(said, /undefined|^process: /m);
});
