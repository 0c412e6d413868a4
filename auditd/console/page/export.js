// Saving records to a file.
import { post } from './api.js';
import { button, complainIn, h, icon, openDialog } from './dom.js';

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

/** @param {string} format @param {Query} query */
export async function download(format, query = {}) {
  const { ticket } = await post('export', { ...(format === 'bundle' ? {} : query), format });
  const ending = FORMATS.find(([name]) => name === format)?.[1];
  const name = `postern-${new Date().toISOString().slice(0, 10)}.${ending}`;
  h('a', { href: `/download?ticket=${ticket}`, download: name }).click();
}

/** @param {Query} query */
function offer(query) {
  const trouble = h('div');
  const choices = FORMATS.map(([format, , title, note]) => {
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
