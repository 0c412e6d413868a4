// Adds up what each slice of a run's records says. auditd/console/topics.h has the topics.
import { slices } from './api.js';

/** @import { LogRecord, Query } from './api.js' */
/**
 * `first` is the place of the first record that mentions the name, and `record` is that record,
 * for the first hundred names or more of a topic.
 * @typedef {{name: string, first: number, count: number, failed?: number, sent?: number,
 *   received?: number, firstOp?: string, lastOp?: string, record?: LogRecord}} Entry
 */
/** @typedef {'created' | 'modified' | 'moved' | 'deleted'} Fate */

const MAX_RECORDS = 200;

export class Story {
  /** @type {Map<string, Map<string, Entry>>} */
  #topics = new Map();
  #after = 0;
  earliest = Infinity;
  latest = 0;
  // Whether the log has been read to its end once.
  whole = false;

  /** @param {Query} query */
  constructor(query) {
    this.query = query;
  }

  /** In the order in which they came up. @param {string} topic */
  entries(topic) {
    return [...(this.#topics.get(topic)?.values() ?? [])];
  }

  /** @param {string} topic @param {string} name */
  entry(topic, name) {
    return this.#topics.get(topic)?.get(name);
  }

  /** @param {string} topic @param {Entry[]} entries */
  #add(topic, entries) {
    const known = this.#topics.get(topic) ?? new Map();
    this.#topics.set(topic, known);
    for (const entry of entries.sort((a, b) => a.first - b.first)) {
      const old = known.get(entry.name);
      if (!old) {
        if (known.size >= MAX_RECORDS) entry.record = undefined;
        known.set(entry.name, entry);
        continue;
      }
      for (const key of /** @type {const} */ (['count', 'failed', 'sent', 'received']))
        if (entry[key]) old[key] = (old[key] ?? 0) + entry[key];
      old.lastOp = entry.lastOp;
    }
  }

  /** Reads what it has not read yet. @param {AbortSignal} signal @param {() => void} changed */
  async update(signal, changed) {
    for await (const slice of slices('story', { ...this.query, after: this.#after }, signal)) {
      const matters = slice.latest || (!this.whole && slice.next === undefined);
      for (const [topic, entries] of Object.entries(slice.topics)) this.#add(topic, entries);
      this.earliest = Math.min(this.earliest, slice.earliest ?? Infinity);
      this.latest = Math.max(this.latest, slice.latest ?? 0);
      this.#after = slice.next ?? slice.last;
      this.whole ||= slice.next === undefined;
      if (matters) changed();
    }
  }
}

/** What became of a path in the end. Nothing, if it came and went. @param {Entry} file @returns {Fate | undefined} */
export function fateOf({ firstOp, lastOp }) {
  if (lastOp === 'leave') return undefined;
  if (lastOp === 'delete') return firstOp === 'create' ? undefined : 'deleted';
  return firstOp === 'create' ? 'created' : firstOp === 'rename' ? 'moved' : 'modified';
}
