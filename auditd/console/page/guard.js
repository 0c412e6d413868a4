// After anything moves, the buttons that allow something rest, so that a click meant for one
// request cannot approve another.
import { button, fill, h, icon } from './dom.js';

const QUIET_MS = 700;

/** Holds every guarded button. */
export const guardedArea = h('fieldset', 'approvals');
/** Says how the last decision went. */
export const outcome = h('div', { role: 'status', tabindex: -1 });
let timer = 0;
let busy = false;

export function rest() {
  guardedArea.setAttribute('aria-disabled', 'true');
  clearTimeout(timer);
  timer = setTimeout(() => busy || guardedArea.removeAttribute('aria-disabled'), QUIET_MS);
}

/** @param {string} label @param {() => void} act */
export const guarded = (label, act, kind = '') =>
  button(label, () => guardedArea.hasAttribute('aria-disabled') || act(), kind);

/** The buttons rest until conclude(). */
export function begin() {
  busy = true;
  rest();
}

/** @param {import('./dom.js').Child} words @param {'good' | 'warn' | 'bad'} tone */
export function conclude(words, tone) {
  busy = false;
  fill(outcome, h('p', `notice ${tone}`, icon(tone === 'good' ? 'check' : 'alert'), h('span', '', words)));
  // Never on a button: a held key must not decide the next request.
  if (outcome.isConnected) outcome.focus();
  rest();
}
