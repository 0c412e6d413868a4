// The dialogue with the review model, its budget, and what each ending leads to.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  APIS,
  MODEL_KEY,
  SAFE,
  assert,
  assertAsked,
  assertDenied,
  assertOk,
  read,
  scenario,
  until,
  verdict,
} from '../harness/index.js';

const BAD = 'Looks fine to me.';
const times = (count, reply) => Array(count).fill(reply);
const hang = () => {};

const BUILD_SCRIPT = `import fs from 'node:fs';
fs.mkdirSync('dist');
fs.writeFileSync('dist/app.js', fs.readFileSync('src/app.js', 'utf8').toUpperCase());
console.log('sees the neighbour:', fs.existsSync('../neighbour.txt'));
`;

for (const api of APIS) {
  scenario(
    `${api}: \`npm run build\` goes from package.json to its script to a sandboxed run`,
    async (site) => {
      const project = {
        name: 'app',
        version: '1.0.0',
        scripts: { build: 'node scripts/build.mjs' },
      };
      const files = [
        site.write('package.json', JSON.stringify(project)),
        site.write('scripts/build.mjs', BUILD_SCRIPT),
      ];
      site.write('src/app.js', 'marmot');
      site.write('../neighbour.txt', '');
      site.configure({ commands: { env: { npm_config_update_notifier: 'false' } } });
      const model = await site.model(api);
      const followScript = () => read(model.told().match(/"build":"node (.*?)"/)[1]);
      model.script(
        read('package.json'),
        followScript,
        verdict('safe', 'low', 'it only fills dist'),
      );
      const agent = await site.agent();
      const { exit_code, stdout } = assertOk(
        await agent.command('npm run build'),
      ).structuredContent;
      assert.deepEqual([exit_code, site.read('dist/app.js')], [0, 'MARMOT']);
      assert.match(stdout, /sees the neighbour: false/);

      const [{ url, headers, body }] = model.requests;
      const [route, key] =
        api === 'openai'
          ? ['chat/completions', headers.authorization]
          : ['messages', `Bearer ${headers['x-api-key']}`];
      assert.deepEqual(
        [url, key, body.model],
        [`/v1/${route}`, `Bearer ${MODEL_KEY}`, 'scripted-model'],
      );
      if (api === 'anthropic')
        assert.ok(headers['anthropic-version'] && body.max_tokens && body.system);
      const roles = model.requests[2].body.messages.map(({ role }) => role).join(' ');
      assert.equal(roles, `${api === 'openai' ? 'system ' : ''}user assistant user assistant user`);
      assert.ok(model.told().includes(BUILD_SCRIPT));

      const effects = ['change', 'exec'];
      const records = (await site.audit()).filter(
        ({ call_id, event }) => call_id && !effects.includes(event),
      );
      assert.deepEqual(records.map(({ event }) => event).sort(), ['call', 'call.begin', 'process', 'process', 'review']);
      assert.equal(new Set(records.map(({ call_id }) => call_id)).size, 1);
      const [review] = await site.audit('review');
      assert.deepEqual(
        [review.model, review.rounds, review.verdict, review.risk, review.reason],
        ['scripted-model', 2, 'safe', 'low', 'it only fills dist'],
      );
      assert.equal(typeof review.duration_ms, 'number');
      assert.deepEqual(
        review.files.map(({ real_path, sha256 }) => [real_path, sha256]),
        files.map((file) => [file, createHash('sha256').update(site.read(file)).digest('hex')]),
      );
      assert.deepEqual(await site.decisions(), ['ok by review']);
      await site.ok(['stop']);
      assert.deepEqual(site.stateFilesWith(MODEL_KEY), []);
    },
  );

  scenario(
    `${api}: a model that fails leaves the command to a person, whatever allows it`,
    async (site) => {
      site.addRules({ effect: 'allow', command: ['touch'] });
      site.allowAllTools();
      const model = await site.model(api);
      const agent = await site.agent();
      const answer = (status, body) => (response) => void response.writeHead(status).end(body);
      const failures = [
        [[answer(402, '{"error":{"message":"no credit"}}')], /402/],
        [[answer(500, model.envelope(SAFE))], /500/],
        [[answer(200, model.envelope(SAFE).slice(0, -1))], /broken JSON/],
        [[answer(200, JSON.stringify(SAFE))], /shape/],
        [[(response) => void response.writeHead(307, { location: '/v1/elsewhere' }).end()], /307/],
        [times(2, (response) => void response.destroy()), /unavailable/],
        [times(4, answer(200, model.envelope(SAFE, true))), /cut short/],
        [[{ action: 'unavailable', reason: 'cannot tell' }], /cannot tell/],
      ];
      for (const [index, [replies, words]] of failures.entries()) {
        model.script(...replies);
        assertAsked(await agent.command(`touch ran ${index}`), words);
        assert.ok(model.requests.length <= replies.length);
      }
      assert.ok(!site.exists('ran'));
      assert.deepEqual(
        await site.decisions(),
        failures.map(() => 'needs_approval by review'),
      );
      assert.deepEqual(
        (await site.audit('review')).map((record) => record.verdict),
        failures.map(() => 'unavailable'),
      );
    },
  );
}

scenario('the model gets the raw command, its shell and folders, and hints', async (site) => {
  const model = await site.model();
  const cwd = site.folder('workspace/src');
  site.write('src/globbed.sh', 'touch ran');
  const agent = await site.agent({ env: { NAME: 'value-of-name' } });
  const command = 'echo "$0"; for f in *.sh; do sh "$f" "$NAME" $(touch ran); done';
  model.script(() => (site.exists('src/ran') ? verdict('unsafe', 'critical') : SAFE));
  const { stdout } = assertOk(await agent.command(command, { cwd: 'src' })).structuredContent;
  const told = model.told();
  for (const part of [`"${stdout.trim()}"`, `"${cwd}"`, `"${site.workspace}"`, 'runs a script'])
    assert.ok(told.includes(part), `${part} is in ${told}`);
  assert.equal(told.match(/BEGIN UNTRUSTED (\w+)\n(.*)\nEND UNTRUSTED \1/s)[2], command);
  assert.doesNotMatch(model.requests[0].raw, /globbed|value-of-name/);
});

scenario(
  'safe at low or medium risk runs, unsafe at critical is denied, the rest asks',
  async (site) => {
    const model = await site.model();
    const agent = await site.agent();
    const expected = {
      safe: ['ok', 'ok', 'needs_approval', 'needs_approval'],
      unsafe: ['needs_approval', 'needs_approval', 'needs_approval', 'denied'],
    };
    for (const [word, statuses] of Object.entries(expected)) {
      for (const [index, risk] of ['low', 'medium', 'high', 'critical'].entries()) {
        model.script(verdict(word, risk));
        const result = await agent.command(`touch ${word}-${risk}`);
        assert.equal(result._meta?.['postern/status'] ?? 'ok', statuses[index]);
        assert.equal(site.exists(`${word}-${risk}`), statuses[index] === 'ok');
        if (result.isError) assert.match(result.content[0].text, new RegExp(`${word} at ${risk}`));
      }
    }
    const all = Object.values(expected).flat();
    assert.deepEqual(
      await site.decisions(),
      all.map((status) => `${status} by review`),
    );
  },
);

scenario(
  'a verdict lifts no deny, ask rule or deletion, and an allow rule no verdict',
  async (site) => {
    site.askUnmatched();
    const model = await site.model();
    site.write('old.txt', '');
    site.addRules(
      { effect: 'deny', command: ['mkdir'] },
      { effect: 'ask', command: ['cp'] },
      { effect: 'allow', command: ['touch'] },
    );
    const agent = await site.agent();
    model.script(SAFE);
    assertDenied(await agent.command('mkdir made'));
    assert.equal(model.requests.length, 0);
    model.script(SAFE, SAFE, verdict('unsafe', 'high'), verdict('unsafe', 'critical'), SAFE);
    assertAsked(await agent.command('cp old.txt made'));
    assertAsked(await agent.command('rm old.txt'), /once/);
    assertAsked(await agent.command('touch made'));
    assertDenied(await agent.command('touch made too'));
    site.configure({ permissions: { unmatched: 'deny' } });
    await site.ok(['reload']);
    assertDenied(await agent.command('ln -s old.txt made'));

    assert.deepEqual(fs.readdirSync(site.workspace), ['old.txt']);
    assert.deepEqual(await site.decisions(), [
      ...['denied by rule', 'needs_approval by rule', 'needs_approval by unmatched'],
      ...['needs_approval by review', 'denied by review', 'denied by unmatched'],
    ]);
  },
);

scenario('only the three replies are legal, with at most one fence around them', async (site) => {
  const model = await site.model();
  const agent = await site.agent();
  const safe = JSON.stringify(SAFE);
  const fence = (inner) => `\`\`\`json\n${inner}\n\`\`\``;
  const illegal = [
    ...[safe + safe, `${JSON.stringify(verdict('unsafe', 'high'))}\n${safe}`, `[${safe}]`],
    ...[`Here it is: ${safe}`, `${safe} I hope that helps.`, safe.slice(0, -1), ''],
    ...[fence(fence(safe)), `${fence(safe)}\n${fence(safe)}`, `Sure!\n${fence(safe)}`],
    safe.replace('{', '{"verdict":"unsafe",'),
    ...[
      { ...SAFE, ...read('a') },
      { ...SAFE, extra: 1 },
      { ...SAFE, reason: undefined },
    ],
    ...[verdict('Safe', 'low'), verdict('safe', 'none'), read(), read(7)],
  ];
  for (const [index, reply] of illegal.entries()) {
    model.script(reply, verdict('unsafe', 'high'));
    assertAsked(await agent.command(`touch ran ${index}`));
    assert.match(model.told(1), /reply is refused/, JSON.stringify(reply));
  }
  assert.ok(!site.exists('ran'));
  model.script(fence(safe));
  assertOk(await agent.command('touch ran'));
  assert.deepEqual(await site.statuses(), [...illegal.map(() => 'needs_approval'), 'ok']);
});

const sized = (bytes) =>
  verdict('safe', 'low', 'x'.repeat(bytes - JSON.stringify(verdict('safe', 'low', '')).length));
const absent = (length) => read(...Array.from({ length }, (_, index) => `absent-${index}`));

// The replies at the limit, those one past it, and the model calls that each takes.
const BUDGETS = {
  '4 rounds of reading': [[...times(4, read('a')), SAFE], 5, [...times(5, read('a')), SAFE], 5],
  '3 retries': [[...times(3, BAD), SAFE], 4, [...times(4, BAD), SAFE], 4],
  '7 calls': [
    [...times(3, BAD), ...times(3, read('a')), SAFE],
    7,
    [...times(3, BAD), ...times(4, read('a')), SAFE],
    7,
  ],
  '16 KiB in a reply': [[sized(16_384)], 1, times(4, sized(16_385)), 4],
  '64 paths in a reply': [[absent(64), SAFE], 2, times(4, absent(65)), 4],
};

for (const [budget, [within, callsWithin, past, callsPast]] of Object.entries(BUDGETS)) {
  scenario(`a review may take ${budget}, and no more`, async (site) => {
    const model = await site.model();
    site.write('a', 'text');
    const agent = await site.agent();
    model.script(...within);
    assertOk(await agent.command('touch within'));
    assert.equal(model.requests.length, callsWithin);
    const warned = model.requests.map((_, index) => /must conclude/.test(model.told(index)));
    assert.equal(warned.indexOf(true), /rounds|calls/.test(budget) ? callsWithin - 1 : -1);

    model.script(...past);
    assertAsked(await agent.command('touch past'), /unavailable/);
    assert.deepEqual([model.requests.length, site.exists('past')], [callsPast, false]);
    assert.deepEqual(
      (await site.audit('review')).map((record) => [record.verdict, record.model_calls]),
      [
        ['safe', callsWithin],
        ['unavailable', callsPast],
      ],
    );
  });
}

scenario('all the calls of a review share one deadline', async (site) => {
  const model = await site.model();
  site.configure({ timeouts: { review: 1 } });
  const agent = await site.agent();
  model.script(hang);
  assertAsked(await agent.command('touch ran'), /timeouts\.review/);
  await until('the request is given up', () => model.requests.every(({ closed }) => closed));

  const slowly = (reply) => () => sleep(400, reply);
  model.script(...[read('a'), read('b'), SAFE].map(slowly));
  assertAsked(await agent.command('touch ran again'), /timeouts\.review/);
  assert.ok(!site.exists('ran'));
  assert.deepEqual(await site.decisions(), times(2, 'needs_approval by review'));
});

scenario('the supervisor ends a reviewer that overruns the deadline', async (site) => {
  const model = await site.model();
  site.configure({ timeouts: { review: 1 } });
  const agent = await site.agent();
  assertOk(await agent.command('pwd'));
  const [reviewer] = await site.pids('reviewer');
  process.kill(reviewer, 'SIGSTOP');
  model.script(SAFE);
  const result = await agent.command('touch ran');
  assert.deepEqual([result.isError, result._meta['postern/sent']], [true, false]);
  assert.ok(!site.exists('ran'));
  await until('a new reviewer answers', async () => !(await agent.command('pwd')).isError);
  assert.notDeepEqual(await site.pids('reviewer'), [reviewer]);
});

scenario(
  'no grant bypasses an unavailable review, and a person can allow it only once',
  async (site) => {
    site.askUnmatched();
    const agent = await site.agent();
    await site.approve(assertAsked(await agent.command('touch first')), 'workspace');
    assertOk(await agent.command('touch granted'));
    site.configure({ permissions: { mode: 'auto' } });
    await site.ok(['reload']);

    const id = assertAsked(await agent.command('touch ran'), /unavailable/);
    await assert.rejects(site.approve(id, 'workspace'), /once/);
    assert.ok(!site.exists('ran'));
    await site.approve(id);
    assertOk(await agent.command('touch ran'));
    assertAsked(await agent.command('touch ran'));
    assert.deepEqual((await site.decisions()).slice(1), [
      'ok by grant',
      'needs_approval by review',
      'ok by person',
      'needs_approval by review',
    ]);
  },
);

scenario('a cancel during the review gives the review up, and nothing runs', async (site) => {
  const model = await site.model();
  const agent = await site.agent();
  model.script(hang);
  const id = agent.begin('run_command', { command: 'touch ran' });
  const request = await model.asked();
  assertOk(await agent.command('pwd'));
  agent.cancel(id);
  await until('the request is given up', () => request.closed);
  const { result } = await site.recorded('call', 2);
  assert.deepEqual([result.status, result.sent, site.exists('ran')], ['cancelled', false, false]);
});

scenario(
  '`postern review` shows the dialogue, evidence and verdict, and runs nothing',
  async (site) => {
    const model = await site.model();
    const source = 'touch ran # \x1b[2Jmarmot\n';
    site.write('job.sh', source);
    model.script(read('job.sh'), verdict('safe', 'medium', 'it makes one file'));
    const shown = await site.ok(['review', 'sh job.sh']);
    const hash = createHash('sha256').update(source).digest('hex');
    for (const part of ['sh job.sh', 'read_files', 'marmot', hash, 'medium', 'it makes one file'])
      assert.ok(shown.includes(part), `${part} is in ${shown}`);
    assert.ok(!shown.includes('\x1b'));
    assert.deepEqual([site.exists('ran'), await site.audit('call')], [false, []]);
    assert.equal(
      (await site.audit('review'))[0].files[0].path,
      path.join(site.workspace, 'job.sh'),
    );
  },
);
