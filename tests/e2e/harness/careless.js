import path from 'node:path';
import { FIXTURES } from './paths.js';

// The config entry of tests/fixtures/careless-server.js.
export function carelessServer(more = {}) {
  const args = [path.join(FIXTURES, 'careless-server.js')];
  return { command: process.execPath, args, sandbox: { read: [FIXTURES] }, sampling: true, ...more };
}
