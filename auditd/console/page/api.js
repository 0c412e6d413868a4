// Talking to postern-console.

/**
 * A stored record. Which other fields it has depends on its event; see docs/reference/audit.md.
 * @typedef {{seq: number, event: string, timestamp: string, workspace: string, user: string,
 *   session_id: string, call_id?: string, place?: number, [field: string]: any}} LogRecord
 */
/** @typedef {Record<string, string | number | undefined>} Query */
/** @typedef {{first: number, last: number, next?: number}} Slice */
/** @typedef {{name: string, text: string, is_text: boolean}} Argument */

const KEY = 'postern-key';

// Unlike a cookie, this storage belongs to our port alone.
export function signIn() {
  const meta = document.querySelector(`meta[name="${KEY}"]`);
  const key = meta?.getAttribute('content');
  if (key) localStorage.setItem(KEY, key);
  meta?.remove();
  history.replaceState(null, '', `/${location.hash}`);
}

/** Empty values are left out. @param {Query} query */
export function queryText(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  return String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
}

/** @param {string} name @param {Query} query @param {RequestInit} options */
async function send(name, query, options) {
  const headers = { [KEY]: localStorage.getItem(KEY) ?? '' };
  const reply = await fetch(`/api/${name}?${queryText(query)}`, { ...options, headers }).catch(
    (error) => {
      throw error.name === 'AbortError' ? error : new Error('The console is not running.');
    },
  );
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

/** @type {WeakMap<AbortSignal, Promise<unknown>>} */
const held = new WeakMap();
/** @type {WeakMap<AbortSignal, AbortSignal>} */
const wholes = new WeakMap();

/** For a part of a view, which ends and is held with it, or can be ended alone. @param {AbortSignal} whole */
export function partOf(whole) {
  const part = new AbortController();
  whole.addEventListener('abort', () => part.abort(), { signal: part.signal });
  wholes.set(part.signal, whole);
  return part;
}

/** Keeps replies from those who asked with this signal, until the result is called. @param {AbortSignal} signal */
export function hold(signal) {
  const { promise, resolve } = Promise.withResolvers();
  held.set(signal, promise);
  return () => resolve(undefined);
}

/** @param {string} name @param {Query} query @param {AbortSignal} [signal] */
export async function get(name, query, signal) {
  const answer = await (await send(name, query, { signal })).json();
  if (signal) await held.get(wholes.get(signal) ?? signal);
  return answer;
}

/** @param {string} name @param {Query} query */
export const post = async (name, query) => (await send(name, query, { method: 'POST' })).json();

/**
 * Has `postern console` run a request of supervisor/cli/console_requests.c. `answer` is the JSON
 * that it printed, if any, which it may have done though it failed.
 * @param {string} request @param {Query} query @param {AbortSignal} [signal]
 * @returns {Promise<{ok: boolean, problem: string, answer?: any}>}
 */
export async function attempt(request, query, signal) {
  const text = await (await send('ask', { ...query, request }, { method: 'POST', signal })).text();
  const end = text.lastIndexOf('\n');
  const outcome = JSON.parse(text.slice(end));
  const printed = /^[[{]/.test(text) && (outcome.ok || text[end - 1] === '\n');
  return { ...outcome, answer: printed ? JSON.parse(text.slice(0, end)) : undefined };
}

/** The answer alone. It throws why the request failed. @param {string} request @param {Query} query @param {AbortSignal} [signal] */
export async function ask(request, query = {}, signal) {
  const { ok, problem, answer } = await attempt(request, query, signal);
  if (!ok) throw new Error(sentence(problem || 'the command was ended'));
  return answer;
}

/** One of the command line's errors, as the page words its own. @param {string} problem */
export const sentence = (problem) =>
  problem.replace(/^[a-z](?=[a-z']* )/, (first) => first.toUpperCase()).replace(/(?<![.?])$/, '.');

/**
 * Each slice of a search in turn. The caller may stop at any time.
 * @param {string} name @param {Query} query @param {AbortSignal} signal
 */
export async function* slices(name, query, signal) {
  const cursor = query.sort === 'newest' ? 'before' : 'after';
  for (let place = query[cursor]; ;) {
    const slice = await get(name, { ...query, [cursor]: place }, signal);
    yield slice;
    if ((place = slice.next) === undefined) return;
  }
}

/**
 * About `count` records, and where to go on from.
 * @param {Query} query @param {number} count @param {AbortSignal} signal
 * @param {(records: LogRecord[], slice: Slice) => void} [onSlice]
 */
export async function findRecords(query, count, signal, onSlice) {
  /** @type {{records: LogRecord[], last: number, next?: number}} */
  const found = { records: [], last: 0 };
  for await (const slice of slices('records', { ...query, limit: count }, signal)) {
    found.records.push(...slice.records);
    found.last = query.sort === 'newest' ? found.last || slice.last : slice.last;
    found.next = slice.next;
    onSlice?.(slice.records, slice);
    if (found.records.length >= count) break;
  }
  return found;
}

/** How much of the log a search from the newest record has covered. @param {Slice} slice */
export function percentSearched({ first, last, next = first }) {
  return `${Math.floor((100 * (last - next)) / Math.max(last - first, 1))}%`;
}

/** Calls `hear` with each notification, until the console ends. @param {(notification: any) => void} hear */
export async function listen(hear) {
  const { body } = await send('events', {}, {});
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; ;) {
    const chunk = await reader?.read().catch(() => undefined);
    if (!chunk || chunk.done) return;
    const lines = chunk.value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    for (const line of lines) hear(JSON.parse(line));
  }
}

// Fires `grown` when the log has new records.
export const log = new EventTarget();

/**
 * Runs `work` now, and again after the log has grown, never twice at once.
 * @param {() => Promise<unknown>} work @param {AbortSignal} signal @param {(error: Error) => void} failed
 */
export function follow(work, signal, failed) {
  let busy = false;
  let due = false;
  const run = async () => {
    due = true;
    if (busy) return;
    for (busy = true; due && !signal.aborted;) {
      due = false;
      await work().catch(failed);
    }
    busy = false;
  };
  log.addEventListener('grown', run, { signal });
  run();
}
