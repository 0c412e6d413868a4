// The manual's commands, as it prints them, with the Debian package laid over /usr.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { after } from 'node:test';
import { AgentModel } from '../harness/agent-model.js';
import { BUILD, REPOSITORY, assert, officialServer, scenario } from '../harness/index.js';
import { examples } from '../harness/manual.js';
import { mounting, mountsMissing } from '../harness/mounts.js';
import { Network } from '../harness/network.js';
import { API_KEY, agentMissing } from '../harness/real-agent.js';
import { Watcher } from '../harness/watcher.js';

const CLAUDE = `${REPOSITORY}/node_modules/@anthropic-ai/claude-code-linux-${process.arch}/claude`;
const NEEDS_PACKAGE = {
  skip: (!fs.existsSync('/var/lib/dpkg/status') && 'this system does not use dpkg') || mountsMissing(),
};
const NEEDS_CLAUDE = { skip: NEEDS_PACKAGE.skip || agentMissing('claude') };

// Docker's defaults: namespaces are refused, and root has only these capabilities.
const CAPABILITIES = ['chown', 'dac_override', 'fowner', 'fsetid', 'kill', 'setgid', 'setuid', 'setpcap',
  'net_bind_service', 'net_raw', 'sys_chroot', 'mknod', 'audit_write', 'setfcap'];
const CONTAINER = [
  path.join(BUILD, 'tests/launcher-without'), 'namespaces', '--',
  ...(process.getuid() ? [] : ['setpriv', `--bounding-set=-all,+${CAPABILITIES.join(',+')}`]),
];

let unpacked;
after(() => unpacked && fs.rmSync(unpacked, { recursive: true }));

// Runs the rest of its arguments where /usr has the package in it.
function install() {
  if (!unpacked) {
    unpacked = fs.mkdtempSync(path.join(os.tmpdir(), 'postern-package-'));
    execFileSync('cpack', ['--config', `${BUILD}/CPackConfig.cmake`, '-B', unpacked], { stdio: 'pipe' });
    const deb = fs.readdirSync(unpacked).find((name) => name.endsWith('.deb'));
    execFileSync('dpkg-deb', ['--extract', deb, 'root'], { cwd: unpacked });
    fs.mkdirSync(`${unpacked}/root/usr/local/bin`, { recursive: true });
    fs.symlinkSync(CLAUDE, `${unpacked}/root/usr/local/bin/claude`);
  }
  return mounting(`mount -t overlay -o lowerdir=${unpacked}/root/usr:/usr overlay /usr`);
}

// Arguments for the site's ways to run `postern`, with which a shell runs `script` in its place,
// with the default config.
const shell = (script, through, env) => [[], { through: [...through, 'bash', '-ec', script], env: { POSTERN_CONFIG: '', ...env } }];

const [LOCAL, MAKE_KEYS] = examples('guides/ci.md', '# CI');
const [RUN_LOCAL, VERIFY] = LOCAL.trim().split('\n');
const GITHUB = examples('guides/ci.md', '## GitHub Actions')[0].match(/Run the agent[^]*?run: \|.*\n([^]*?)\n +- uses/)[1];
const DOCKER = examples('guides/ci.md', '## Docker')[1].match(/^docker run .* agent-with-postern \\\n([^]*)/m)[1];
const GITLAB = examples('guides/ci.md', '## GitLab')[0].match(/script:\n([^]*?)\n +artifacts:/)[1].replace(/^ +- \|?/gm, '');

for (const [name, script, around] of [
  ['the first example', RUN_LOCAL, []],
  ["GitHub's step", GITHUB, []],
  ["Docker's command", DOCKER, []],
  ["Docker's command, in a default container,", DOCKER, CONTAINER],
  ["GitLab's script", GITLAB, []],
  ["GitLab's script, in a default container,", GITLAB, CONTAINER],
])
  scenario(`${name} runs an agent, and leaves a bundle that verifies`, async (site, context) => {
    const network = await new Network().open();
    context.after(() => network.close());
    const model = new AgentModel();
    const through = [...network.through, ...install(), ...around];
    const keys = site.folder('keys');
    execFileSync('sh', ['-ec', `${MAKE_KEYS} mv postern.pub ${site.workspace}`], { cwd: keys });
    execFileSync('sh', ['-ec', 'git init -q; git remote add origin https://job:token@git.example.test/p'], { cwd: site.workspace });
    site.write('Makefile', `test:\n\t@echo the test passes; cat /usr/share/postern/ci-policy.json ${keys}/audit.pem; true\n`);
    model.script({ name: 'Bash', input: { command: 'make test' } });

    const job = site.spawn(...shell(script, through, {
      ANTHROPIC_API_KEY: API_KEY,
      ANTHROPIC_BASE_URL: `http://127.0.0.1:${await network.serve(model.server)}`,
      CI_PROJECT_URL: 'https://git.example.test/p',
      ...(script === GITLAB ? { AUDIT_KEY: `${keys}/audit.pem` } : { POSTERN_SIGNING_KEY: site.read(`${keys}/audit.pem`) }),
    }));
    job.stdin.end();
    job.stdout.resume();
    assert.equal((await once(job, 'close', { signal: context.signal }))[0], 0);
    assert.match(model.results[0], /the test passes/);
    assert.doesNotMatch(model.results[0], /unmatched|PRIVATE KEY/);
    assert.match(site.read('postern-summary.md'), /\| ok \| 1 \|/);
    assert.equal(/no namespaces/.test(site.read('postern-summary.md')), around === CONTAINER);
    await site.ok(...shell(VERIFY, through));
  }, NEEDS_CLAUDE);

for (const [where, around] of [['on a machine', []], ['in a default container', CONTAINER]])
  scenario(`getting started works ${where}`, async (site) => {
    const through = [...install(), ...around];
    const step = (heading, nth = 0) => examples('start/getting-started.md', heading)[nth];
    const doctor = await site.run(...shell(step('## 1. Install').replace(/^sudo apt .*/, ''), through));
    assert.match(doctor.stdout, around === CONTAINER ? /reduced/ : /namespaces/i);

    site.write('.mcp.json', JSON.stringify({ mcpServers: { files: officialServer('filesystem', '.') } }));
    const importing = await site.terminal(...shell(step('## 2. Import your servers'), through));
    for (let asked = 1; !/^exit \d/m.test(await importing.shows(/\[y\/N\]|^exit \d/m, asked)); asked++)
      await importing.press('y', 'Enter');
    await importing.shows(/^exit 0/m);
    assert.match(JSON.parse(site.read('.mcp.json')).mcpServers.postern.command, /postern$/);

    const watcher = new Watcher(await site.terminal(...shell(step('## 3. Approve a call'), through)));
    await watcher.ready();
    const touching = site.ok(...shell(step('## 3. Approve a call', 1), through));
    await watcher.answer('once');
    await touching;
    assert.ok(site.exists('hello.txt'));
    assert.match(await site.ok(...shell(step('## 4. Read the log'), through)), /touch hello\.txt/);
  }, NEEDS_PACKAGE);
