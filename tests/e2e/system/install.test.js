// What `cmake --install` and the Debian package give, used outside the checkout.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { BUILD, assert, assertAsked, assertOk, officialServer, scenario } from '../harness/index.js';

function run(command, args, options) {
  const { status, stdout, stderr, error } = spawnSync(command, args, {
    encoding: 'utf8',
    ...options,
  });
  assert.equal(status, 0, `${command}: ${error ?? stdout + stderr}`);
  return stdout;
}

function install(site) {
  const prefix = path.join(site.root, 'a prefix');
  run('cmake', ['--install', BUILD, '--prefix', prefix, '--strip']);
  return prefix;
}

// The steps of docs/start/getting-started.md.
async function mainJob(site, prefix) {
  site.bin = path.join(prefix, 'bin');
  site.env.PATH = `${site.bin}:${site.env.PATH}`;
  assert.deepEqual(fs.readdirSync(site.bin), ['postern', 'postern-auditd']);
  assert.deepEqual(fs.readdirSync(`${prefix}/libexec/postern`), fs.readdirSync(`${BUILD}/bin`));
  const theirs = { mcpServers: { files: officialServer('filesystem', '.') } };
  site.write('.mcp.json', JSON.stringify(theirs));
  await site.ok(['import', '--yes']);
  assert.equal(
    JSON.parse(site.read('.mcp.json')).mcpServers.postern.command,
    `${site.bin}/postern`,
  );

  const agent = await site.agent();
  const write = () => agent.call('files__write_file', { path: 'a.txt', content: 'written' });
  await site.approve(assertAsked(await write()));
  assertOk(await write());
  assert.equal(await site.ok(['exec', '--', 'cat', 'a.txt']), 'written');
  assert.deepEqual(await site.statuses(), ['needs_approval', 'ok', 'ok']);
  run(`${site.bin}/postern-auditd`, ['verify', '--state-dir', site.state]);
  for (const { pid } of (await site.status()).processes) {
    const [program] = fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
    assert.ok(program.startsWith(`${prefix}/libexec/`), program);
  }
}

scenario('an installation does the main job', async (site) => {
  const prefix = install(site);
  await mainJob(site, prefix);
  assert.ok(
    site.read(`${prefix}/lib/systemd/system/postern.service`).includes(`=${prefix}/bin/postern `),
  );
});

const noDpkg = !fs.existsSync('/var/lib/dpkg/status') && 'this system does not use dpkg';

scenario(
  'the Debian package does the main job, and depends on each library that it links',
  async (site) => {
    const out = site.folder('package');
    run('cpack', ['--config', `${BUILD}/CPackConfig.cmake`, '-B', out]);
    const deb = path.join(
      out,
      fs.readdirSync(out).find((name) => /^postern_.*\.deb$/.test(name)),
    );
    run('dpkg-deb', ['--raw-extract', deb, `${site.root}/root`]);
    const prefix = `${site.root}/root/usr`;
    await mainJob(site, prefix);

    const depends = run('dpkg-deb', ['--field', deb, 'Depends']).match(/(?<=^|, )[^ ,\n]+/g);
    const provided = run('dpkg-query', [
      '--listfiles',
      ...depends.map((name) => `${name}:${run('dpkg', ['--print-architecture']).trim()}`),
    ]);
    const programs = fs.readdirSync(`${prefix}/libexec/postern`);
    const headers = run('objdump', ['-p', ...programs], { cwd: `${prefix}/libexec/postern` });
    for (const library of headers.match(/(?<=NEEDED +)\S+/g))
      assert.ok(provided.includes(`/${library}\n`), `${library} is in none of ${depends}`);
    for (const entry of run('dpkg-deb', ['--contents', deb]).trim().split('\n'))
      assert.match(
        entry,
        /^(drwxr-xr-x|-rwxr-xr-x|-rw-r--r--|lrwxrwxrwx) root\/root .* \.\/(usr\/|$)/,
      );
    assert.match(
      site.read(`${prefix}/lib/systemd/system/postern.service`),
      /^ExecStart=\/usr\/bin\/postern /m,
    );
    assert.ok(site.exists(`${prefix}/lib/sysusers.d/postern.conf`));
    const [, profile] = site
      .read('../root/DEBIAN/postinst')
      .match(/install .* \/usr(\S+) \/etc\/apparmor/);
    assert.match(site.read(prefix + profile), /userns/);
  },
  { skip: noDpkg },
);

// Each takes command lines, and prints a line of what it offers for each.
const SHELLS = {
  bash: (share, lines) =>
    run('bash', [
      '-c',
      `. "$0"; for line; do
         read -ra COMP_WORDS <<<"$line"; [[ $line == *' ' ]] && COMP_WORDS+=('')
         COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)) COMPREPLY=()
         _postern postern "\${COMP_WORDS[-1]}" "\${COMP_WORDS[-2]}"; echo "\${COMPREPLY[*]}"
       done`,
      `${share}/bash-completion/completions/postern`,
      ...lines,
    ]),
  // Its own functions for offering words run only inside the line editor.
  zsh: (share, lines) =>
    run('zsh', [
      '-fc',
      `fpath=($0); autoload _postern; compadd() { print -n -- \${(P)2} }; _files() { }
       _describe() { print -n -- \${\${(P)2}%%:*} }
       for line; do words=("\${(@s: :)line}"); CURRENT=$#words PREFIX=$words[-1]; _postern; print; done`,
      `${share}/zsh/site-functions`,
      ...lines,
    ]),
  fish: (share, lines, env) =>
    run(
      'fish',
      [
        '-Nc',
        'source $argv[1]; for line in $argv[2..]; echo (complete -C $line | string split -f1 \\t); end',
        `${share}/fish/vendor_completions.d/postern.fish`,
        ...lines,
      ],
      { env },
    ),
};

scenario('the man pages and completions have every verb and option', async (site) => {
  const share = `${install(site)}/share`;
  const verbs = (await site.ok(['--help'])).match(/(?<=^ {2})[a-z]+/gm);
  assert.ok(verbs.includes('stdio') && verbs.includes('import'));
  const expected = {
    'postern ': verbs,
    'postern audit ': ['export', 'checkpoint'],
    'postern import ': ['cursor'],
  };
  for (const verb of verbs)
    expected[`postern ${verb} --`] = (await site.ok([verb, '--help'])).match(
      verb === 'audit' ? /--[a-z-]+/g : /(?<=^ {2})--[a-z-]+/gm,
    );

  const lines = Object.keys(expected);
  for (const [shell, complete] of Object.entries(SHELLS))
    complete(share, lines, { ...site.env, HOME: site.home })
      .split('\n', lines.length)
      .forEach((offered, n) => {
        const missing = expected[lines[n]].filter((word) => !offered.split(' ').includes(word));
        assert.deepEqual(missing, [], `${shell}, after "${lines[n]}"`);
        assert.ok(lines[n].includes('import') || !offered.includes('--no-hook'));
      });

  const pages = ['postern.1', 'postern-auditd.1'].map((page) => `${share}/man/man1/${page}`);
  const { stdout, stderr } = spawnSync(
    'groff',
    ['-man', '-ww', '-Tascii', '-P-cbou', '-rHY=0', '-rLL=200n', ...pages],
    { encoding: 'utf8' },
  );
  assert.equal(stderr, '');
  for (const verb of verbs) assert.ok(stdout.includes(`postern ${verb} `), verb);
  for (const word of Object.values(expected).flat()) assert.ok(stdout.includes(word), word);
});
