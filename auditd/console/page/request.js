// What a request asks for, in the form of its kind. approvals.js adds the buttons.
import { sentence } from './api.js';
import { argumentList } from './call.js';
import { code, facts, h, icon } from './dom.js';
import { clock, count, plural, shortIds } from './format.js';
import { bounded } from './bounded.js';

/** @import { Argument } from './api.js' */
/** @import { Child, IconName } from './dom.js' */
/**
 * For a command `server` is "", and its text is the one argument. `run` is "" for the command line.
 * One at the boundary has a `kind`, and no `tool` if a server asks. It is `live` while a call or a
 * program waits for the decision.
 * @typedef {{id: string, created: number, workspace: string, user: string, run: string,
 *   server: string, tool: string, cwd: string, paths: string[], reason: string, deletion: boolean,
 *   rule: string, kind: string, question: string, targets: string[], details: string[],
 *   live: boolean, arguments: Argument[]}} Pending
 */
/** @typedef {{picture: IconName, tone?: string, wish: string, alarm?: string | false, body?: Child}} Form */

// As supervisor/git/courier/decision.c words them. A ref's name has no colon.
const REF_UPDATE = /^([^:]+): (new|fast-forward|forced|deleted), (.*)$/s;
const REF_TONES = { new: 'good', 'fast-forward': 'cool', forced: 'bad', deleted: 'bad' };

/** @param {string} label @param {Child[]} items */
const wanted = (label, items) =>
  bounded(
    h('ul', { class: 'wanted', 'aria-label': label }, items.map((item) => h('li', '', item))),
    `${count(items.length)} in all`,
  );

/** @param {string} target HOST:PORT */
function hostItem(target) {
  const [, host = target, port] = target.match(/^(.*):(\d+)$/s) ?? [];
  return [code(host), port && h('span', 'badge', `port ${port}`)];
}

/** @param {string} line */
function refItem(line) {
  const [, ref, how, ids] = line.match(REF_UPDATE) ?? [];
  if (!ref) return code(line);
  const tone = REF_TONES[/** @type {keyof REF_TONES} */ (how)];
  return [code(ref), h('span', `badge ${tone}`, how), h('small', { title: ids }, code(shortIds(ids)))];
}

/** @type {Record<string, (request: Pending) => Form>} */
const BOUNDARY_FORMS = {
  host: ({ targets }) => ({
    picture: 'external',
    wish: `connect to ${targets.length > 1 ? plural(targets.length, 'host') : 'a host'}`,
    body: wanted('Hosts', targets.map(hostItem)),
  }),
  path({ targets, rule }) {
    const { read = [], write = [] } = JSON.parse(rule || '{}');
    const reads = (/** @type {string} */ path) => read.includes(path) && !write.includes(path);
    const item = (/** @type {string} */ path) => [
      code(path),
      reads(path) ? h('span', 'badge cool', 'read') : h('span', 'badge warn', 'write'),
    ];
    const verb = targets.every(reads) ? 'read' : 'write';
    return {
      picture: verb,
      wish: rule ? `${verb} outside its workspace` : 'change a protected file',
      body: wanted('Paths', targets.map(item)),
    };
  },
  push({ targets, details }) {
    const has = (/** @type {string} */ how) =>
      details.some((line) => line.match(REF_UPDATE)?.[2] === how);
    const losses = [has('forced') && 'Forced', has('deleted') && 'Deletes a ref'].filter(Boolean);
    return {
      picture: 'external',
      wish: 'push',
      alarm: losses.join(' · '),
      body: [
        h('p', 'remote', h('span', 'muted', 'To '), targets.map(code)),
        wanted('Refs', details.map(refItem)),
      ],
    };
  },
  outside: ({ user }) => ({
    picture: 'alert',
    tone: 'bad',
    wish: 'run outside the sandbox',
    alarm: 'No sandbox',
    body: h(
      'p',
      'notice bad',
      `It would have all of ${user}’s rights, files, keys and network. What it changes is not recorded, and cannot be undone.`,
    ),
  }),
  program: ({ targets }) => ({
    picture: 'command',
    wish: 'start a program',
    body: wanted('Programs', targets.map(code)),
  }),
};

/** @param {Pending} request @returns {Form & {title: Child}} */
function formOf(request) {
  const { kind, question, server, tool, deletion } = request;
  if (!kind)
    return {
      picture: deletion ? 'trash' : server ? 'write' : 'command',
      wish: '',
      title: server ? ['An agent wants to call ', code(tool)] : 'An agent wants to run a command',
    };
  /** @type {Form} */
  const form = BOUNDARY_FORMS[kind]?.(request) ?? { picture: 'alert', wish: question };
  const asker = server ? ['The server ', code(server)] : ['A command'];
  return { ...form, title: [...asker, ` wants to ${form.wish}`] };
}

/** @param {Argument[]} all */
function sizeOf(all) {
  const text = all.map((argument) => argument.text.replace(/\n$/, '')).join('\n');
  return `${plural(text.split('\n').length, 'line')}, ${plural(text.length, 'character')}`;
}

/** @param {string[]} lines */
const lineList = (lines) =>
  lines.length > 0 &&
  bounded(h('div', '', lines.map((line) => h('div', '', code(line)))), `${count(lines.length)} in all`);

/** All of it is there, and the facts come last, next to the buttons. @param {Pending} request @returns {Child[]} */
export function requestParts(request) {
  const { id, kind, server, tool, deletion } = request;
  const { picture, tone = picture, title, alarm, body } = formOf(request);
  return [
    h(
      'header',
      '',
      h('span', `tile ${tone}`, icon(picture)),
      h('h3', '', title),
      alarm && h('span', 'badge bad', alarm),
      deletion && h('span', 'badge bad', 'Deletes files'),
      h('span', 'muted', `${id} · ${clock(request.created)}`),
    ),
    body,
    tool &&
      h(
        'div',
        'asker',
        kind && kind !== 'outside' && h('small', '', 'The command'),
        bounded(argumentList(request.arguments), sizeOf(request.arguments)),
      ),
    facts([
      ['Exactly', kind !== 'push' && lineList(request.details)],
      ['Tool', server && tool && [code(tool), ', of the server ', code(server)]],
      ['Folder', request.cwd !== request.workspace && request.cwd && code(request.cwd)],
      [deletion ? 'Deletes' : 'Paths', lineList(request.paths)],
      ['Workspace', code(request.workspace)],
      ['Run', [request.run ? code(request.run) : 'The command line', `, for ${request.user}`]],
      ['Why it asks', request.reason && bounded(h('div', '', sentence(request.reason)), 'A long reason')],
    ]),
  ];
}
