// A result says when the sandbox is the likely cause of a failure, and only then.
import fs from 'node:fs';
import path from 'node:path';
import { assert, BUILD, scenario } from '../harness/index.js';

// In a file, so that the sandbox stops it, and not the check of a command's words.
async function notes(site, agent, script) {
  site.write('script.sh', script);
  const { structuredContent: result } = await agent.call('run_command', { command: 'bash script.sh' });
  assert.notEqual(result.exit_code, 0, script);
  return result.notes ?? '';
}

// Prints what a program would, for those that a test must not start.
const saying = (words) => `cat >&2 <<'END'\n${words}\nEND\nexit 1`;

scenario('a failure that the sandbox caused names the setting', async (site) => {
  site.fullMode();
  const outside = site.write('../other place/data.txt', 'data');
  site.write('.env', 'A=1');
  site.write('.git/hooks/pre-commit', '');
  site.write('.git/config', '');
  const agent = await site.agent();
  for (const [script, expected] of [
    [`cat '${outside}'`, /data\.txt exists, but the sandbox does not show it.*commands\.sandbox\.read/],
    [`python3 -c "open('${outside}')"`, /data\.txt exists.*commands\.sandbox\.read/],
    [`cd '../other place'`, /other place exists/],
    [`touch '${path.dirname(outside)}/new'`, /cannot write.*commands\.sandbox\.write/],
    ['touch /usr/new 2>&1', /cannot write \/usr\/new.*commands\.sandbox\.write/],
    ['echo x > ~/notes.txt', /real home.*commands\.sandbox\.write/],
    ['echo x > .git/hooks/pre-commit', /refused a write to .*pre-commit.*postern approve/],
    ['echo x >> .env', /\.env may not be changed.*permissions\.allowEnvFiles/],
    ['rm .env', /\.env may not be changed/],
    [saying("fatal: could not create leading directories of '../review/.git': Read-only file system"), /^[^.]*cannot write.*sandbox\.write/],
    [`git init -q /tmp/clone; git -C /tmp/clone fetch '${path.dirname(outside)}'`, /other place exists.*sandbox\.read/],
    ['unshare -U true', /refuses mounts, new namespaces/],
    [saying('curl: (6) Could not resolve host: example.com'), /no network.*commands\.sandbox\.network/],
    [saying('Cannot connect to the Docker daemon at unix:///var/run/docker.sock.'), /container engine/],
    [saying('Could not open a connection to your authentication agent.'), /ssh agent/],
  ])
    assert.match(await notes(site, agent, script), expected, script);
});

scenario('so does one without namespaces', async (site) => {
  site.fullMode();
  const outside = site.write('../other/data.txt', 'data');
  const agent = await site.agent({ through: [path.join(BUILD, 'tests/launcher-without'), 'namespaces', '--'] });
  assert.match(await notes(site, agent, `cat ${outside}`), /does not show it.*commands\.sandbox\.read/);
  assert.match(await notes(site, agent, `echo > ${outside}.new`), /cannot write.*commands\.sandbox\.write/);
  assert.match(await notes(site, agent, 'echo > /tmp/new-$$'), /Use \$TMPDIR/);
  assert.equal(await notes(site, agent, `cat ${outside}.absent`), '');
});

scenario('an ordinary failure gets no note', async (site) => {
  site.fullMode();
  site.write('plain.txt', 'x');
  const agent = await site.agent();
  for (const script of [
    'false',
    'cat absent.txt sub/absent.txt .env',
    'cat /no/such/file',
    'cat /usr/absent /etc/absent /tmp/absent ~/absent',
    'no-such-program',
    './plain.txt',
    '/usr/bin/python3 absent.py',
    'touch no/folder/x',
    'node -e "require(\'./absent\')"',
    saying("curl: (7) Failed to connect to localhost port 3000 after 0 ms: Couldn't connect to server"),
    saying('warning: opening /proc/self/mem file failed: Read-only file system (30)'),
  ])
    assert.equal(await notes(site, agent, script), '', script);
  site.write('script.sh', 'touch /usr/new');
  const passed = await agent.call('run_command', { command: 'bash script.sh; true' });
  assert.match(passed.structuredContent.stderr, /Read-only/);
  assert.equal(passed.structuredContent.notes, undefined);
});

scenario('a server that cannot start for the sandbox says so', async (site) => {
  const outside = site.write('../elsewhere/settings.ini', '');
  const server = (file) => ({ command: 'sh', args: ['-c', 'cat "$FILE"'], env: { FILE: file } });
  site.configure({ mcpServers: { hidden: server(outside), wrong: server(`${outside}.absent`) } });
  assert.ok(fs.existsSync(outside));
  assert.match((await site.run(['call', 'hidden__any'])).output, /does not show it.*mcpServers\.hidden\.sandbox\.read/);
  const wrong = (await site.run(['call', 'wrong__any'])).output;
  assert.match(wrong, /exited with status 1/);
  assert.doesNotMatch(wrong, /sandbox/);
});
