// The controls that choose calls, and the query that they stand for.
import { findRecords } from './api.js';
import { button, fill, h, icon, visible } from './dom.js';
import { DAY, HOUR, MINUTE, brief, dayAndClock } from './format.js';
import { address, addressWith, change, here } from './route.js';
import { EFFECTS, STATUSES, lookUp } from './words.js';

/** @import { Query } from './api.js' */
/** @import { Settings } from './route.js' */
/** @import { Summary } from './summary.js' */

/** @type {Record<string, [string, number]>} */
const RANGES = {
  hour: ['Hour', HOUR],
  day: ['24 hours', DAY],
  week: ['7 days', 7 * DAY],
  month: ['30 days', 30 * DAY],
  all: ['All', Infinity],
};
const MENUS = {
  status: 'Outcome',
  effect: 'Effect',
  server: 'Server',
  tool: 'Tool',
  approver: 'Approver',
  user: 'User',
  workspace: 'Workspace',
};
const MAX_CHOICES = 200;

/** @param {number} time */
const moment = (time) => `${new Date(time).toISOString().slice(0, 19)}Z`;

/** A period of the reader's own choosing, if there is one. @param {Settings} settings */
function periodOf({ from, to }) {
  const valid = [from, to].every((time) => /^\d{1,14}$/.test(time ?? ''));
  return valid ? { from: Number(from), to: Number(to) } : undefined;
}

/** @param {Settings} settings */
const rangeOf = ({ range = '' }) => lookUp(RANGES, range) ?? RANGES.day;

/** @param {Settings} settings @returns {Query} */
export function queryOf(settings) {
  const period = periodOf(settings);
  const from = period?.from ?? Date.now() - rangeOf(settings)[1];
  return {
    event: 'call',
    since: from > 0 ? moment(from) : undefined,
    until: period && moment(period.to),
    contains: settings.text,
    ...Object.fromEntries(
      [...Object.keys(MENUS), 'target', 'run'].map((name) => [name, settings[name]]),
    ),
  };
}

/**
 * The times that the charts span. They start no earlier than the log, or a young one would be one bar.
 * @param {Settings} settings @param {AbortSignal} signal
 */
export async function spanOf(settings, signal) {
  const period = periodOf(settings);
  if (period) return period;
  const to = Date.now();
  const [oldest] = (await findRecords({}, 1, signal)).records;
  const begun = Math.min(oldest ? Date.parse(oldest.timestamp) : to, to - MINUTE);
  return { from: Math.max(begun, to - rangeOf(settings)[1]), to };
}

/** @param {number} from @param {number} to */
export const showPeriod = (from, to) => change({ from: String(from), to: String(to) });

/** @param {Settings} settings */
export function rangePicker(settings) {
  const links = Object.entries(RANGES).map(([range, entry]) => {
    const current = !periodOf(settings) && entry === rangeOf(settings);
    const href = addressWith({ range, from: undefined, to: undefined, call: undefined });
    return h('a', { id: `range-${range}`, href, 'aria-current': current && 'true' }, entry[0]);
  });
  const date = h('input', { id: 'day', type: 'date', class: 'button', 'aria-label': 'One day' });
  date.addEventListener('change', () => {
    const start = new Date(`${date.value}T00:00`);
    // While a year is being typed, it passes through 2, 20 and 202.
    if (start.getFullYear() >= 2000)
      showPeriod(start.getTime(), start.setDate(start.getDate() + 1));
  });
  return [h('nav', { class: 'segments', 'aria-label': 'Period' }, links), date];
}

/** @param {string} name @param {string} label @param {string} chosen */
function menu(name, label, chosen = '') {
  const select = h('select', { id: `filter-${name}`, class: chosen && 'set', 'aria-label': label });
  select.addEventListener('change', () => change({ [name]: select.value }));
  /** @type {Record<string, string[]> | undefined} */
  const words = lookUp({ status: STATUSES, effect: EFFECTS }, name);
  /** @param {string[]} values */
  const offer = (values) => {
    const option = (/** @type {string} */ value) =>
      h('option', { value }, visible(brief(lookUp(words ?? {}, value)?.[0] ?? value, 80)));
    const all = new Set([...values, chosen].filter(Boolean));
    if (all.size + 1 === select.length) return;
    fill(select, h('option', { value: '' }, chosen ? `Any ${name}` : label), [...all].map(option));
    select.value = chosen;
  };
  offer(Object.keys(words ?? {}));
  return { select, offer: words ? () => {} : offer };
}

/** @param {string} label @param {Settings} removal */
const chip = (label, removal) => button([label, icon('close')], () => change(removal), 'set');

/** @param {Settings} settings */
export function filterBar(settings) {
  const search = h('input', {
    id: 'search',
    type: 'search',
    value: settings.text,
    maxlength: 500,
    placeholder: 'Search files, commands, reasons or ids',
    'aria-label': 'Search',
    spellcheck: 'false',
  });
  search.addEventListener('search', () => search.value || change({ text: '' }));
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    change({ text: search.value.trim(), sort: undefined });
  };
  const menus = Object.entries(MENUS).map(([name, label]) => ({
    name,
    ...menu(name, label, settings[name]),
  }));
  const period = periodOf(settings);
  const narrowed = Object.keys(settings).some((name) => !['range', 'sort'].includes(name));
  const element = h(
    'div',
    'filters',
    h('form', { role: 'search', onsubmit }, icon('search'), search, h('kbd', '', '/')),
    menus.map(({ select }) => select),
    period &&
      chip(`${dayAndClock(period.from)} to ${dayAndClock(period.to)}`, { from: '', to: '' }),
    settings.target && chip(`Path ${brief(settings.target, 60)}`, { target: '' }),
    settings.run && chip(`Run ${brief(settings.run, 64)}`, { run: '' }),
    narrowed && h('a', { href: address(here().view, { range: settings.range }) }, 'Clear'),
  );
  /** Fills the menus with the commonest values. @param {Summary} summary */
  const offer = (summary) => {
    for (const { name, offer } of menus) {
      const commonest = summary
        .group(name)
        .sort((a, b) => b.calls - a.calls)
        .slice(0, MAX_CHOICES);
      offer(commonest.map((tally) => tally.name).sort());
    }
  };
  return { element, offer };
}

/** What to say when nothing was found. @param {Settings} settings */
export function advice(settings) {
  const everything = settings.range === 'all' && !periodOf(settings);
  const href = addressWith({ range: 'all', from: undefined, to: undefined });
  return [
    settings.text && h('p', '', 'A search finds that very text, in either case.'),
    everything
      ? h('p', '', 'Calls appear here as agents make them.')
      : h('a', { href, class: 'button' }, 'Look in the whole log'),
  ];
}
