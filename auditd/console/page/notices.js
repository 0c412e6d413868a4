// What holds for the whole page, whichever view is shown.
import { sentence } from './api.js';
import { code, fill, h, icon } from './dom.js';

/** @import { Child, IconName } from './dom.js' */

/** What the console was started on. `restriction` is "--from", "--read-only" or "". */
export const source = { restriction: '', name: '' };

const slots = { link: h('div'), source: h('div'), log: h('div'), export: h('div') };
export const notices = h('div', { class: 'notices', role: 'alert' }, Object.values(slots));

/**
 * Replaces the notice on that subject. Without `words` it goes.
 * @param {keyof slots} subject @param {string} tone @param {IconName} picture @param {Child} [words] @param {Child} [actions]
 */
export function setNotice(subject, tone = '', picture = 'alert', words = undefined, actions = undefined) {
  const notice = words && h('div', `banner ${tone}`, icon(picture), h('span', '', words), actions);
  // A screen reader would say it again.
  if (slots[subject].textContent !== (notice ? notice.textContent : '')) fill(slots[subject], notice);
}

/** The page has lost the console itself. @param {string} problem */
export const noticeLost = (problem) => setNotice('link', 'warn', 'alert', `This page is no longer live. ${problem}`);

/** @param {{kind: string, text: string, restriction?: string, source?: string}} notification */
export function hearNotices({ kind, text, restriction = '', source: name = '' }) {
  if (kind === 'hello') Object.assign(source, { restriction, name });
  if (kind === 'hello' || kind === 'watching') setNotice('link');
  if (kind === 'hello' && restriction)
    setNotice('source', 'cool', 'read', ['Read-only: ', code(name), restriction === '--from' && ', as it was when the console started']);
  if (kind === 'apart' && !source.restriction) {
    const stopped = text === 'Postern is not running';
    const words = stopped
      ? 'Postern is not running. The records are still here, but no call can wait for you until it starts again.'
      : `This page cannot decide calls. ${sentence(text)}`;
    setNotice('link', stopped ? 'warn' : 'cool', stopped ? 'alert' : 'read', words);
  }
}
