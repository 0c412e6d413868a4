// A run takes an earlier run's plan only while a new one would be the same.
import fs from 'node:fs';
import path from 'node:path';
import { assert, until } from '../harness/index.js';
import { execArguments, inHome, outside } from '../harness/inside.js';

let runs = 0;
const inNewRun = (site, [verb, ...rest], options) => site.ok([verb, '--run', `run-${++runs}`, ...rest], options);

function planFile(site) {
  const homes = path.join(site.state, 'homes');
  return path.join(homes, fs.readdirSync(homes).find((name) => name.endsWith('.plan')));
}

const lastWritten = (site) => fs.statSync(planFile(site), { bigint: true }).mtimeNs;

// A plan that was made just after a change is not trusted, so this may take a few runs.
async function keepPlan(site, command) {
  await inNewRun(site, command);
  await until('a run takes the plan that was kept', async () => {
    const before = lastWritten(site);
    await inNewRun(site, command);
    return before === lastWritten(site);
  });
}

// What the user does outside, and a check that holds only after that.
const CHANGES = {
  'a new secret': ['mkdir deep; echo KEY=hunter2hunter2 >deep/.env', "test -f deep/.env; no 'grep hunter2 deep/.env'"],
  'a secret put into an env file of a granted folder': [
    'echo API_KEY=hunter2hunter2 >>~/notes/.env',
    "no 'grep hunter2 ~/notes/.env'",
  ],
  'a second name for a hook': ['ln .git/hooks/pre-push src/twin', "test -f src/twin; no 'echo >>src/twin'"],
  'a second name for the config': ['ln ../../config/config.json src/own', "test -f src/own; no 'echo >>src/own'"],
  "an edit of git's settings": ['echo "name = Grace" >>~/.gitconfig', 'test "$(git config user.name)" = Grace'],
  'a program linked into the PATH': ['ln -s ~/kits/one/tool ~/path/tool', 'tool'],
  'an installation that is complete only now': ['mkdir ~/kit/conda-meta', 'test -f ~/kit/data'],
  'a new cache': ['mkdir -p ~/.cache/pip; touch ~/.cache/pip/wheel', 'test -f ~/.cache/pip/wheel'],
  'a new browser': ['mkdir ~/.cache/ms-playwright/chromium-1', 'test -d ~/.cache/ms-playwright/chromium-1'],
  'a new name for the workspace': ['ln -s app ~/short', 'test -d ~/short/src'],
  'a hook that leads outside and has become executable': [
    'chmod +x ~/kits/hook',
    'git commit --allow-empty -m b 2>&1 | grep "leads out of the sandbox"',
  ],
};

inHome("a run's sandbox has each change since the plan was kept", async (site) => {
  outside(
    site,
    `mkdir -p src ~/notes ~/path ~/kits/one ~/kit/bin ~/.cache/ms-playwright; git init -q
     printf '[user]\\nemail = a@example.com\\nname = Ada\\n' >~/.gitconfig; touch ~/notes/.env ~/kit/data
     echo '#!/bin/sh' | tee ~/kits/one/tool ~/kits/hook >.git/hooks/pre-push; chmod +x ~/kits/one/tool
     ln -s ~/kits/hook .git/hooks/pre-commit`,
  );
  site.env.PATH += `:${site.home}/path:${site.home}/kit/bin`;
  site.configure({ commands: { sandbox: { read: [site.folder('scripts'), '~/notes'] } } });
  const nothing = execArguments(site, 'true');
  const checks = Object.values(CHANGES).map(([, check]) => execArguments(site, check));
  for (const [name, [change]] of Object.entries(CHANGES)) {
    await keepPlan(site, nothing);
    outside(site, change);
    await assert.doesNotReject(inNewRun(site, checks.shift()), name);
  }
});

inHome('a plan is kept past a stop, for the same settings and variables only', async (site) => {
  site.write('../kit/tool', '#!/bin/sh\n', 0o755);
  site.write('../notes/a', '');
  site.configure({ commands: { env: { API_TOKEN: 'hunter2hunter2' } } });
  const look = execArguments(site, 'test ! -e ~/kit/tool || echo tool; test ! -e ~/notes/a || echo notes');
  await keepPlan(site, look);
  const written = lastWritten(site);
  await site.ok(['stop']);
  assert.equal(await inNewRun(site, look), '');
  assert.equal(lastWritten(site), written);
  assert.deepEqual(site.stateFilesWith('hunter2hunter2'), []);

  assert.equal(await inNewRun(site, look, { env: { PATH: `${site.env.PATH}:${site.home}/kit` } }), 'tool\n');
  assert.equal(await inNewRun(site, look), '');
  for (const [more, seen] of [[['~/notes'], 'notes\n'], [[], '']]) {
    await keepPlan(site, look);
    site.configure({ commands: { sandbox: { read: [site.folder('scripts'), ...more] } } });
    await site.ok(['reload']);
    assert.equal(await inNewRun(site, look), seen);
  }
});

inHome('a kept plan that is damaged is made again', async (site) => {
  site.write('.env', 'KEY=hunter2hunter2');
  const masked = execArguments(site, "test -f .env; no 'grep hunter2 .env'");
  const damages = [
    (text) => text.replaceAll('/app/.env', '/app/.vne'),
    (text) => text.slice(0, text.length / 2),
    () => '',
  ];
  for (const damage of damages) {
    await keepPlan(site, masked);
    const whole = fs.readFileSync(planFile(site), 'latin1');
    assert.notEqual(damage(whole), whole);
    fs.writeFileSync(planFile(site), damage(whole), 'latin1');
    await inNewRun(site, masked);
    assert.match(fs.readFileSync(planFile(site), 'latin1'), /\/app\/\.env\0/);
  }
});

inHome("no run can change the folder of git's programs that all share", async (site) => {
  outside(site, 'git init -q');
  const script = `cd $(git --exec-path); test -f git-sh-setup; no 'touch new'; no 'rm git-add'; no 'chmod 777 .'`;
  await inNewRun(site, execArguments(site, script));
});
