// Shows the view that the address names. Back and Forward find a list as it was left.
import { hold } from './api.js';
import { openCall } from './call.js';
import { h } from './dom.js';
import { address, here } from './route.js';
import { VIEWS } from './views.js';
import { lookUp } from './words.js';

/** @import { Settings } from './route.js' */
/**
 * A view as it was drawn. An entry of the browser's history has its `id` as state.
 * @typedef {object} Screen
 * @property {string} id
 * @property {string} view
 * @property {Settings} settings
 * @property {HTMLElement} root
 * @property {AbortController} life
 * @property {((settings: Settings) => void) | void} adjust
 * @property {{scroll: number, focus: Element | null, resume: () => void}} [left]
 */

const MAX_KEPT = 6;

/** @type {Map<string, Screen>} */
const kept = new Map();
/** @type {Screen | undefined} */
let shown;
let panel = new AbortController();
export let main = h('main');

/** @param {string} view */
const entryOf = (view) => lookUp(VIEWS, view) ?? { ...VIEWS.activity, under: 'activity' };

/** The view whose tab is lit. */
export const currentTab = () => entryOf(here().view).under ?? here().view;

/** @param {Screen} screen @param {string} view @param {Settings} settings */
function fits(screen, view, settings) {
  const adjusted = Object.fromEntries((entryOf(view).adjusts ?? []).map((name) => [name, undefined]));
  const spell = (/** @type {string} */ name, /** @type {Settings} */ all) =>
    address(name, Object.fromEntries(Object.entries({ ...all, ...adjusted }).sort()));
  return spell(screen.view, screen.settings) === spell(view, settings);
}

/** @param {Screen} screen */
function leave(screen) {
  if (!entryOf(screen.view).kept) return screen.life.abort();
  screen.left = { scroll: scrollY, focus: document.activeElement, resume: hold(screen.life.signal) };
  kept.set(screen.id, screen);
  for (const [id, old] of [...kept].slice(0, -MAX_KEPT)) {
    old.life.abort();
    kept.delete(id);
  }
}

/** @param {HTMLElement} root */
function place(root) {
  main.replaceWith(root);
  main = root;
}

/** @param {Screen} screen */
function comeBack(screen) {
  const { scroll = 0, focus, resume } = screen.left ?? {};
  place(screen.root);
  (focus instanceof HTMLElement && focus.isConnected ? focus : main).focus({ preventScroll: true });
  scrollTo(0, scroll);
  resume?.();
  return screen;
}

/** @param {string} view @param {Settings} settings @returns {Screen} */
function draw(view, settings) {
  const focused = view === shown?.view && document.activeElement?.id;
  const [root, life] = [h('main', { tabindex: -1 }), new AbortController()];
  place(root);
  const adjust = entryOf(view).draw(root, settings, life.signal);
  if (view !== shown?.view) scrollTo(0, 0);
  ((focused && document.getElementById(focused)) || root).focus({ preventScroll: true });
  return { id: crypto.randomUUID(), view, settings, root, life, adjust };
}

export function show() {
  const { view, settings: { call, ...settings } } = here();
  panel.abort();
  panel = new AbortController();
  if (!shown || !fits(shown, view, settings)) {
    const earlier = kept.get(history.state);
    kept.delete(history.state);
    if (shown) leave(shown);
    shown = earlier && fits(earlier, view, settings) ? comeBack(earlier) : draw(view, settings);
  }
  if (address(view, shown.settings) !== address(view, settings)) shown.adjust?.(settings);
  shown.settings = settings;
  history.replaceState(shown.id, '');
  if (call) openCall(call, panel.signal);
}
