// A run's steps, oldest first.
import { findRecords, follow } from './api.js';
import { recordRow } from './call.js';
import { button, complainIn, emptyState, fill, h } from './dom.js';
import { inOrderOfTime } from './words.js';

/** @import { LogRecord, Query } from './api.js' */

const PAGE = 100;

/** @param {Query} query @param {AbortSignal} signal */
export function timeline(query, signal) {
  const [rows, foot] = [h('div', 'rows timeline'), h('div', { class: 'foot', role: 'status' }, 'Loading…')];
  /** Calls that have begun, and not ended. @type {Map<string | undefined, {row: Element, timestamp: string}>} */
  const begun = new Map();
  /** What the user is known to have said. Any other intent is the agent's. @type {Set<string>} */
  const usersWords = new Set();
  // A later part of the run is shown without the prompts before it.
  const knowsSpeaker = !query.name && ['main', undefined].includes(/** @type {string} */ (query.topic));
  let after = query.after;
  let atEnd = true;
  let intent = '';

  /** @param {LogRecord} record */
  function add(record) {
    const isCall = record.event === 'call' || record.event === 'call.begin';
    const earlier = isCall && begun.get(record.call_id);
    // A call keeps the place of its start, and so that time.
    const row = recordRow(earlier ? { ...record, timestamp: earlier.timestamp } : record);
    if (!isCall) usersWords.add(record.prompt ?? record.intent);
    else if (knowsSpeaker && !earlier && record.intent && record.intent !== intent && !usersWords.has(record.intent)) {
      intent = record.intent;
      rows.append(h('div', 'row event aim', h('span'), h('span', '', 'The agent’s stated aim: ', h('q', '', intent))));
    }
    if (earlier) earlier.row.replaceWith(row);
    else rows.append(row);
    if (record.event === 'call.begin') begun.set(record.call_id, { row, timestamp: record.timestamp });
    else if (isCall) begun.delete(record.call_id);
  }

  async function showLater() {
    const { next, last } = await findRecords({ ...query, after, marks: 1 }, PAGE, signal, (records) =>
      inOrderOfTime(records).forEach(add),
    );
    after = next ?? last;
    atEnd = next === undefined;
    const more = button('Show later steps', async () => {
      const firstNew = rows.children.length;
      fill(foot, 'Loading…');
      await showLater().catch(complainIn(foot));
      /** @type {HTMLElement | undefined} */ (rows.children[firstNew])?.focus();
    });
    fill(foot, atEnd ? !rows.children.length && emptyState('runs', 'No such steps') : more);
  }

  follow(async () => atEnd && showLater(), signal, complainIn(foot));
  return [rows, foot];
}
