import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const REPOSITORY = path.resolve(fileURLToPath(import.meta.url), '../../../..');
export const BUILD = path.resolve(process.env.POSTERN_BUILD ?? path.join(REPOSITORY, 'build'));
export const FIXTURES = path.join(REPOSITORY, 'tests/fixtures');

// The config entry of `@modelcontextprotocol/server-NAME`, as npm installed it.
export function officialServer(name, ...args) {
  return { command: path.join(REPOSITORY, 'node_modules/.bin', `mcp-server-${name}`), args };
}

// The config entry of tests/fixtures/full-server.js, in the 'legacy' or the 'modern' era.
export function fullServer(era) {
  const args = [path.join(FIXTURES, 'full-server.js'), era];
  return { command: process.execPath, args, sandbox: { read: [FIXTURES] } };
}
