// The test's side of tests/fixtures/saving-server.js.
import path from 'node:path';
import { FIXTURES } from './paths.js';

// Adds the server to the config, behind the command `through` if given. Returns a function that
// lists what has happened to it.
export function savingServer(site, name, { when = 'eof', through = [], ...settings } = {}) {
  const folder = site.folder(`saving-${name}`);
  const file = site.write(path.join(folder, 'notes'), '', 0o666);
  const server = [process.execPath, path.join(FIXTURES, 'saving-server.js'), file, when];
  const [command, ...args] = [...through, ...server];
  const sandbox = { read: [FIXTURES, path.dirname(process.execPath)], write: [folder] };
  site.configure({ mcpServers: { [name]: { command, args, sandbox, ...settings } } });
  return () => site.read(file).split('\n').slice(0, -1);
}
