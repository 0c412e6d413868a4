// The top of a run's page: a card for each topic of its story. Each line links to its steps.
import { findRecords } from './api.js';
import { button, code, fill, h, icon } from './dom.js';
import { eventWords } from './events.js';
import { bytes, count, fullTime, lastName, plural, when } from './format.js';
import { address, addressWith } from './route.js';
import { fateOf } from './story.js';
import { decisionOf, deedOf, shortPath, statusOf } from './words.js';

/** @import { LogRecord } from './api.js' */
/** @import { Child, IconName } from './dom.js' */
/** @import { Settings } from './route.js' */
/** @import { Entry, Fate, Story } from './story.js' */
/**
 * @typedef {object} Telling
 * @property {Story} story
 * @property {Settings} run what names the run in an address
 * @property {AbortSignal} signal
 * @property {Set<string>} unfolded the topics whose cards show more than their first lines
 * @property {Map<string, Promise<LogRecord | undefined>>} calls those that were looked up, by id
 * @property {() => void} redraw
 */
/** @typedef {{figure: string, note?: Child, none: string, size: number, lines: (most: number) => Child}} Content */

const FEW = 5;
const MANY = 100;
// A folder with more changes than this is one line, if there are too many lines.
const LOOSE_FILES = 3;
/** @type {Record<Fate, string>} */
const TONES = { created: 'good', modified: 'warn', moved: 'cool', deleted: 'bad' };

/** @param {Entry[]} entries */
const sum = (entries) => entries.reduce((all, entry) => all + entry.count, 0);

/** @param {Settings} steps */
export const stepsAddress = ({ topic, name, after, before }) =>
  addressWith({ topic, name, after, before, call: undefined });

/** @param {string} href @param {Child} words @param {Child} [aside] */
const line = (href, words, aside) =>
  h('li', '', h('a', { href }, h('span', 'what', words), aside && h('small', '', aside)));

/** @param {Entry} entry */
const times = (entry) => entry.count > 1 && `${count(entry.count)} times`;

/** @param {Telling} telling @returns {Content} */
function files({ story, run }) {
  /** The changed paths, by the name at the top of the workspace. @type {Map<string, Entry[]>} */
  const tops = new Map();
  const inside = `${run.workspace}/`;
  let total = 0;
  for (const file of story.entries('files')) {
    if (!fateOf(file)) continue;
    const { name } = file;
    const end = name.startsWith(inside) ? name.indexOf('/', inside.length) : name.lastIndexOf('/');
    const top = end > 0 ? name.slice(0, end) : name;
    if (!tops.get(top)?.push(file)) tops.set(top, [file]);
    if (lastName(top) !== '.git') total++;
  }
  const isSummed = (/** @type {string} */ top, /** @type {Entry[]} */ all) =>
    lastName(top) === '.git' || (total > 2 * FEW && all.length > LOOSE_FILES);
  const loose = [...tops].flatMap(([top, all]) => (isSummed(top, all) ? [] : all));
  const folders = [...tops].filter(([top, all]) => isSummed(top, all));
  // If not all fit, what happened to the user's own files comes before new ones, such as a build's.
  const rank = (/** @type {Entry} */ file) => Number(loose.length + folders.length > FEW && fateOf(file) === 'created');
  loose.sort((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
  const link = (/** @type {string} */ name) => stepsAddress({ topic: 'files', name });
  const fileLine = (/** @type {Entry} */ file) => {
    const fate = fateOf(file) ?? 'modified';
    return line(link(file.name), code(shortPath(file.name, run)), h('span', `fate ${TONES[fate]}`, fate));
  };
  return {
    figure: count(total),
    note: tops.size > 0 && h('a', { href: address('changes', run) }, 'Diff and undo'),
    none: 'No change was recorded.',
    size: loose.length + folders.length,
    lines: (most) => {
      const summed = folders.slice(0, Math.max(most - loose.length, Math.floor(most / 2)));
      return [
        loose.slice(0, most - summed.length).map(fileLine),
        summed.map(([top, all]) => line(link(top), code(`${shortPath(top, run)}/`), plural(all.length, 'path'))),
      ];
    },
  };
}

/** @param {Telling} telling @returns {Content} */
function hosts({ story }) {
  const all = story.entries('hosts').sort((a, b) => (b.sent ?? 0) - (a.sent ?? 0));
  const traffic = (sent = 0, received = 0) => `${bytes(sent)} sent, ${bytes(received)} received`;
  const hostLine = (/** @type {Entry} */ { name, count: tries, failed = 0, sent, received, record }) => {
    const parts = [
      tries > failed && plural(tries - failed, record?.event === 'git' ? 'git request' : 'connection'),
      failed > 0 && `${count(failed)} failed to connect`,
      (sent || received) && traffic(sent, received),
    ];
    const words = name.startsWith('*:') ? 'Other hosts' : code(name);
    return line(stepsAddress({ topic: 'hosts', name }), words, parts.filter(Boolean).join(', '));
  };
  return {
    figure: count(all.filter((host) => host.count !== host.failed).length),
    none: 'No connection was recorded.',
    size: all.length,
    lines: (most) => all.slice(0, most).map(hostLine),
  };
}

/** @param {Telling} telling @returns {Content} */
function programs({ story, run }) {
  // An agent's hooks start Postern itself, more often than anything that is of interest.
  const weight = (/** @type {Entry} */ entry) => (lastName(entry.name) === 'postern' ? 0 : entry.count);
  const all = story.entries('programs').sort((a, b) => weight(b) - weight(a));
  const programLine = (/** @type {Entry} */ entry) => {
    const [path, name] = [shortPath(entry.name, run), lastName(entry.name)];
    const folder = h('small', 'folder', code(path.slice(0, -name.length - 1)));
    return line(stepsAddress({ topic: 'programs', name: entry.name }), [code(name), folder], times(entry));
  };
  return {
    figure: count(sum(all)),
    none: 'No program was recorded.',
    size: all.length,
    lines: (most) => all.slice(0, most).map(programLine),
  };
}

/** @param {Telling} telling @returns {Content} */
function refusals({ story }) {
  const all = story.entries('refusals');
  const refusalLine = (/** @type {Entry} */ entry) => {
    const { name, record } = entry;
    if (record?.event === 'call')
      return line(addressWith({ call: record.call_id }), deedOf(record, 120), `${statusOf(record)[0]}: ${decisionOf(record).who.toLowerCase()}`);
    // The count is of all such records, and the reason is among the steps.
    const plain = record && eventWords({ ...record, count: 1, reason: '', problem: '', arguments: [] });
    return line(stepsAddress({ topic: 'refusals', name }), plain, times(entry));
  };
  return {
    figure: count(sum(all)),
    none: 'Nothing was refused.',
    size: all.length,
    lines: (most) => all.slice(0, most).map(refusalLine),
  };
}

/** A decision names only the tool, so its call is looked up. @param {LogRecord} decision @param {Telling} telling */
function decidedCall(decision, { story, signal, calls }) {
  const id = decision.call_id ?? '';
  const place = h('span', '', code(decision.tool_name ?? 'A command'));
  const find = async (/** @type {string} */ event) =>
    (await findRecords({ ...story.query, call: id, event }, 1, signal)).records[0];
  const lookup = calls.get(id) ?? find('call').then((call) => call ?? (calls.delete(id), find('call.begin')));
  calls.set(id, lookup);
  lookup.then((call) => call && fill(place, deedOf(call, 120)), () => calls.delete(id));
  return place;
}

/** @param {Telling} telling @returns {Content} */
function approvals(telling) {
  const all = telling.story.entries('approvals');
  const approvalLine = (/** @type {Entry} */ entry) => {
    const { name, record } = entry;
    const steps = stepsAddress({ topic: 'approvals', name });
    if (!record) return undefined;
    if (record.event !== 'approval') {
      const approver = record.permission_check?.approver;
      const what = record.event === 'call' ? deedOf(record, 120) : eventWords({ ...record, count: 1 });
      const uses = entry.count > 1 ? `, used ${count(entry.count)} times` : '';
      return line(steps, what, `${approver ? `${approver}’s` : 'A'} saved approval${uses}`);
    }
    if (record.kind || !record.call_id) return line(steps, eventWords({ ...record, rule: '' }));
    const verdict = `${record.choice === 'deny' ? 'Denied' : 'Approved'} by ${record.approver}`;
    return line(addressWith({ call: record.call_id }), decidedCall(record, telling), verdict);
  };
  return {
    figure: count(all.length),
    none: 'No person decided anything.',
    size: all.length,
    lines: (most) => all.slice(0, most).map(approvalLine),
  };
}

/** @param {Telling} telling @returns {Content} */
function prompts({ story, run }) {
  const all = story.entries('prompts');
  const promptLine = (/** @type {Entry} */ { record, first }, /** @type {number} */ index) => {
    const href = stepsAddress({ after: String(first - 1), before: all[index + 1]?.first.toString() });
    if (!record) return undefined;
    const time = h('time', { title: fullTime(record.timestamp) }, when(record.timestamp));
    return line(href, record.prompt ? h('q', 'prompt', record.prompt) : 'A prompt with no text', [`${record.user}, `, time]);
  };
  const given = (story.entry('course', 'run.start') ?? story.entry('course', 'launch'))?.record?.intent;
  const intent = given && line(stepsAddress({}), h('q', 'prompt', given), `${run.user ?? 'Its user'}, when starting the run`);
  return {
    figure: all.length > 1 ? count(all.length) : '',
    none: 'No prompt was recorded. Postern keeps them only under postern run.',
    size: all.length + (given ? 1 : 0),
    lines: (most) => [intent, all.slice(0, most).map(promptLine)],
  };
}

/** @type {Record<string, [string, IconName, (telling: Telling) => Content]>} */
export const TOPICS = {
  prompts: ['What was asked', 'person', prompts],
  files: ['Files changed', 'write', files],
  hosts: ['Hosts reached', 'external', hosts],
  programs: ['Programs started', 'command', programs],
  refusals: ['Refused', 'alert', refusals],
  approvals: ['Who approved what', 'person', approvals],
};

/** @param {Telling} telling */
export function cards(telling) {
  const { story, unfolded } = telling;
  return Object.entries(TOPICS).map(([topic, [title, picture, tell]]) => {
    const { figure, note, none, size, lines } = tell(telling);
    const href = stepsAddress({ topic });
    const most = unfolded.has(topic) ? MANY : FEW;
    const unfold = () => {
      if (!unfolded.delete(topic)) unfolded.add(topic);
      telling.redraw();
    };
    const label = unfolded.has(topic) ? 'Show fewer' : `Show ${count(Math.min(size, MANY) - FEW)} more`;
    const more = size > FEW && button(label, unfold, 'quiet');
    if (more) more.id = `unfold-${topic}`;
    return h(
      'section',
      { class: `card topic of-${topic}`, 'aria-label': title },
      h(
        'header',
        '',
        h('span', `tile ${size ? (topic === 'refusals' ? 'bad' : picture) : ''}`, icon(picture)),
        h('h2', '', size ? h('a', { href }, title) : title),
        size > 0 && h('strong', 'total', figure),
        note && h('small', '', note),
      ),
      size ? h('ul', '', lines(most)) : h('p', 'muted', story.whole ? none : 'Reading…'),
      more && h('footer', '', more, size > MANY && h('a', { href }, `All ${count(size)}`)),
    );
  });
}
