// Records that are damaged, altered or missing, marked where they stand.
import { code, h, icon } from './dom.js';
import { count, fullTime, plural, when } from './format.js';
import { address } from './route.js';

/** @import { LogRecord } from './api.js' */
/**
 * Where verification found that a log stops matching its signatures. Only the signatures show an
 * edit whose maker also put the row's own hash right, and they name a stretch.
 * @typedef {{log_id?: string, first: number, last: number}} Doubt
 */

/** @type {Doubt[]} */
let doubts = [];

/** @param {{seq: number, last?: number}} mark */
export const recordNumbers = ({ seq, last = seq }) =>
  last > seq ? `Records ${count(seq)} to ${count(last)}` : `Record ${count(seq)}`;

/** @param {string} text */
function isCutShort(text) {
  try {
    return !JSON.parse(text);
  } catch {
    return !text.endsWith('}') && text.length < 4000;
  }
}

/** A badge, a sentence and a remark, for a mark of auditd/console/marks.h. @param {LogRecord} mark */
function faultWords(mark) {
  const [which, several] = [recordNumbers(mark), mark.last > mark.seq];
  const amount = plural(mark.last - mark.seq + 1, 'record');
  if (mark.fault === 'deleted')
    return ['Tampering', `${which} ${several ? 'were' : 'was'} deleted`, `${amount}, removed by something other than Postern`];
  if (mark.fault === 'edited')
    return ['Tampering', `${which} was ${isCutShort(mark.text) ? 'cut short' : 'altered'}`, 'It is no longer what Postern wrote'];
  if (mark.fault === 'absent')
    return ['Missing', `${which} of ${mark.host || 'a log'} ${several ? 'are' : 'is'} missing`, `${amount} that this copy should have`];
  if (mark.fault === 'oversize') return ['Too large', `${which} is too large to show here`, 'An export has it whole'];
  if (mark.fault === 'malformed') return ['Malformed', `${which} cannot be shown`, 'Its fields are not as Postern writes them'];
  return ['Damaged', `${which} cannot be read`, 'The file is damaged here'];
}

/** The Integrity view, at this place in the log. @param {{seq: number, place?: number}} record */
export const placeAddress = ({ seq, place = seq }) => address('proof', { at: String(place) });

/** @param {LogRecord} mark */
export function damageRow(mark) {
  const [badge, what, remark] = faultWords(mark);
  const tone = mark.fault === 'oversize' ? 'warn' : 'bad';
  const dated = !isNaN(Date.parse(mark.timestamp));
  return h(
    'a',
    { class: `row damage ${tone}`, href: placeAddress(mark) },
    h('time', { title: dated && `About ${fullTime(mark.timestamp)}` }, dated && when(mark.timestamp)),
    h('span', 'deed', h('span', `tile ${tone}`, icon('alert')), h('span', 'lines', h('span', '', what), h('small', '', remark))),
    h('span', '', h('span', `badge ${tone}`, badge)),
  );
}

/** @param {HTMLElement} row */
function markIfDoubted(row) {
  const seq = Number(row.dataset.seq);
  const doubt = doubts.find(({ log_id, first, last }) => (!log_id || log_id === row.dataset.log) && seq >= first && seq <= last);
  row.querySelector('.doubt')?.remove();
  row.classList.toggle('doubted', !!doubt);
  if (!doubt) return;
  const words = doubt.last > doubt.first ? 'May be altered' : 'Altered';
  const title = `${recordNumbers({ seq: doubt.first, last: doubt.last })}: not as signed`;
  (row.querySelector('.deed') ?? row).append(h('span', { class: 'badge bad doubt', title }, words));
}

/** Marks the rows that are on the screen too. @param {Doubt[]} found */
export function setDoubts(found) {
  doubts = found;
  for (const row of document.querySelectorAll('[data-seq]')) markIfDoubted(/** @type {HTMLElement} */ (row));
}

/**
 * Every list of records makes its rows through this, so that no record can hide the others.
 * @param {LogRecord} record @param {(record: LogRecord) => HTMLElement} draw
 */
export function checkedRow(record, draw) {
  if (record.event === 'damage') return damageRow(record);
  try {
    const row = draw(record);
    Object.assign(row.dataset, { seq: record.seq, log: record.log_id ?? '' });
    markIfDoubted(row);
    return row;
  } catch {
    return damageRow({ ...record, fault: 'malformed', last: record.seq });
  }
}

/** What an altered row holds now. @param {LogRecord} mark */
export const alteredText = (mark) =>
  mark.event === 'damage' && mark.text !== undefined &&
  h('div', 'altered', h('small', '', 'It now reads, and cannot be trusted:'), h('p', '', code(mark.text)));
