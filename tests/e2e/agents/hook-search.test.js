// An agent's own search shows no line of a protected file.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { assertBlocked, HookCaller } from '../harness/hook.js';
import { assert, scenario } from '../harness/index.js';

function plant(site) {
  site.configure({ permissions: { protect: ['*.pem', 'vault'] } });
  for (const name of ['.env', 'api/.env.local', 'a b/k,1.pem', 'vault/x.txt', '.env.example', 'src/a.c'])
    site.write(name, 'KEY=1\n');
}

scenario("Claude Code's Grep leaves protected files out, and is not approved", async (site) => {
  const claude = new HookCaller(site, 'claude');
  plant(site);
  const { input, decision } = await claude.ask('Grep', { pattern: 'KEY', glob: '*', '-n': true });
  const [own, ...added] = input.glob.split(' ');
  assert.deepEqual([decision, own, input.pattern, input['-n']], [undefined, '*', 'KEY', true]);
  assert.deepEqual(added.sort(), ['!**/.env', '!**/a?b/k?1.pem', '!**/api/.env.local', '!**/vault']);
  site.link('alias', 'api');
  for (const path of ['api', 'alias', 'src/../api'])
    assert.equal((await claude.ask('Grep', { pattern: 'KEY', path })).input.glob, '!**/.env.local');
  const clean = await claude.ask('Grep', { pattern: 'KEY', path: 'src' });
  assert.deepEqual([clean.code, clean.stdout], [0, '']);
});

scenario("Gemini CLI's read_many_files leaves them out, by every name", async (site) => {
  plant(site);
  site.link('alias', 'api');
  site.link('notes.txt', '.env');
  const asked = { include: ['**/*'], exclude: ['own'] };
  const { input } = await new HookCaller(site, 'gemini').ask('read_many_files', asked);
  const names = ['.env', 'a?b/k?1.pem', 'alias/.env.local', 'api/.env.local', 'notes.txt', 'vault'];
  const globs = names.flatMap((name) => [`${site.workspace}/${name}`, `${site.workspace}/${name}/**`]);
  assert.deepEqual(input.include, asked.include);
  assert.deepEqual(input.exclude.sort(), [...globs, 'own'].sort());
});

scenario("Gemini CLI's grep_search is refused where it could read one", async (site) => {
  const gemini = new HookCaller(site, 'gemini');
  const search = (more) => gemini.ask('grep_search', { pattern: 'KEY', ...more });
  plant(site);
  assertBlocked(await search(), /Set "include_pattern"/);
  assert.deepEqual(await site.statuses(), ['ok', 'denied']);
  for (const include_pattern of ['*', '*.{c,txt}', '*.LOCAL', 'api', '!*.c', '*.[lc]ocal', '.'])
    assertBlocked(await search({ include_pattern }), /protected/);
  for (const more of [{ include_pattern: '*.c' }, { include_pattern: '**/*.{c,h}' }, { dir_path: 'src' }])
    assert.equal((await search(more)).code, 0);
});

scenario("Gemini CLI's grep_search goes ahead where it passes over them by itself", async (site) => {
  const gemini = new HookCaller(site, 'gemini');
  const search = (more) => gemini.ask('grep_search', { pattern: 'KEY|b+', ...more });
  const git = (...args) => execFileSync('git', args, { cwd: site.workspace });
  site.configure({ permissions: { protect: ['*.pem'] } });
  site.write('.gitignore', '.env*\r\n!.env.example\r\n![Bb]uild/\r\n*.pem\r\n');
  for (const name of ['.env', 'api/.env.local', 'src/a.c']) site.write(name, 'KEY=1\n');
  assertBlocked(await search(), /protected/);
  git('init', '-q');
  git('config', 'core.fsmonitor', 'touch ran');
  for (const more of [{}, { dir_path: 'api' }, { no_ignore: false }]) assert.equal((await search(more)).code, 0);
  assert.ok(!site.exists('ran'));

  const patterns = ['(?:KEY)', ')', '--no-exclude-standard'].map((pattern) => ({ pattern }));
  for (const more of [...patterns, { no_ignore: true }, { include_pattern: '*' }, { max_matches_per_file: 1.5 }])
    assertBlocked(await search(more), /protected/);
  const spoilers = { '.ignore': '!.env ', '.geminiignore': '!**/.e*', 'api/.rgignore': '!{a/b,.env.local}', 'a.pem': 'KEY' };
  for (const [name, text] of Object.entries(spoilers)) {
    const file = site.write(name, text);
    assertBlocked(await search(), /protected/);
    fs.rmSync(file);
  }
  site.write('.gitignore', '.env.local\n');
  assertBlocked(await search(), /protected/);
});
