// Numbers and times, in the reader's own language and time zone.

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** @param {Intl.DateTimeFormatOptions} options */
function timeFormat(options) {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: 'h23', ...options });
  return (/** @type {number | string} */ time) => format.format(new Date(time));
}

export const clock = timeFormat({ hour: '2-digit', minute: '2-digit', second: '2-digit' });
export const shortClock = timeFormat({ hour: '2-digit', minute: '2-digit' });
export const weekdayAndClock = timeFormat({ weekday: 'short', hour: '2-digit', minute: '2-digit' });
export const day = timeFormat({ day: 'numeric', month: 'short' });
export const dayAndClock = timeFormat({
  day: 'numeric',
  month: 'short',
  hour: '2-digit',
  minute: '2-digit',
});
export const fullTime = timeFormat({ dateStyle: 'full', timeStyle: 'long' });

/** @param {number | string} time */
export function when(time) {
  const today = new Date(time).toDateString() === new Date().toDateString();
  return today ? clock(time) : dayAndClock(time);
}

/** @param {number} number */
export const count = (number) => number.toLocaleString();

/** @param {number} number */
export const roughCount = (number) => number.toLocaleString(undefined, { notation: 'compact' });

/** @param {number} number @param {string} noun */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

/** @param {number} number */
export function bytes(number) {
  if (number < 1000) return plural(number, 'byte');
  const power = Math.min(Math.floor(Math.log10(number) / 3), 4);
  const value = (number / 1000 ** power).toLocaleString(undefined, { maximumSignificantDigits: 3 });
  return `${value} ${' kMGT'[power]}B`;
}

/** @param {number | undefined} ms */
export function duration(ms) {
  if (ms === undefined) return '';
  /** @type {[number, string][]} */
  const units = [
    [DAY, 'd'],
    [HOUR, 'h'],
    [MINUTE, 'min'],
    [1000, 's'],
  ];
  const [size, unit] = units.find(([least]) => ms >= least) ?? [1, 'ms'];
  const value = ms / size;
  return `${value < 10 ? Number(value.toFixed(value < 0.1 ? 2 : 1)) : Math.round(value)} ${unit}`;
}

/** @param {string} text @param {number} most */
export const brief = (text, most) =>
  text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text;

/** @param {string} path */
export const lastName = (path) => path.slice(path.lastIndexOf('/') + 1) || path;

/** A ref's update, with commits named as git abbreviates them. @param {string} text */
export const shortIds = (text) => text.replace(/\b([0-9a-f]{12})[0-9a-f]{28,52}\b/g, '$1').replace(' -> ', ' → ');
