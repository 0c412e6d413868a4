// The controls that choose calls, and the query that they stand for.
import { findRecords, follow } from './api.js';
import { button, fill, h, icon, visible } from './dom.js';
import { DAY, HOUR, MINUTE, brief, dayAndClock } from './format.js';
import { address, addressWith, change, here } from './route.js';
import { ANY_SPAN, Summary } from './summary.js';
import { EFFECTS, STATUSES, lookUp } from './words.js';

/** @import { Query } from './api.js' */
/** @import { Settings } from './route.js' */

/** @type {Record<string, [string, number]>} */
const RANGES = {
  hour: ['Hour', HOUR],
  day: ['24 hours', DAY],
  week: ['7 days', 7 * DAY],
  month: ['30 days', 30 * DAY],
  all: ['All', Infinity],
};
/** Which records Activity lists. The default is calls. @type {Record<string, string[]>} */
const KINDS = {
  change: ['File changes'],
  exec: ['Programs'],
  egress: ['Connections'],
  git: ['Fetches and pushes'],
  approval: ['Approvals'],
  'run.turn': ['Prompts'],
  all: ['Every record'],
};
const MENUS = {
  status: 'Outcome',
  effect: 'Effect',
  server: 'Server',
  tool: 'Tool',
  approver: 'Approver',
  user: 'User',
  workspace: 'Workspace',
  host: 'Machine',
};
/** The menus whose choices do not come from the log. @type {Record<string, Record<string, string[]>>} */
const FIXED = { kind: KINDS, status: STATUSES, effect: EFFECTS };
const MAX_CHOICES = 200;
const TYPING_MS = 1000;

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
    event: settings.kind === 'all' ? undefined : (settings.kind ?? 'call'),
    call: settings.call_id,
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

/** Changes settings. What has been typed into the search box goes along. @param {Settings} changes */
export function refine(changes) {
  const search = /** @type {HTMLInputElement | null} */ (document.getElementById('search'));
  change({ text: search?.value.trim(), ...changes });
}

/** The attributes of a link that does that. @param {Settings} changes */
export const refining = (changes) => ({
  href: addressWith(changes),
  onclick(/** @type {MouseEvent} */ event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    refine(changes);
  },
});

/** @param {number} from @param {number} to */
export const showPeriod = (from, to) => refine({ from: String(from), to: String(to) });

/** The local day that holds this time, as settings. @param {number | string} time */
function dayAround(time) {
  const date = new Date(time);
  return { from: String(date.setHours(0, 0, 0, 0)), to: String(date.setHours(24)) };
}

/** Whether the period is just that day. @param {Settings} settings @param {number} time */
function isDay({ from, to }, time) {
  const day = dayAround(time);
  return from === day.from && to === day.to;
}

/** @param {Settings} settings */
function dayPicker(settings) {
  const start = new Date(periodOf(settings)?.from ?? NaN);
  const chosen = isDay(settings, start.getTime());
  const value = chosen && new Date(start.getTime() - start.getTimezoneOffset() * MINUTE).toISOString().slice(0, 10);
  const date = h('input', { id: 'day', type: 'date', value, class: chosen ? 'button set' : 'button', 'aria-label': 'One day' });
  let typing = false;
  let timer = 0;
  function commit() {
    clearTimeout(timer);
    if (!date.isConnected) return;
    // While a year is being typed, it passes through 2, 20 and 202.
    const cleared = !date.value && !date.validity.badInput;
    if (!cleared && !/^2\d{3}-/.test(date.value)) return;
    refine(cleared ? { from: '', to: '' } : dayAround(`${date.value}T12:00`));
    date.value = date.defaultValue; // for Back; the new view has a picker of its own
  }
  date.addEventListener('keydown', ({ key }) => (key === 'Enter' ? commit() : (typing = true)));
  date.addEventListener('pointerdown', () => (typing = false));
  // Each key makes another date, and drawing the view again would move the caret.
  date.addEventListener('change', () => {
    clearTimeout(timer);
    if (typing) timer = setTimeout(commit, TYPING_MS);
    else commit();
  });
  return date;
}

/** @param {Settings} settings */
export function rangePicker(settings) {
  /** @param {string} id @param {string} label @param {Settings} changes @param {boolean} current */
  const link = (id, label, changes, current) =>
    h('a', { id: `range-${id}`, ...refining(changes), 'aria-current': current && 'true' }, label);
  const links = Object.entries(RANGES).map(([range, entry]) =>
    link(range, entry[0], { range, from: '', to: '' }, !periodOf(settings) && entry === rangeOf(settings)),
  );
  links.splice(1, 0, link('today', 'Today', dayAround(Date.now()), isDay(settings, Date.now())));
  return [h('nav', { class: 'segments', 'aria-label': 'Period' }, links), dayPicker(settings)];
}

/** @param {string} name @param {string} label @param {string} chosen */
function menu(name, label, chosen = '') {
  const select = h('select', { id: `filter-${name}`, class: chosen && 'set', 'aria-label': label });
  select.addEventListener('change', () => refine({ [name]: select.value }));
  const words = lookUp(FIXED, name);
  const none = name === 'kind' ? 'Calls' : chosen ? `Any ${label.toLowerCase()}` : label;
  /** @type {Set<string>} */
  const known = new Set();
  /** @param {string[]} values */
  const offer = (values) => {
    const option = (/** @type {string} */ value) =>
      h('option', { value }, visible(brief(lookUp(words ?? {}, value)?.[0] ?? value, 80)));
    for (const value of [...values, chosen]) if (value) known.add(value);
    select.hidden = name === 'host' && !chosen && known.size < 2;
    if (known.size + 1 === select.length) return;
    fill(select, h('option', { value: '' }, none), (words ? [...known] : [...known].sort()).map(option));
    select.value = chosen;
  };
  offer(Object.keys(words ?? {}));
  /** Adds the commonest values. @param {Summary} summary */
  const offerFrom = (summary) => {
    const commonest = summary.group(name).sort((a, b) => b.records - a.records);
    offer(commonest.slice(0, MAX_CHOICES).map((tally) => tally.name));
  };
  return { name, select, offerFrom };
}

/** @param {string} label @param {Settings} removal */
const chip = (label, removal) => button([label, icon('close')], () => refine(removal), 'set');

/** @param {Settings} settings @param {Query} query @param {AbortSignal} signal */
export function filterBar(settings, query, signal) {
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
  const labels = here().view === 'runs' ? MENUS : { kind: 'Kind', ...MENUS };
  const menus = Object.entries(labels).map(([name, label]) => menu(name, label, settings[name]));
  const period = periodOf(settings);
  const narrowed = Object.keys(settings).some((name) => !['range', 'sort'].includes(name));
  const element = h(
    'div',
    'filters',
    h('form', { role: 'search', onsubmit }, icon('search'), search, h('kbd', '', '/')),
    menus.map(({ select }) => select),
    period && !isDay(settings, period.from) &&
      chip(`${dayAndClock(period.from)} to ${dayAndClock(period.to)}`, { from: '', to: '' }),
    settings.target && chip(`Path ${brief(settings.target, 60)}`, { target: '' }),
    settings.run && chip(`Run ${brief(settings.run, 64)}`, { run: '' }),
    settings.call_id && chip(`Call ${brief(settings.call_id, 64)}`, { call_id: '' }),
    narrowed && h('a', { href: address(here().view, { range: settings.range }) }, 'Clear'),
  );
  // The view's own counts hold only the chosen value of a menu, so the others are counted apart.
  const picked = menus.filter(({ name }) => settings[name] && !lookUp(FIXED, name));
  const others = new Summary({ event: query.event, since: query.since, until: query.until }, ANY_SPAN);
  let counting = picked.length === 0;
  /** Fills the menus. @param {Summary} summary */
  const offer = (summary) => {
    for (const { offerFrom } of menus) offerFrom(summary);
    if (counting || summary.progress) return;
    counting = true;
    const offerOthers = () => picked.forEach(({ offerFrom }) => offerFrom(others));
    // A failure shows in the view's own counts.
    follow(() => others.update(signal, offerOthers), signal, () => {});
  };
  // Back finds the controls as they were for this address, not as they were left.
  const reset = () => {
    for (const { name, select } of menus) select.value = settings[name] ?? '';
  };
  addEventListener('hashchange', reset, { signal });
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
