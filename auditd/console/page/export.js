// Saving records to a file.
import { post, sentence } from './api.js';
import { button, complainIn, h, icon, openDialog } from './dom.js';
import { setNotice, source } from './notices.js';

/** @import { Query } from './api.js' */

const FORMATS = [
  ['csv', 'csv', 'Spreadsheet', 'CSV, a row for each record.'],
  ['jsonl', 'jsonl', 'JSON Lines', 'The records exactly as they are stored.'],
  ['ocsf', 'ocsf.jsonl', 'OCSF', 'API Activity events, for a security platform.'],
  ['syslog', 'log', 'Syslog', 'RFC 5424 messages, one a line.'],
  [
    'bundle',
    'bundle.jsonl',
    'Signed bundle',
    'The whole log with its proof, whatever the filters. Anyone can verify it.',
  ],
];

/** This page's downloads, by number. @type {Map<number, {format: string, query: Query}>} */
const begun = new Map();

/** A `partial` one is saved though the export fails, and its name says so. @param {string} format @param {Query} query */
export async function download(format, query = {}, partial = false) {
  const options = { ...(format === 'bundle' ? {} : query), format, partial: partial ? 1 : undefined };
  const { ticket, number } = await post('export', options);
  setNotice('export');
  begun.set(number, { format, query });
  const ending = FORMATS.find(([name]) => name === format)?.[1];
  const name = `postern-${new Date().toISOString().slice(0, 10)}${partial ? '-incomplete' : ''}.${ending}`;
  h('a', { href: `/download?ticket=${ticket}`, download: name }).click();
}

/** A browser tells a page nothing of a download's end, so the console does. @param {{kind: string, number: number, text: string}} notification */
export function hearExports({ kind, number, text }) {
  const asked = kind === 'export-failed' && begun.get(number);
  if (!asked) return;
  const failed = (/** @type {Error} */ error) => setNotice('export', 'bad', 'alert', error.message);
  setNotice('export', 'bad', 'download', `The export failed, and no file was saved. ${sentence(text.replace(/^audit\.db/, 'the log'))}`, [
    asked.format !== 'bundle' && button('Save what can be read', () => download(asked.format, asked.query, true).catch(failed)),
    button('Dismiss', () => setNotice('export'), 'quiet'),
  ]);
}

/** @param {Query} query */
function offer(query) {
  const trouble = h('div');
  const offered = FORMATS.filter(([format]) => format !== 'bundle' || source.restriction !== '--from');
  const choices = offered.map(([format, , title, note]) => {
    const save = () => download(format, query).then(() => dialog.close(), complainIn(trouble));
    return button(
      [h('span', 'lines', h('strong', '', title), h('small', '', note)), icon('download')],
      save,
      'choice',
    );
  });
  const dialog = openDialog(
    'modal',
    'Export',
    h('p', 'muted', 'Everything that matches this view, not only the rows on the screen.'),
    choices,
    trouble,
  );
  choices[0].focus();
}

/** @param {Query} query */
export const exportButton = (query) => button([icon('download'), 'Export'], () => offer(query));
