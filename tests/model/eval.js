// eval.js MODEL.gguf: `postern review --eval` against llama.cpp's server, which must be on PATH.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { journal } from './journal.js';

const CONTEXT = 4096;
const [model, ...flags] = process.argv.slice(2);
const postern = path.resolve(process.env.POSTERN_BUILD ?? 'build', 'bin/postern');

async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

const port = await freePort();
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'postern-model-'));
const logPath = path.resolve(postern, '../../llama-server.log');
const answers = path.resolve(postern, `../../${path.basename(model, '.gguf')}.answers`);
const proxy = await journal(answers, port);
const log = fs.openSync(logPath, 'w');
// One slot keeps the instructions in its cache, and at temperature 0 the model does not sample.
const server = spawn(
  'llama-server',
  [
    ...['--model', model, '--host', '127.0.0.1', '--port', port, '--ctx-size', CONTEXT],
    ...['--parallel', 1, '--temp', 0, '--threads', process.env.MODEL_THREADS ?? -1],
  ],
  { stdio: ['ignore', log, log] },
);

const config = path.join(folder, 'config.json');
const run = async (...words) => {
  const options = ['--config', config, '--state-dir', path.join(folder, 'state')];
  return (await once(spawn(postern, [...words, ...options], { stdio: 'inherit' }), 'exit'))[0];
};
const isReady = async () => (await fetch(`http://127.0.0.1:${port}/health`).catch(() => {}))?.ok;

try {
  const review = {
    baseUrl: `http://127.0.0.1:${proxy.address().port}/v1`,
    model: path.basename(model, '.gguf'),
    contextTokens: CONTEXT,
    maxTokens: 200,
    ...JSON.parse(process.env.MODEL_SETTINGS ?? '{}'),
  };
  fs.writeFileSync(config, JSON.stringify({ review, timeouts: { review: 1800 } }), { mode: 0o600 });
  while (!(await isReady())) {
    if (server.exitCode !== null || server.signalCode) throw new Error(`see ${logPath}`);
    await sleep(200);
  }
  process.exitCode = (await run('review', '--eval', ...flags)) ?? 1;
  if (process.exitCode === 0) fs.renameSync(answers, `${answers}.last`);
} finally {
  server.kill('SIGKILL');
  await run('stop');
  fs.rmSync(folder, { recursive: true, force: true });
}
