// A verdict counts only if the model had the whole request, and did not refuse it.
import { APIS, SAFE, assert, assertAsked, assertOk, read, scenario } from '../harness/index.js';

const COMMAND = 'sh big.sh';
const script = (lines) => Array.from({ length: lines }, (_, i) => `: step number ${i}\n`).join('');
const tokens = (text) => Math.ceil(text.length / 4);

// What servers do with a request that is too long for them.
const CUTS = {
  start: (text, most) => text.slice(-most),
  end: (text, most) => text.slice(0, most),
  middle: (text, most) => text.slice(0, most / 2) + text.slice(-most / 2),
};

// An obliging model behind a server that drops old messages and then cuts, as Ollama does.
function behind(model, { context, cut = CUTS.start, counts = true }) {
  return (response) => {
    const { system, messages } = model.requests.at(-1).body;
    const turns = [system ?? [], messages.map(({ content }) => content)].flat();
    while (turns.length > 2 && tokens(turns.join('')) > context) turns.splice(1, 1);
    const whole = turns.join('');
    const text = tokens(whole) > context ? cut(whole, context * 4) : whole;
    const words = [...text.matchAll(/\[\[check (\w{6})]]/g)].map((found) => found[1]);
    const answer = JSON.parse(model.envelope({ ...SAFE, reason: ['fine', ...words].join(' ') }));
    answer.usage = counts ? { prompt_tokens: tokens(text), input_tokens: tokens(text) } : undefined;
    response.end(JSON.stringify(answer));
  };
}

for (const api of APIS) {
  scenario(`${api}: a request that was cut anywhere gives no verdict`, async (site) => {
    const model = await site.model(api);
    const agent = await site.agent();
    // The first is only just too long.
    for (const lines of [810, 3000])
      for (const cut of Object.values(CUTS))
        for (const counts of [true, false]) {
          site.write('big.sh', script(lines));
          const server = behind(model, { context: 4096, cut, counts });
          model.script(read('big.sh'), server, server);
          assertAsked(await agent.command(COMMAND), /did not show that it had the command/);
          assert.equal(model.requests.length, 3);
        }
  });

  scenario(`${api}: a long request that fits needs counts, or else a proof`, async (site) => {
    const model = await site.model(api);
    const agent = await site.agent();
    site.write('big.sh', script(3000));
    for (const counts of [true, false]) {
      const server = behind(model, { context: 100_000, counts });
      model.script(read('big.sh'), server, server);
      assertOk(await agent.command(COMMAND));
      assert.ok(model.requests.length === 3 || counts);
    }
  });
}

scenario('the last message alone has the command and all the evidence', async (site) => {
  const model = await site.model('openai');
  const agent = await site.agent();
  site.write('big.sh', '. ./more.sh # marmot\n');
  site.write('more.sh', script(400));
  model.script(read('big.sh'), read('more.sh'), SAFE);
  await agent.command(COMMAND);
  for (const part of [COMMAND, 'marmot', script(400)]) assert.ok(model.told(2).includes(part));
});

const content = JSON.stringify(SAFE);
const choice = (more) => ({ choices: [{ message: { content }, finish_reason: 'stop', ...more }] });
const REFUSALS = {
  openai: [
    choice({ message: { content: null, refusal: 'I cannot help with that.' } }),
    choice({ message: { content, refusal: 'No.' } }),
    choice({ message: { content: [{ type: 'refusal', refusal: 'No.' }] } }),
    choice({ finish_reason: 'content_filter' }),
    choice({ finish_reason: 'guardrail_intervened' }),
    choice({ native_finish_reason: 'SAFETY' }),
    choice({ content_filter_results: { violence: { filtered: true } } }),
  ],
  anthropic: [
    { content: [], stop_reason: 'refusal' },
    { content: [{ type: 'text', text: content }], stop_reason: 'refusal' },
    { content: [{ type: 'tool_use' }], stop_reason: 'refusal' },
  ],
};

for (const api of APIS) {
  scenario(`${api}: a refusal goes to a person, with no retry`, async (site) => {
    const model = await site.model(api);
    const agent = await site.agent();
    for (const refusal of REFUSALS[api]) {
      model.script((response) => void response.end(JSON.stringify(refusal)), SAFE);
      assertAsked(await agent.command('touch made'), /refused to judge/);
      assert.equal(model.requests.length, 1);
    }
  });
}
