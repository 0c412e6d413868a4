// The console's tree of changes, its differences and its undo, in Chromium.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { openPage, pageScenario, withPage } from '../harness/browser.js';
import { Console } from '../harness/console.js';
import { assert, scenario, until } from '../harness/index.js';
import { ask, askFrom } from '../harness/requests.js';
import { NEEDS_USERS, Service } from '../harness/service.js';
import { treeOf } from '../harness/trees.js';

const sh = (who, run, command, options) => who.ok(['exec', '--run', run, '--', command], options);
const outside = (site, command) => execFileSync('sh', ['-ec', command], { cwd: site.workspace });
const CART = `export function total(items, tax) {
\tlet sum = 0;
\tfor (const item of items) sum += item.price;
\treturn sum * (1 + tax);
}
`;

function helpers({ page, textOf }) {
  const card = (name) => page.locator('.file', { has: page.getByRole('heading', { name, exact: true }) });
  const shows = (selector, expected) =>
    until(`${selector} shows ${expected}`, async () => String(await textOf(selector)) === String(expected)).catch(
      async () => assert.deepEqual(await textOf(selector), expected),
    );
  return { card, shows, says: (name) => card(name).locator('.remarks').textContent() };
}

pageScenario('each kind of change is shown, or says what it is', async (site) => {
  site.fullMode();
  site.configure({ permissions: { allowEnvFiles: true } });
  const files = { 'src/cart.js': CART, 'old.txt': 'moved\n', 'gone.txt': 'bye\n', 'run.sh': 'true\n', 'dos.txt': 'a\r\nb\r\n' };
  for (const [name, content] of Object.entries(files)) site.write(name, content);
  site.write('.env', 'KEY=hunter2\n');
  site.write('.gitignore', 'build/\n');
  site.write('logo.png', Buffer.alloc(2048));
  site.write('vendor/a', 'a\n');
  outside(site, 'git init -q');
  site.write('act.sh', String.raw`
    sed -i 's/item.price;/item.price * item.count;/' src/cart.js; sed -i s/b/c/ dos.txt
    mv old.txt new.txt; mv vendor lib; rm gone.txt; chmod +x run.sh; ln -s /etc/hostname link
    printf '\0\1' >> logo.png; truncate -s 9M huge; echo KEY=hunter3 > .env; : > empty
    mkdir -p build/deep; echo one > build/deep/one.o; echo two > build/two.o; git add .gitignore
    printf '<img src=x onerror=alert(1)>\033[2J\342\200\256\377' > "$(printf '<b>\342\200\256\n\376')"
    seq 1500 > long.txt`);
  await sh(site, 'r', 'sh act.sh');

  await withPage(site, [], async (tab) => {
    const { page, go, sees, textOf, fitsPhone, screenshot } = tab;
    const { card, shows, says } = helpers(tab);
    const odd = '<b>\\u{202e}\\n\\xfe';
    await go('changes', { run: 'r', workspace: site.workspace });
    await sees('.subtitle', '5 created4 modified1 deleted2 renamed1 with new permissions');
    await shows('.branch code', ['.env', odd, 'dos.txt', 'empty', 'gone.txt', 'huge', 'lib/', 'link', 'logo.png',
      'long.txt', 'new.txt', 'run.sh', 'src/', 'cart.js', '.git/', 'build/']);
    await sees('.branch', 'build/2 changes, ignored');

    assert.deepEqual(await card('src/cart.js').locator('.added pre').allTextContents(), [
      '\tfor (const item of items) sum += item.price * item.count;',
    ]);
    assert.deepEqual(await textOf('.file ins'), [' * item.count']);
    assert.equal(await card('src/cart.js').locator('.added [data-number]').getAttribute('data-number'), '3');
    assert.equal(await card(odd).locator('.added pre').textContent(), '<img src=x onerror=alert(1)>\\u{1b}[2J\\u{202e}\\xff');
    assert.equal(await page.locator('main img, main b').count(), 0);
    assert.equal(await says('logo.png'), 'A binary file: 2.05 kB before, 2.05 kB after.');
    assert.match(await says('huge'), /^A very large file.*: 9\.44 MB\.$/);
    assert.equal(await says('new.txt'), 'Renamed from old.txt, with the same content.');
    assert.equal(await says('lib/'), 'Renamed from vendor/, with all that it held.');
    assert.equal(await says('run.sh'), 'Permissions went from 644 to 755, so it can be run.');
    assert.equal(await says('empty'), 'It is empty.');
    assert.equal(await says('dos.txt'), 'Its lines end in CR LF.');
    assert.match(await card('link').textContent(), /A symbolic link.*\+\/etc\/hostname$/);
    assert.match(await says('.env'), /may hold secrets/);
    const sent = await askFrom(page, 'diffs', { run: 'r', workspace: site.workspace, skip: 0 });
    assert.match(JSON.stringify(sent), /item\.count/);
    assert.doesNotMatch(JSON.stringify(sent), /hunter/);
    await screenshot('changes');
    await fitsPhone('nav, .card, .line');

    assert.equal(await card('long.txt').locator('.line').count(), 60);
    await card('long.txt').getByRole('button', { name: 'Show 1,000 more lines' }).click();
    assert.equal(await card('long.txt').locator('.line').count(), 1060);

    // By keyboard: an ignored folder is opened, and a file in it is read.
    await page.locator('.branch', { hasText: 'build/' }).focus();
    await page.keyboard.press('ArrowRight');
    await sees('.branch', 'two.o');
    for (const key of ['j', 'j', 'Enter']) await page.keyboard.press(key);
    await shows('.file h2', ['build/two.o']);
    assert.equal(await page.locator(':focus').textContent(), 'Atwo.o');
    await page.locator('.branch', { hasText: '<b>' }).click();
    await shows('.file h2', [odd]);
    await page.goBack();
    await page.reload();
    await sees('.branch[aria-current]', 'two.o');

    // A secret of the user's own choosing is kept out too, and a broken config opens nothing.
    const cart = () => askFrom(page, 'diffs', { run: 'r', workspace: site.workspace, skip: 0, path: `${site.workspace}/src` });
    site.configure({ permissions: { protect: ['src/*.js'] } });
    assert.deepEqual((await cart()).answer.files.map(({ content, hunks }) => [content, hunks]), [['secret', undefined]]);
    site.write(site.configFile, '{', 0o600);
    assert.deepEqual(await cart().then(({ ok, answer }) => [ok, answer]), [false, undefined]);
    site.configure({ permissions: { protect: [] } });
    site.write('.postern.json', JSON.stringify({ permissions: { protect: ['cart.js'] } }));
    assert.equal((await cart()).answer.files[0].content, 'text', 'a project hides nothing until it is trusted');
    await site.ok(['trust', '--yes']);
    assert.equal((await cart()).answer.files[0].content, 'secret');

    // What the journal lacks is said, and another's later content is never passed off as the run's.
    site.write('long.txt', 'my own\n');
    outside(site, `rm -f ${site.state}/journal/*/*/*/first ${site.state}/journal/*/*/*/later`);
    await go('changes', { run: 'r', workspace: site.workspace });
    assert.match(await says('long.txt'), /^It has changed since/);
    assert.match(await says('gone.txt'), /^The journal no longer has what it held/);
    await go('changes', { run: 'unknown', workspace: site.workspace });
    await sees('.empty', 'The journal has nothing of this run');
  });
});

pageScenario('changes are shown by turn and by call, and many are paged', async (site) => {
  site.fullMode();
  site.write('prompt', JSON.stringify({ session_id: 's', hook_event_name: 'UserPromptSubmit', prompt: 'Go on' }));
  await site.ok(['run', '--run', 'r', '--', 'sh', '-c',
    `postern hook claude < prompt; postern exec -- 'echo 1 > first'; sleep 0.01
     postern hook claude < prompt; postern exec -- 'echo 2 > second'; mkdir many; cd many; seq 1000 1249 | xargs touch`]);
  await withPage(site, [], async (tab) => {
    const { page, go, sees, press, hasRows } = tab;
    const { shows } = helpers(tab);
    await go('changes', { run: 'r', workspace: site.workspace });
    await shows('.branch code', ['first', 'many/', 'second']);
    await press('Show more files (232 left)');
    await sees('button', '212 left');
    await page.locator('.branch', { hasText: 'many/' }).click();
    await hasRows(204);
    await press('50 more');
    await hasRows(254);

    const menu = page.getByLabel('Whose changes');
    await menu.selectOption('Turn 1 of 2');
    await shows('.branch code', ['first']);
    await menu.selectOption('Turn 2 of 2');
    await shows('.branch code', ['many/', 'second']);
    await menu.selectOption(await menu.locator('option', { hasText: 'echo 2' }).getAttribute('value'));
    await shows('.file h2', ['second']);
    await press('Undo this call…');
    await press('Undo these changes');
    await sees('dialog', 'Undone');
    assert.deepEqual(['first', 'second', 'many'].map((name) => site.exists(name)), [true, false, true]);
    await press('Done');

    // A run that goes on fills an empty view, and then only offers its later changes.
    await go('changes', { run: 'live', workspace: site.workspace });
    await sees('.empty', 'No changes to show');
    await sh(site, 'live', 'echo 3 > third');
    await shows('.file h2', ['third']);
    await sh(site, 'live', 'true');
    await sh(site, 'live', 'echo 4 > fourth');
    await page.getByRole('button', { name: 'Show the latest' }).press('Enter');
    await shows('.file h2', ['fourth', 'third']);
    await sees('#scope', 'echo 4');
    assert.match(String(await tab.textOf('#scope option')), /^The whole run,[^,]*echo 3 > third,[^,]*echo 4 > fourth$/);
  });
});

pageScenario('undo shows its plan and conflicts, and does only the plan that was shown', async (site) => {
  site.fullMode();
  for (const name of ['calm', 'edited', 'alone']) site.write(name, 'old\n');
  const before = treeOf(site.workspace);
  await sh(site, 'r', 'echo new | tee calm edited alone made');
  const scope = { run: 'r', workspace: site.workspace };

  await withPage(site, ['--read-only'], async ({ page, go, sees }) => {
    await go('changes', scope);
    await sees('.file', 'calm');
    assert.equal(await page.getByRole('button', { name: 'Undo' }).count(), 0);
    const { problem } = await askFrom(page, 'undo', { ...scope, digest: 'ab' });
    assert.equal(problem, 'this console was started with --read-only');
  });

  await withPage(site, [], async (tab) => {
    const { page, go, sees, press, screenshot, fitsPhone } = tab;
    const { card, shows } = helpers(tab);
    await go('changes', scope);
    await card('alone').getByRole('button', { name: 'Undo' }).press('Enter');
    await shows('.plan li', ['Restorealone']);
    await page.keyboard.press('Enter');
    assert.equal(site.read('alone'), 'new\n');
    for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await sees('dialog', 'Undone');
    assert.deepEqual([site.read('alone'), site.read('calm')], ['old\n', 'new\n']);
    await page.keyboard.press('Escape');

    await press('Undo this run…');
    await shows('.plan li', ['Restorecalm', 'Restoreedited', 'Removemade']);
    site.write('edited', 'mine\n');
    await press('Undo these changes');
    await sees('dialog', 'nothing was undone. This is the new plan');
    await shows('.plan li', ['RestoreeditedIt has changed since.', 'Restorecalm', 'Removemade']);
    await screenshot('undo');
    await fitsPhone('dialog, .plan li');
    const { answer } = await askFrom(page, 'undo-plan', scope);
    assert.match((await askFrom(page, 'undo', { ...scope, digest: answer.digest })).problem, /1 conflict/);

    // The steps stay the same, but what one of them would overwrite does not.
    site.write('edited', 'mine again\n');
    await press('Undo despite the conflicts');
    await sees('dialog', 'This is the new plan');
    assert.deepEqual([site.read('edited'), site.read('calm')], ['mine again\n', 'new\n']);
    await press('Undo despite the conflicts');
    await sees('dialog', 'Undone');
    assert.deepEqual(treeOf(site.workspace), before);

    await page.getByRole('link', { name: 'See what it changed' }).click();
    await sees('.removed', 'mine again');
    await go('changes', scope);
    await press('Undo this run…');
    await sees('dialog', 'There is nothing to undo');
  });
  const begun = (await site.audit('undo')).filter(({ action }) => action === 'begin');
  assert.deepEqual(begun.map(({ of, via, forced }) => [of, via, forced]), [['r', 'console', false], ['r', 'console', true]]);
  assert.deepEqual(begun[0].side_effect.target, [path.join(site.workspace, 'alone')]);
});

scenario('only the requests of the table are run, with arguments that fit', async (site) => {
  site.fullMode();
  await sh(site, 'r', 'echo x > made');
  const scope = { run: 'r', workspace: site.workspace };
  const changing = {
    undo: { ...scope, digest: 'ab' },
    'stop-job': { id: 'job-1' },
    revoke: { id: 'abc' },
    accept: { server: 's', workspace: site.workspace, digest: 'ab' },
  };
  await Console.with(site, [], async (web) => {
    await web.signIn();
    const malformed = [
      ['stop', {}, /no such request/],
      ['changes', { run: 'r' }, /needs "workspace"/],
      ['undo', scope, /needs "digest"/],
      ['changes', { ...scope, 'state-dir': site.root }, /unknown or repeated/],
      ['changes', [...Object.entries(scope), ['run', 'other']], /unknown or repeated/],
      ['changes', { ...scope, path: '--help' }, /"path" is malformed/],
      ['changes', { ...scope, turn: '1 2' }, /"turn" is malformed/],
      ['undo', { ...changing.undo, force: 'yes' }, /"force" is malformed/],
      ['stop-job', { id: '--help' }, /no job --help is running/],
    ];
    for (const [request, query, why] of malformed) assert.match((await ask(web, request, query)).problem, why);
    await site.ok(['stop']);
    assert.deepEqual((await ask(web, 'changes', scope)).answer.changes, [['create', 'made']]);
    assert.equal((await ask(web, 'grants')).problem, 'Postern is not running');
  });

  const bundle = site.write('../bundle', await site.ok(['audit', 'export', '--format', 'bundle']));
  const reading = { changes: scope, diffs: { ...scope, skip: 0 }, running: {} };
  for (const [args, requests] of [[['--read-only'], changing], [['--from', bundle], { ...changing, ...reading }]])
    await Console.with(site, args, async (web) => {
      await web.signIn();
      for (const [request, query] of Object.entries(requests))
        assert.equal((await ask(web, request, query)).problem, `this console was started with ${args[0]}`);
    });
  assert.ok(site.exists('made'));
  assert.deepEqual(await site.pids('supervisor'), []);
});

pageScenario("on the system service, an auditor sees and undoes nobody else's changes or jobs", async (site) => {
  const service = new Service(site);
  const [ann, eve] = [service.user('ann'), service.user('eve', 'postern-auditors', 'postern-approvers')];
  const cwd = service.folder('project', ann.uid, ann.uid, 0o777);
  site.fullMode();
  await service.start();
  site.write(path.join(cwd, 'act.sh'), 'echo "the work of $1" > "$1.txt"; chmod 600 "$1.txt"');
  const prompt = JSON.stringify({ session_id: 's', hook_event_name: 'UserPromptSubmit', prompt: 'Go on' });
  for (let turn = 0; turn < 2; turn++) await ann.ok(['hook', 'claude', '--run', 'same'], { cwd, input: prompt });
  await sh(ann, 'same', 'sh act.sh ann', { cwd });
  await sh(eve, 'same', 'sh act.sh eve', { cwd });
  await sh(ann, 'private', 'echo x > mine');
  await ann.ok(['call', 'run_command', '{"command": "sleep 600", "background": true}']);
  const [job] = await ann.json(['jobs']);
  const scope = { run: 'same', workspace: cwd };

  await Console.with(eve, [], async (web) => {
    const { page, go, sees, textOf, faults } = await openPage(web);
    await go('changes', { ...scope, user: 'eve' });
    await sees('.added', 'the work of eve');
    await go('changes', { ...scope, user: 'ann' });
    await sees('.empty', 'Only ann can see or undo these changes.');

    // Whatever the page claims, it is her own journal that is read.
    assert.deepEqual((await askFrom(page, 'changes', scope)).answer.changes, [['create', 'eve.txt']]);
    assert.deepEqual((await askFrom(page, 'diffs', { ...scope, skip: 0, path: `${cwd}/ann.txt` })).answer.files, []);
    assert.match((await askFrom(page, 'undo-plan', { ...scope, user: 'ann' })).problem, /only ann/);
    assert.match((await askFrom(page, 'changes', { run: 'private', workspace: ann.workspace })).problem, /Permission denied/);
    assert.match((await askFrom(page, 'stop-job', { id: job.id })).problem, /no job/);
    await go('running');
    await sees('[aria-label=Jobs]', 'No command is running');
    assert.doesNotMatch(String(await textOf('main')), /sleep|private/);
    assert.deepEqual(faults, []);
    await page.close();
  });
  assert.equal((await ann.json(['jobs'])).length, 1);

  const root = { spawn: (args) => site.spawn(args, { through: service.through }), log: () => site.log() };
  await Console.with(root, [], async (web) => {
    await web.signIn();
    const { answer } = await ask(web, 'diffs', { ...scope, user: 'ann', skip: 0 });
    assert.match(answer.files[0].hunks, /\+the work of ann/);
    assert.equal((await ask(web, 'changes', { ...scope, user: 'ann' })).answer.turns, 2);
    assert.match((await ask(web, 'changes', { ...scope, user: 'eve' })).problem, /only eve/);
    const { digest } = (await ask(web, 'undo-plan', { ...scope, user: 'ann' })).answer;
    assert.ok((await ask(web, 'undo', { ...scope, user: 'ann', digest })).answer.undo_id);
  });
  assert.deepEqual(fs.readdirSync(cwd).sort(), ['act.sh', 'eve.txt']);
}, NEEDS_USERS);
