// What the console's page says of each kind of record.
import fs from 'node:fs';
import { test } from 'node:test';
import { EVENTS, eventWords } from '../../../auditd/console/page/events.js';
import { REPOSITORY, assert, scenario } from '../harness/index.js';

// As much of a browser as a sentence needs.
globalThis.Node = class {
  children = [];
  append = (...more) => this.children.push(...more);
  replaceChildren() {}
  setAttribute() {}
  toString = () => this.children.join('');
};
globalThis.document = { createElement: () => new globalThis.Node() };

// dom.js flattens no deeper.
const sentence = (record) => [eventWords(record)].flat(2).filter(Boolean).join('');
const NOT_WORDS = /undefined|null|NaN|\[object|false|no words/;

test('every kind of record in the reference has words', () => {
  const reference = fs.readFileSync(`${REPOSITORY}/docs/reference/audit.md`, 'utf8');
  const [table] = reference.match(/^\| Event \| From \| Says \|\n(\|.*\n)+/m);
  const kinds = [...table.matchAll(/^\|([^|]*)/gm)].flatMap(([, cell]) => cell.match(/[a-z.]+(?=`)/g) ?? []);
  assert.deepEqual(Object.keys(EVENTS).sort(), kinds.sort());
});

test('records that take much to cause are told in words', () => {
  const peer = { call_id: 'c', host: 'example.com', port: 443 };
  for (const [record, expected] of [
    [{ event: 'egress', ...peer, allowed: true, reason: 'no route', count: 3 }, 'A command failed to connect to example.com:443, 3 times: no route'],
    [{ event: 'egress.end', ...peer, bytes_sent: 1, bytes_received: 2_345_678 }, '1 byte went to example.com:443, and 2.35 MB came back'],
    [{ event: 'git', action: 'push', remote: 'origin', refs: ['main'], allowed: true }, 'A push to origin (main) was let through'],
    [{ event: 'boundary', action: 'deny', kind: 'path', targets: ['/srv/a'], server: 's' }, 'The server s was not allowed to write to /srv/a'],
    [{ event: 'approval', approver: 'ann', choice: 'once', via: 'terminal', kind: 'host', targets: ['a:1'] }, 'ann approved the request to connect to a:1 once, in the agent’s terminal'],
    [{ event: 'pin', action: 'hold', server: 's', added: ['a'], changed: [] }, 'What the server s offers differs from before (a), and is held until a person accepts it'],
    [{ event: 'server.request', server: 's', method: 'sampling/createMessage', refusal: 'off' }, 'The server s asked to use the agent’s model, and was refused: off'],
    [{ event: 'forward', action: 'gap', reason: 'pruned', collector: 'c', first: 1, last: 9 }, 'Records 1 to 9 were pruned before c got them'],
    [{ event: 'retention', action: 'drop_attachments', count: 2 }, 'Retention removed 2 attachments'],
    [{ event: 'change', call_id: 'c', workspace: '/w', changes: [{ op: 'rename', from: '/w/a', path: '/w/b' }] }, 'A command moved a to b'],
    [{ event: 'git', action: 'push', url: 'u', refs: [`main: forced, ${'a'.repeat(40)} -> ${'b'.repeat(40)}`] }, 'A push to u (main: forced, aaaaaaaaaaaa → bbbbbbbbbbbb) was refused'],
    [{ event: 'approval', approver: 'ann', choice: 'deny', via: 'cli', kind: 'outside', targets: [] }, 'ann denied the request to run outside the sandbox, on the command line'],
    [{ event: 'approval', approver: 'ann', choice: 'once', via: 'cli', kind: 'path', targets: ['/lib'] }, 'ann approved the request to use /lib once, on the command line'],
    [{ event: 'job', job: 'j' }, 'The job j ended'],
    [{ event: 'later.kind', secret: 1 }, 'A record that this console has no words for: later.kind'],
    [{ event: 'change', changes: 7 }, 'A record that this console has no words for: change'],
  ])
    assert.equal(sentence(record), expected);
});

scenario('the records that real processes leave are told in words', async (site) => {
  site.fixture('fx');
  site.fullMode();
  await site.ok(['call', 'fx__read']);
  await site.run(['exec', '--', 'touch made; exit 3']);
  await site.ok(['undo', '--yes']);
  const { id } = await site.json(['token', 'create', '--user', 'bo']);
  await site.ok(['token', 'revoke', id]);
  await site.ok(['reload']);
  site.write(site.configFile, '{', 0o600);
  await site.run(['reload']);
  site.configure({});
  process.kill((await site.pids('broker'))[0], 'SIGKILL');
  await site.recorded('gap');
  await site.ok(['stop']);
  await site.ok(['audit', 'key', '--rotate']);
  const said = (await site.audit()).map(sentence).join('\n');
  for (const expected of [
    /^The server fx started/m,
    /^The server fx ended with status 0$/m,
    /sh was cleared to start$/m,
    /sh ended with status 3$/m,
    /^A command created made$/m,
    /began an undo of \S+, for made$/m,
    /revoked the API key/,
    /^The config \S+ was refused: /m,
    /signing key was replaced/,
    /^Postern’s broker started$/m,
    /^Postern’s broker failed$/m,
    /^The log has a gap here: .*killed by signal 9/m,
  ])
    assert.match(said, expected);
  assert.doesNotMatch(said, NOT_WORDS);
});
