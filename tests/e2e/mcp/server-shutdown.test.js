// However a server is ended, its input closes first, then comes SIGTERM, and then SIGKILL.
import { alive, assert, scenario, until } from '../harness/index.js';
import { savingServer } from '../harness/saving.js';

const SAVED = ['start', 'eof', 'saved'];
const signal = (role, name) => async (site) => process.kill((await site.pids(role))[0], name);
const exits = async (site) =>
  (await site.audit('process')).filter(({ server, action }) => server && action === 'exit');

// Each has settings for the config and for the server, and a step that ends the server.
const WAYS = {
  'SIGTERM to the supervisor': { end: signal('supervisor', 'SIGTERM') },
  'SIGKILL to the supervisor': { end: signal('supervisor', 'SIGKILL') },
  'the death of its broker': { end: signal('broker', 'SIGKILL') },
  'an idle supervisor': { config: { timeouts: { supervisor: 0.2 } } },
  'its own idleness': { config: { timeouts: { reclaim: 0.2 } } },
  'a full pool': {
    config: { limits: { connections: 1 } },
    end: (site) => site.ok(['call', 'other__umask']),
  },
  'a reload': {
    end(site) {
      site.configure({ mcpServers: { s: undefined } });
      return site.ok(['reload']);
    },
  },
};

for (const [way, { config = {}, end }] of Object.entries(WAYS))
  scenario(`a server saves when it is ended by ${way}`, async (site) => {
    const notes = savingServer(site, 's');
    savingServer(site, 'other');
    site.configure(config);
    await site.ok(['call', 's__umask']);
    await end?.(site);
    await until('it has saved', () => notes().includes('saved'));
    assert.deepEqual(notes().slice(0, 3), SAVED);
  });

scenario('a stop waits for each server, and goes only as far as it must', async (site) => {
  const servers = {
    polite: savingServer(site, 'polite'),
    global: savingServer(site, 'global', { connectionScope: 'global' }),
    open: savingServer(site, 'open', { sandbox: false }),
    wrapped: savingServer(site, 'wrapped', { when: 'term', through: ['sh', '-c', '"$@"; :', 'sh'] }),
    stubborn: savingServer(site, 'stubborn', { when: 'never' }),
  };
  await site.agent();
  await site.ok(['stop']);
  assert.deepEqual(Object.values(servers).map((notes) => notes()), [
    SAVED,
    SAVED,
    SAVED,
    ['start', 'eof', 'term', 'saved'],
    ['start', 'eof', 'term'],
  ]);
  const ends = (await exits(site)).map(({ server, status, signal }) => [server, status, signal]);
  assert.deepEqual(ends.sort(), [
    ['global', 0, undefined],
    ['open', 0, undefined],
    ['polite', 0, undefined],
    ['stubborn', 137, 9],
    ['wrapped', 143, 15],
  ]);
});

scenario('a server starts again only once its last process has saved', async (site) => {
  const notes = savingServer(site, 's', { when: 'term' });
  await site.ok(['call', 's__umask']);
  const [broker] = await site.pids('broker');
  process.kill(broker, 'SIGKILL');
  await until('the broker has gone', () => !alive(broker));
  await site.ok(['call', 's__umask']);
  assert.deepEqual(notes(), ['start', 'eof', 'term', 'saved', 'start']);
});

scenario('a high exit status is no signal', async (site) => {
  const cases = {
    'exit 255': /exited with status 255/,
    'exit 130': /exited with status 130/,
    'exit 137': /exited with status 137/,
    'kill -KILL $$': /killed by signal 9/,
  };
  const scripts = Object.keys(cases);
  const entries = scripts.map((script, i) => [`s${i}`, { command: 'sh', args: ['-c', script] }]);
  site.configure({ mcpServers: Object.fromEntries(entries) });
  for (const [i, script] of scripts.entries())
    assert.match((await site.run(['call', `s${i}__any`])).output, cases[script]);
});
