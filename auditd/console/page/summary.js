// Adds up the counts that the console gives for each slice of the log.
import { percentSearched, slices } from './api.js';
import { DAY, HOUR, MINUTE } from './format.js';

/** @import { Query } from './api.js' */
/**
 * @typedef {{name: string, records: number, calls: number, refused: number, failed: number,
 *   changes: number, connections: number, stopped: number, earliest: number, latest: number,
 *   caller?: string, prompt?: string}} Tally
 */

// The console counts in 64 bars. The spare ones are for calls that come while the page is open.
export const MAX_BARS = 64;
export const ANY_SPAN = { from: 0, to: 1 };
const USUAL_BARS = 48;
const STEPS = [
  ...[1, 5, 15, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 4, 6, 12].map((hours) => hours * HOUR),
];
const COUNTS = /** @type {const} */ (['records', 'calls', 'refused', 'failed', 'changes', 'connections', 'stopped']);
/** @type {Tally} */
const NOTHING = {
  name: '',
  records: 0,
  calls: 0,
  refused: 0,
  failed: 0,
  changes: 0,
  connections: 0,
  stopped: 0,
  earliest: Infinity,
  latest: 0,
};

export class Summary {
  /** @type {Map<string, Map<string, Tally>>} */
  #groups = new Map();
  /** Calls by microseconds, for each bar and (at -1) for all. @type {Map<number, Map<number, number>>} */
  #durations = new Map();
  #last = 0;
  // How much of the log has been counted, until all of it is.
  progress = '0%';

  /** @param {Query} query @param {{from: number, to: number}} span */
  constructor(query, { from, to }) {
    const least = (to - from) / USUAL_BARS;
    const midnight = new Date(from).setHours(0, 0, 0, 0);
    this.query = query;
    this.step = STEPS.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;
    this.start = from - ((from - midnight) % this.step);
    this.to = to;
  }

  get bars() {
    const end = Math.max(this.to, this.tally('all').latest + 1);
    return Math.max(Math.ceil((end - this.start) / this.step), 1);
  }

  /** @param {string} group */
  group(group) {
    return [...(this.#groups.get(group)?.values() ?? [])];
  }

  /** @param {string} group @param {string | number} name */
  tally(group, name = '') {
    return this.#groups.get(group)?.get(String(name)) ?? NOTHING;
  }

  /** In ms, to within 5%. @param {number} share */
  percentile(share, bar = -1) {
    const bins = [...(this.#durations.get(bar) ?? [])].sort(([a], [b]) => a - b);
    let wanted = share * bins.reduce((sum, [, calls]) => sum + calls, 0);
    const bin = bins.find(([, calls]) => (wanted -= calls) <= 0);
    return bin && bin[0] / 1000;
  }

  /** @param {{groups: Record<string, Tally[]>, durations: number[][]}} slice */
  #add({ groups, durations }) {
    for (const [group, tallies] of Object.entries(groups)) {
      const known = this.#groups.get(group) ?? new Map();
      this.#groups.set(group, known);
      for (const tally of tallies.filter(({ records }) => records)) {
        const old = this.tally(group, tally.name);
        for (const key of COUNTS) tally[key] += old[key];
        tally.caller ??= old.caller;
        if (old.prompt && (!tally.prompt || old.earliest < tally.earliest)) tally.prompt = old.prompt;
        tally.earliest = Math.min(tally.earliest, old.earliest);
        tally.latest = Math.max(tally.latest, old.latest);
        known.set(tally.name, tally);
      }
    }
    for (const [bar, microseconds, calls] of durations) {
      for (const place of [bar, -1]) {
        const bins = this.#durations.get(place) ?? new Map();
        this.#durations.set(place, bins.set(microseconds, (bins.get(microseconds) ?? 0) + calls));
      }
    }
  }

  /** Counts what it has not counted yet, newest first. @param {AbortSignal} signal @param {() => void} changed */
  async update(signal, changed) {
    const query = {
      ...this.query,
      start: this.start,
      step: this.step,
      sort: 'newest',
      after: this.#last,
    };
    let first = true;
    for await (const slice of slices('summary', query, signal)) {
      const matters = this.progress || slice.groups.all[0].records;
      if (first) this.#last = slice.last;
      first = false;
      this.#add(slice);
      this.progress = slice.next && !query.after ? percentSearched(slice) : '';
      if (matters) changed();
    }
  }
}
