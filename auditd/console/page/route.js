// The address says what is on the screen, as #VIEW?NAME=VALUE, so Back and reloading work.
import { queryText } from './api.js';

/** @typedef {Record<string, string | undefined>} Settings */
/**
 * Draws in `root`, and keeps it live until `signal` aborts. See `adjusts` in views.js for the result.
 * @typedef {(root: HTMLElement, settings: Settings, signal: AbortSignal) => void | ((settings: Settings) => void)} View
 */

export function here() {
  const [, view, query] = location.hash.match(/^#?([^?]*)(.*)/s) ?? [];
  /** @type {Settings} */
  const settings = Object.fromEntries(new URLSearchParams(query));
  return { view: view || 'activity', settings };
}

/** @param {string} view @param {Settings} settings */
export function address(view, settings = {}) {
  const query = queryText(settings);
  return `#${view}${query && '?'}${query}`;
}

/** This view, with some settings changed. @param {Settings} changes */
export function addressWith(changes) {
  const { view, settings } = here();
  return address(view, { ...settings, ...changes });
}

/** @param {Settings} changes */
export function change(changes) {
  location.hash = addressWith(changes);
}

/** @param {{session_id: string, user: string, workspace: string}} record */
export function runAddress({ session_id, user, workspace }) {
  return address('run', { run: session_id, user, workspace });
}
