// What people have saved, and what waits to be: grants and held pins, of every user whom the
// console's own may see.
import { ask, follow, slices } from './api.js';
import { bounded } from './bounded.js';
import { code, complainIn, fill, h, icon } from './dom.js';
import { dayAndClock, fullTime } from './format.js';
import { begin, conclude, guarded, rest } from './guard.js';
import { heldCard } from './pins.js';
import { ruleWords } from './rules.js';

/** @import { Child } from './dom.js' */
/** @import { Held } from './pins.js' */
/**
 * `user` is "" where it is the console's own.
 * @typedef {{id: string, user: string, workspace: string, scope: string, run?: string, rule: unknown,
 *   approver: string, created: string}} Grant
 */

/**
 * One kind of saved state. It is read again for a user whenever the log has an `event` of theirs.
 * @template T
 * @param {{request: string, event: string, key: (item: T) => string, draw: (items: T[]) => void,
 *   failed: (error: Error) => void}} kind
 * @param {AbortSignal} signal
 * @returns {() => Promise<void>} reads all of it again
 */
function watch({ request, event, key, draw, failed }, signal) {
  /** @type {Map<string, T[]>} */
  const byUser = new Map();
  /** @type {number | undefined} */
  let last;
  let drawn = '';

  /** @param {Iterable<string>} users */
  async function read(users) {
    for (const user of new Set(['', ...users]))
      byUser.set(user, (await ask(request, { user }, signal)).map((/** @type {T} */ item) => ({ ...item, user })));
    const { '': own, ...others } = Object.fromEntries(byUser);
    const named = Object.values(others).flat();
    const known = new Set(named.map(key));
    const items = [...own.filter((item) => !known.has(key(item))), ...named];
    if (drawn === JSON.stringify(items)) return;
    drawn = JSON.stringify(items);
    draw(items);
    rest();
  }

  async function readNews() {
    const [users, after] = [new Set(), last];
    for await (const slice of slices('summary', { event, after }, signal)) {
      for (const { name } of slice.groups.user) users.add(name);
      last = slice.last;
    }
    if (users.size > 0 || !drawn) await read(users);
  }
  follow(readNews, signal, failed);
  return () => read([...byUser.keys()]).catch(failed);
}

/** @param {string} request @param {import('./api.js').Query} query @param {Child} done @param {() => Promise<void>} reread */
async function change(request, query, done, reread) {
  begin();
  const problem = await ask(request, query).then(() => '', (error) => error.message);
  await reread();
  conclude(problem ? `Not done. ${problem}` : done, problem ? 'bad' : 'good');
}

/** @param {Grant} grant @param {() => void} revoke */
function grantRow({ id, user, workspace, run, rule, approver, created }, revoke) {
  const reach = !run ? ['Every run'] : run === 'command-line' ? ['The command line'] : ['The run ', code(run)];
  const remove = guarded('Revoke', revoke, 'danger');
  remove.ariaLabel = `Revoke ${id}`;
  return h(
    'li',
    'grant',
    h('span', 'tile person', icon('rule')),
    h(
      'div',
      '',
      bounded(h('div', '', ruleWords(JSON.stringify(rule))), 'A long rule'),
      h('small', '', reach, user && ` of ${user}`, ' in ', code(workspace)),
      h('small', '', `Saved by ${approver}, `, h('time', { title: fullTime(created) }, dayAndClock(created)), ' · ', code(id)),
    ),
    remove,
  );
}

/** @param {AbortSignal} signal */
function grantSection(signal) {
  const body = h('div', '', h('p', 'muted', 'Loading…'));
  /** @param {Grant} grant */
  const revoke = ({ id, user }) =>
    change('revoke', { id, user }, `Revoked ${id}. It no longer holds, even for agents that are running.`, reread);
  /** @param {Grant[]} grants */
  const draw = (grants) => {
    const newestFirst = grants.toSorted((a, b) => b.created.localeCompare(a.created));
    const rows = newestFirst.map((grant) => grantRow(grant, () => revoke(grant)));
    fill(body, rows.length ? h('ul', 'card grants', rows) : h('p', 'muted', 'None. A rule that you save for a run or a workspace is listed here.'));
  };
  const reread = watch({ request: 'grants', event: 'approval', key: ({ id }) => id, draw, failed: complainIn(body) }, signal);
  return h('section', { 'aria-label': 'Saved approvals' }, h('h2', '', 'Saved approvals'), body);
}

/** @param {AbortSignal} signal */
function pinSection(signal) {
  const section = h('section', { 'aria-label': 'Held changes' });
  /** The digest ties it to what was shown, whatever the server lists by now. @param {Held} held */
  const accept = ({ user, workspace, server, digest, changes }) => {
    const effect = changes[0]?.what === 'app' ? 'Its page can be read again.' : 'New runs get these tools; a run that has begun keeps its own.';
    return change('accept', { user, workspace, server, digest }, ['Accepted the changes of ', code(server), `. ${effect}`], reread);
  };
  /** @param {Held[]} all */
  const draw = (all) =>
    fill(
      section,
      all.length > 0 && [
        h('h2', '', 'Held changes'),
        h('p', 'muted', 'These servers no longer list what was accepted. Agents get nothing new or changed until a person accepts it.'),
        h('div', 'requests', all.map((held) => heldCard(held, guarded('Accept these changes', () => accept(held), 'primary')))),
      ],
    );
  const key = (/** @type {Held} */ { workspace, server, digest }) => `${digest} ${server} ${workspace}`;
  const reread = watch({ request: 'pins', event: 'pin', key, draw, failed: complainIn(section) }, signal);
  return section;
}

/** @param {AbortSignal} signal */
export const savedSections = (signal) => [pinSection(signal), grantSection(signal)];
