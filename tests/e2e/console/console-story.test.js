// A run's page, and what the console says of a call, in Chromium.
import os from 'node:os';
import { pageScenario, withPage } from '../harness/browser.js';
import { web } from '../harness/egress.js';
import { Caller, serveHttp } from '../harness/endpoint.js';
import { HookCaller } from '../harness/hook.js';
import { assert, assertAsked, assertOk, verdict } from '../harness/index.js';
import { PROMPT, agentMissing, realAgent } from '../harness/real-agent.js';

const USER = os.userInfo().username;
const fetchFrom = (server) => `curl -s --noproxy '' ${server.origin}`;

async function openRun({ go, page, sees }, text) {
  await go('runs');
  await page.locator('a.row.run', { hasText: text }).click();
  await sees('.topics', 'Refused');
}

pageScenario('a run’s page tells its story, and each line leads to its steps', async (site, context) => {
  const [listed, unlisted] = [await web(context, 'x'.repeat(5000)), await web(context, 'no')];
  site.configure({ commands: { sandbox: { network: [`127.0.0.1:${listed.port}`] } } });
  site.fullMode();
  site.addRules({ effect: 'deny', command: ['mkfifo'] });
  const asked = ['Fix <b>the</b> sum\nand tidy up', 'Now build it'];
  asked.forEach((prompt, turn) =>
    site.write(`turn${turn}`, JSON.stringify({ session_id: 's', hook_event_name: 'UserPromptSubmit', prompt })),
  );
  for (const name of ['sum.js', 'old.txt']) site.write(name, 'text');
  site.write('fix.sh', `echo more >> sum.js; rm old.txt; mkfifo pipe; ${fetchFrom(listed)} > /dev/null
    ${fetchFrom(unlisted)}; ${fetchFrom(unlisted)}; true`);
  site.write('build.sh', 'mkdir out; for n in $(seq 120); do touch out/$n; done; : > gone; sleep 0.4; rm gone');
  await site.ok(['run', '--run', 'story', '--', 'sh', '-c',
    `postern hook claude < turn0; postern exec -- sh fix.sh; postern exec -- mkfifo again
     postern hook claude < turn1; postern exec -- sh build.sh`]);

  await withPage(site, [], async (tab) => {
    const { page, sees, textOf } = tab;
    const follow = (topic, text) => page.locator(`.topic.of-${topic} li a`, { hasText: text }).click();
    const shows = async (expected) => {
      await sees('.timeline', expected);
      return textOf('.timeline .row .deed');
    };
    await openRun(tab, /Fix <b>the<\/b> sum.*3 calls.*1 connection.*4 refused/s);
    await page.locator('.counting').waitFor({ state: 'detached' });
    assert.deepEqual(await textOf('.topic.of-prompts q'), asked);
    await sees('.topic.of-prompts li', `${USER},`);
    assert.deepEqual(await textOf('.topic.of-files li'), ['old.txtdeleted', 'sum.jsmodified', 'out/121 paths']);
    await sees('.topic.of-hosts li', new RegExp(`^127.0.0.1:${listed.port}1 connection, \\d+ bytes sent, 5.\\d+ kB received$`));
    await sees('.topic.of-programs li', /^touch.*bin120 times$/);
    await sees('.topic.of-refusals', new RegExp(`Refused4.*not allowed to start .*mkfifo.*not allowed to connect to 127.0.0.1:${unlisted.port}2 times.*Tried to run mkfifo again`));
    await shows(new RegExp(`${USER} asked: Fix.*Ran sh fix.sh.*Now build it.*Ran sh build.sh`, 's'));
    assert.doesNotMatch((await textOf('main'))[0], /stated aim|no words|undefined|NaN/);
    await tab.fitsPhone();
    await tab.screenshot('run');

    // By keyboard alone, from the top of the page.
    await page.locator('main').focus();
    const focused = () => textOf('a:focus').then(String);
    for (let tabs = 0; tabs < 40 && !(await focused()).includes('allowed to connect'); tabs++) await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await sees('.run-steps > header', `:${unlisted.port}`);
    assert.equal((await shows('not allowed to connect')).length, 2);
    await follow('hosts', '127');
    assert.equal((await shows('came back')).length, 2);
    await follow('files', 'old.txt');
    assert.deepEqual(await shows('deleted'), ['A command deleted old.txt']);
    await page.getByRole('link', { name: 'Show the diff' }).click();
    await sees('.differences', /old.txt.*text/s);
    await page.goBack();
    await follow('prompts', asked[1]);
    assert.doesNotMatch((await shows('build.sh')).join(), /fix\.sh/);
    await follow('programs', 'touch');
    assert.equal((await shows('touch out/100')).length, 100);
    await tab.press('Show later steps');
    assert.equal((await shows('touch out/120')).length, 120);

    // The call's end comes after more steps than its panel lists.
    await page.locator('.timeline a.row').last().click();
    await sees('.outcome', 'It ended with status 0');
    await sees('.decision', `${USER} askedNow build it`);
    await page.getByRole('link', { name: 'All of its steps' }).click();
    await sees('.rows', 'Ran sh build.sh');

    await site.ok(['undo', 'story', '--yes']);
    await openRun(tab, 'story');
    await page.getByRole('link', { name: 'undid changes of this run' }).click();
    await sees('dialog', /began an undo of story.*The undo was completed/);
  });
});

pageScenario('a server’s connections are its run’s, and a run needs no call to be listed', async (site, context) => {
  const host = await web(context, 'hello');
  const network = [`127.0.0.1:${host.port}`];
  const server = `require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
    const { id, method, params } = JSON.parse(line);
    if (method === 'tools/call') require('child_process').execSync(${JSON.stringify(fetchFrom(host))});
    const result = {
      initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } },
      'tools/list': { tools: [{ name: 'get', inputSchema: { type: 'object' } }] },
      'tools/call': { content: [] },
    }[method];
    const answer = result ? { result } : { error: { code: -32601, message: 'no' } };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
  });`;
  const entry = { command: process.execPath, args: [site.write('server.cjs', server)], sandbox: { network } };
  site.configure({ mcpServers: { web: entry }, commands: { sandbox: { network } }, agents: { sh: { sandbox: { network } } } });
  const url = await serveHttp(site, { auth: 'token' });
  const agent = await site.agent({ run: 'served' });
  await site.approve(assertAsked(await agent.call('web__get', {})));
  assertOk(await agent.call('web__get', {}));
  await site.ok(['run', '--run', 'quiet', '--', 'sh', '-c', fetchFrom(host)]);
  await site.recorded('egress.end', 2);
  site.allowAllTools();
  await site.ok(['reload']);
  const { token } = await site.json(['token', 'create', '--user', 'bo']);
  assertOk(await new Caller(url, { token }).call('web__get'));
  await site.recorded('egress.end', 3);

  await withPage(site, [], async (tab) => {
    await openRun(tab, /quiet.*0 calls.*1 connection/);
    await tab.sees('.topic.of-hosts li', /1 connection, \d+ bytes sent/);
    await openRun(tab, 'served');
    await tab.sees('.topic.of-hosts li', /1 connection, \d+ bytes sent/);
    await tab.sees('.timeline', `The server web connected to 127.0.0.1:${host.port}`);
    await tab.sees('.topic.of-approvals li', new RegExp(`get.*Approved by ${USER}`));
    await openRun(tab, /bo in workspace.*1 call.*1 connection/);
    await tab.sees('.topic.of-hosts li', /1 connection, \d+ bytes sent/);
    await tab.go('run', { run: 'never' });
    await tab.sees('.empty', 'The log has no such run');
  });
});

pageScenario('a call is said to have done only what its records prove', async (site) => {
  const model = await site.model();
  site.fixture('fx');
  site.allowAllTools();
  const hook = new HookCaller(site, 'claude');
  assert.equal((await hook.ask('Write', { file_path: `${site.workspace}/never.txt`, content: 'a' })).code, 0);
  const agent = await site.agent();
  assertOk(await agent.call('fx__write', { path: `${site.workspace}/claimed.txt` }));
  site.write('make.sh', 'exit 3');
  model.script(verdict('safe', 'low', 'It only <i>exits</i>.'), verdict('safe', 'low'));
  await agent.call('run_command', { command: 'sh make.sh' }, { 'postern/intent': 'Build it' });
  assertOk(await agent.call('run_command', { command: 'sh make.sh', background: true }));
  await site.recorded('call', 4);

  await withPage(site, [], async ({ page, sees, hasRows, textOf, screenshot }) => {
    await hasRows(4);
    assert.deepEqual(await textOf('a.row .deed .lines > span, a.row .badge'), [
      ...['Ran sh make.sh', 'Started', 'Ran sh make.sh', 'Error'],
      ...['Called write on claimed.txt', 'Done', 'Asked to change never.txt', 'Allowed'],
    ]);
    await page.locator('a.row', { hasText: 'never.txt' }).click();
    await sees('.outcome', 'does not show that it did');
    assert.doesNotMatch((await textOf('dialog'))[0], /Changed|succe/);
    await page.keyboard.press('Escape');

    await page.locator('a.row', { hasText: 'Error' }).click();
    await sees('.outcome', 'It ended with status 3');
    await sees('.decision', /Allowed: model review.*Model’s reasonIt only <i>exits<\/i>\.Agent’s stated aimBuild it/);
    await sees('.steps', 'The model scripted-model judged the command safe, at low risk');
    await screenshot('call');
  });
});

pageScenario(
  'a real agent’s run',
  async (site, context) => {
    const agent = await realAgent(site, context, 'claude');
    site.write('old.txt', 'text');
    const secret = site.write('.env', 'A=1');
    await agent.underRun(agent.write(`${site.workspace}/notes.md`, 'hello'), agent.shell('rm old.txt'), agent.read(secret));

    await withPage(site, [], async (tab) => {
      await openRun(tab, PROMPT);
      assert.deepEqual(await tab.textOf('.topic.of-prompts q'), [PROMPT]);
      assert.deepEqual(await tab.textOf('.topic.of-files li'), ['notes.mdcreated', 'old.txtdeleted']);
      await tab.sees('.topic.of-refusals', 'Tried to look at .env');
      await tab.sees('.topic.of-hosts', /bytes? sent|B sent/);
      await tab.sees('.timeline', /Asked to change notes.md.*Allowed.*The agent claude created notes.md/);
      await tab.screenshot('real-run');
      await tab.page.getByRole('link', { name: 'Every record' }).click();
      await tab.sees('.timeline', 'was offered');
      assert.doesNotMatch((await tab.textOf('main'))[0], /stated aim|no words|undefined|NaN/);
    });
  },
  { skip: agentMissing('claude') },
);
