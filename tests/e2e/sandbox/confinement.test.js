// Postern's own children, each under its own filter, and the table of who may say what.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import {
  BUILD,
  alive,
  assert,
  assertOk,
  listener,
  procStatus,
  scenario,
  until,
} from '../harness/index.js';

// All that each may do, of what is tried.
const MAY = {
  broker: [],
  reviewer: ['read its folder'],
  auditd: ['read its folder', 'write its folder'],
  connector: ['connect by TCP'],
  console: [],
  query: [],
};

for (const [role, may] of Object.entries(MAY)) {
  scenario(
    `the ${role} can ${may.join(' and ') || 'open nothing'}, and no more`,
    async (site, context) => {
      const outside = site.write('../outside/a.txt', 'private');
      const inside = site.write('a.txt', 'its own');
      // As root, auditd has its folder as `/`.
      const seen = (mode) =>
        role === 'auditd' && mode === 'confined' && !process.getuid() ? '/a.txt' : inside;
      const { port } = await listener(context);
      const socket = await listener(context, path.join(site.workspace, 'socket'));
      const program = site.write('program', '#!/bin/sh\necho allowed\n', 0o755);
      const attempts = (mode) => ({
        'read its folder': ['read', seen(mode)],
        'write its folder': ['write', seen(mode)],
        'read elsewhere': ['read', outside],
        'write elsewhere': ['write', outside],
        'connect by TCP': ['tcp', port],
        ...(role !== 'connector' && { 'connect to a unix socket': ['unix', socket.path] }),
        signal: ['signal', process.pid],
        exec: ['exec', program],
      });

      function allowed(mode) {
        const probe = path.join(BUILD, 'tests', `${role}-confined`);
        return Object.entries(attempts(mode)).flatMap(([what, attempt]) => {
          const run = spawnSync(probe, [mode, ...attempt, site.workspace], { encoding: 'utf8' });
          const outcome = `${run.stdout}${run.signal ?? ''}`;
          assert.match(
            outcome,
            /^trying\n(allowed\n|refused\n|SIGSYS)$/,
            `${what}: ${outcome}${run.stderr}`,
          );
          if (run.signal) assert.match(run.stderr, /forbids the system call (socket|kill|execve)\n/, what);
          return outcome.includes('allowed') ? [what] : [];
        });
      }
      assert.deepEqual(allowed('free'), Object.keys(attempts('free')));
      assert.deepEqual(allowed('confined'), may);
    },
  );
}

scenario('the running children have no capabilities, and are under seccomp', async (site) => {
  site.fixture('fx');
  assertOk(await (await site.agent()).call('fx__read'));
  for (const role of ['auditd', 'broker', 'reviewer']) {
    const { CapEff, CapPrm, NoNewPrivs, Seccomp, Uid } = procStatus((await site.pids(role))[0]);
    assert.match(CapEff + CapPrm, /^0+$/, role);
    assert.deepEqual([NoNewPrivs, Seccomp], ['1', '2'], role);
    if (role !== 'reviewer') assert.notEqual(parseInt(Uid), 0, role);
  }
});

scenario('a message from the wrong role ends its sender', async (site) => {
  const bin = site.folder('bin');
  fs.cpSync(site.bin, bin, { recursive: true });
  fs.copyFileSync(path.join(BUILD, 'tests/protocol-impostor'), path.join(bin, 'postern-broker'));
  site.bin = bin;
  const serve = await site.serve();
  const agent = await site.agent({ handshake: false });

  const [, pid] = await until('the impostor runs', () => site.log().match(/impostor (\d+)/));
  await until('it is ended', () => !alive(pid));
  await until('the fault is logged', () => site.log().includes('command_verdict'));
  await agent.closed;
  assert.ok(alive(serve.pid));
  assert.match(JSON.stringify(await site.audit('process')), /command_verdict/);
});
