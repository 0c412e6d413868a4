// The servers, as their READMEs configure them. Each has:
//   entry     what the agent's file holds
//   requests  [method, params], sent after the lists
//   says      what the direct replies must hold
//   files, prepare, leaves   the workspace's files, a script run there first, and files compared afterwards
//   departs   by the name of a stated departure, the places where this server shows it
//   distrusted   the read-only tools that write, and so lose their mark
//   varies    text that differs between two direct runs too
import fs from 'node:fs';

const pinned = (list, name) =>
  fs
    .readFileSync(new URL(list, import.meta.url), 'utf8')
    .split('\n')
    .find((line) => line.replace(/(?!^)(@|==).*/, '') === name);

const npx = (name, ...args) => ({ command: 'npx', args: ['-y', pinned('npm.txt', name), ...args] });
const uvx = (name, ...args) => ({ command: 'uvx', args: [pinned('uvx.txt', name), ...args] });
const installed = (command, ...args) => ({ command, args });

const call = (name, args = {}) => ['tools/call', { name, arguments: args }];
const prompt = (name, args = {}) => ['prompts/get', { name, arguments: args }];
const resource = (uri) => ['resources/read', { uri }];

const TEXT = 'Grüße, 世界 😀\r\n"quoted"\ttab\n';
const COMMIT = `git init -q -b main . && git config user.name Ada && git config user.email ada@example.com && git add .
  GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git commit -qm First`;

const memory = (entry) => ({
  entry,
  requests: [
    call('read_graph'),
    call('create_entities', { entities: [{ name: 'Ada', entityType: 'person', observations: [TEXT] }] }),
    call('search_nodes', { query: 'ada' }),
    call('add_observations', { observations: [{ entityName: 'Nobody', contents: ['x'] }] }),
    call('delete_entities', { entityNames: ['Ada'] }),
  ],
  says: /search_nodes.*世界/,
});

export const servers = {
  everything: () => ({
    entry: installed('mcp-server-everything'),
    requests: [
      call('echo', { message: TEXT }),
      call('get-sum', { a: 0.1, b: 9007199254740991 }),
      call('get-sum', { a: 'one' }),
      call('get-tiny-image'),
      call('get-annotated-message', { messageType: 'error', includeImage: true }),
      call('get-structured-content', { location: 'Chicago' }),
      call('get-resource-links', { count: 2 }),
      call('trigger-long-running-operation', { duration: 0.2, steps: 2 }),
      prompt('args-prompt', { city: 'Köln' }),
      prompt('args-prompt'),
      resource('demo://resource/static/document/features.md'),
      resource('demo://resource/dynamic/text/3'),
      [
        'completion/complete',
        { ref: { type: 'ref/prompt', name: 'completable-prompt' }, argument: { name: 'department', value: 'E' } },
      ],
    ],
    departs: { Capabilities: /tools\.it__(get-roots-list|trigger-[\w-]*elicitation[\w-]*)$/ },
    says: /Echo: Grüße.*Köln.*Engineering/,
    varies: /\d+:\d\d:\d\d\s[AP]M/g,
  }),
  filesystem: ({ workspace }) => ({
    entry: installed('mcp-server-filesystem', workspace),
    files: { 'a.txt': TEXT, 'big.txt': 'a line of text\n'.repeat(20_000) },
    requests: [
      call('list_allowed_directories'),
      call('read_text_file', { path: `${workspace}/a.txt` }),
      call('read_text_file', { path: 'big.txt' }),
      call('read_text_file', { path: `${workspace}/absent` }),
      call('create_directory', { path: `${workspace}/d/e` }),
      call('write_file', { path: `${workspace}/d/b.txt`, content: TEXT }),
      call('write_file', { path: `${workspace}/d/b.txt`, content: 'one\ntwo\n' }),
      call('edit_file', { path: `${workspace}/d/b.txt`, edits: [{ oldText: 'two', newText: 'three' }] }),
      call('move_file', { source: `${workspace}/d/b.txt`, destination: `${workspace}/c.txt` }),
      call('directory_tree', { path: workspace }),
      call('search_files', { path: workspace, pattern: '*.txt' }),
    ],
    leaves: ['c.txt'],
    says: /世界.*Successfully moved/,
  }),
  'memory, by npx': () => memory(npx('@modelcontextprotocol/server-memory')),
  'memory, installed': () => memory(installed('mcp-server-memory')),
  'memory, with a file': ({ workspace }) => ({
    ...memory({ ...installed('mcp-server-memory'), env: { MEMORY_FILE_PATH: `${workspace}/memory.jsonl` } }),
    leaves: ['memory.jsonl'],
  }),
  'sequential-thinking': () => ({
    entry: installed('mcp-server-sequential-thinking'),
    requests: [
      call('sequentialthinking', { thought: TEXT, thoughtNumber: 1, totalThoughts: 2, nextThoughtNeeded: true }),
      // Models send such strings, and this server takes them.
      call('sequentialthinking', { thought: 'b', thoughtNumber: '2', totalThoughts: '2', nextThoughtNeeded: 'false' }),
    ],
    departs: { Schema: /^2 tools\/call \w+$/ },
    says: /thoughtHistoryLength/,
  }),
  playwright: ({ url }) => ({
    entry: installed('playwright-mcp', '--headless', '--no-sandbox', '--executable-path', '/usr/bin/chromium'),
    requests: [
      call('browser_navigate', { url: `${url}/page` }),
      call('browser_snapshot'),
      call('browser_take_screenshot', { type: 'png' }),
      call('browser_console_messages', { level: 'info' }),
      call('browser_evaluate', { function: '() => document.title' }),
      call('browser_close'),
    ],
    distrusted: ['browser_take_screenshot'],
    says: /A paragraph/,
    varies: /\d{4}-\d\d-\d\dT[\d-]+Z|(?<="data":")[^"]+/g,
  }),
  notion: ({ url }) => ({
    entry: { ...installed('notion-mcp-server'), env: { NOTION_TOKEN: 'ntn_dummy_for_the_test', BASE_URL: url } },
    requests: [call('API-get-self'), call('API-post-search', { query: TEXT })],
    says: /Ada/,
  }),
  eslint: ({ workspace }) => ({
    entry: installed('mcp'),
    files: { 'eslint.config.mjs': 'export default [{ rules: { eqeqeq: "error" } }];\n', 'a.js': '1 == 2;\n' },
    requests: [call('lint-files', { filePaths: [`${workspace}/a.js`] })],
    says: /eqeqeq/,
  }),
  commands: () => ({
    entry: installed('mcp-server-commands'),
    requests: [
      call('run_command', { command: 'echo made > out.txt; cat out.txt' }),
      call('run_command', { command: 'echo no >&2; exit 3' }),
    ],
    leaves: ['out.txt'],
    says: /made/,
  }),
  repomix: ({ workspace }) => ({
    entry: installed('repomix', '--mcp'),
    files: { 'a.js': 'export const a = 1;\n' },
    requests: [call('pack_codebase', { directory: workspace })],
    says: /totalFiles/,
    varies: /mcp-outputs\/\w+|\b(?=\d*[a-f])[0-9a-f]{16}\b/g,
  }),
  time: () => ({
    entry: uvx('mcp-server-time'),
    requests: [
      call('convert_time', { source_timezone: 'Europe/Berlin', time: '12:00', target_timezone: 'Asia/Tokyo' }),
      call('get_current_time', { timezone: 'No/Where' }),
    ],
    says: /time_difference/,
  }),
  git: ({ workspace: repo_path }) => ({
    entry: uvx('mcp-server-git', '--repository', repo_path),
    files: { 'a.txt': 'one\n' },
    prepare: `${COMMIT}; echo two >> a.txt`,
    requests: [
      call('git_status', { repo_path }),
      call('git_diff_unstaged', { repo_path }),
      call('git_log', { repo_path }),
      call('git_create_branch', { repo_path, branch_name: 'topic' }),
      call('git_checkout', { repo_path, branch_name: 'topic' }),
      call('git_add', { repo_path, files: ['a.txt'] }),
      call('git_diff_staged', { repo_path }),
      call('git_commit', { repo_path, message: 'Second' }),
      call('git_status', { repo_path }),
    ],
    leaves: ['.git/HEAD'],
    says: /\+two.*working tree clean/,
    varies: /(?<=hash )[0-9a-f]{40}/g,
  }),
  fetch: ({ url }) => ({
    entry: uvx('mcp-server-fetch', '--allow-private-ips'),
    requests: [call('fetch', { url: `${url}/page`, raw: true }), call('fetch', { url: 'no address' })],
    departs: { Localhost: /^\d tools\/call fetch\.result/ },
    says: /A paragraph/,
  }),
  sqlite: ({ workspace }) => ({
    entry: installed('mcp-server-sqlite', '--db-path', `${workspace}/test.db`),
    requests: [
      call('create_table', { query: 'CREATE TABLE t (a TEXT)' }),
      call('write_query', { query: "INSERT INTO t VALUES ('世界')" }),
      call('read_query', { query: 'SELECT * FROM t' }),
      call('append_insight', { insight: 'One row' }),
      resource('memo://insights'),
      prompt('mcp-demo', { topic: 'ships' }),
    ],
    says: /read_query.*世界/,
  }),
  calculator: () => ({
    entry: installed('mcp-server-calculator'),
    requests: [call('calculate', { expression: '2**70' }), call('calculate', { expression: '1/0' })],
    says: /1180591620717411303424/,
  }),
  excel: ({ workspace }) => ({
    entry: installed('excel-mcp-server', 'stdio'),
    requests: [
      call('create_workbook', { path: `${workspace}/a.xlsx`, sheets: ['S'] }),
      call('write_range', { path: `${workspace}/a.xlsx`, sheet: 'S', at: 'A1', rows: [['世界', 1.5]] }),
      call('read_range', { path: `${workspace}/a.xlsx`, sheet: 'S' }),
    ],
    says: /read_range.*世界/,
  }),
  // It is built on FastMCP.
  motherduck: ({ workspace }) => ({
    entry: installed('mcp-server-motherduck', '--db-path', `${workspace}/a.duckdb`, '--read-write'),
    requests: [
      call('list_databases'),
      call('execute_query', { sql: "CREATE TABLE t AS SELECT '世界' AS a" }),
      call('execute_query', { sql: 'SELECT * FROM t' }),
      call('execute_query', { sql: 'SELEC' }),
      call('list_tables'),
    ],
    distrusted: ['list_databases'],
    says: /世界|u4e16/,
  }),
};
