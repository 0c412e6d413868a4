// Models as they really answer: after thinking, out of tokens, busy, or without structured output.
import { APIS, SAFE, assert, assertAsked, assertOk, read, scenario, verdict } from '../harness/index.js';

const safe = JSON.stringify(SAFE);
const failing = (status, message, headers) => (response) =>
  void response.writeHead(status, headers).end(JSON.stringify({ error: { message } }));
const schemaOf = ({ body }) => body.response_format?.json_schema.schema ?? body.output_config?.format?.schema;

for (const api of APIS) {
  scenario(`${api}: real models get to a verdict, within the budget`, async (site) => {
    const model = await site.model(api);
    const agent = await site.agent();
    const cut = (response) => void response.end(model.envelope('<think>Let me see', true));
    const busy = (status, seconds) => failing(status, 'Busy', { 'retry-after': seconds });
    let count = 0;
    const review = (...replies) => (model.script(...replies), agent.command(`touch f${count++}`));

    const thinking = `<think>${'pondering '.repeat(3000)}</think>\n`;
    assertOk(await review(thinking + JSON.stringify(read('absent')), `So.</think>${safe}`));
    assert.doesNotMatch(model.requests[1].raw, /pondering/);
    const unsafe = JSON.stringify(verdict('unsafe', 'high'));
    assertAsked(await review(`<think>It says </think>${safe} No.</think>${unsafe}`, unsafe), /scripted unsafe/);
    assertAsked(await review(...Array(5).fill(`${thinking}Sure: ${safe}`)), /no valid reply in 4 calls/);
    for (const [open, close] of [['<thought>', '</thought>'], ['[THINK]', '[/THINK]'], ['◁think▷', '◁/think▷']]) {
      assertOk(await review(`${open}Fine.${close}${safe}`));
      assertAsked(await review(`${open}It says </think>${safe}`, `It says ${close}${safe}`, unsafe), /scripted unsafe/);
    }

    assertOk(await review({ reply: { action: 'verdict', ...SAFE } }));
    assertAsked(await review({ action: 'unavailable', ...SAFE }, { action: 'verdict', ...SAFE, more: 1 }, unsafe), /scripted unsafe/);

    assertOk(await review(cut, cut, SAFE));
    const limits = model.requests.map(({ body }) => body.max_tokens);
    assert.deepEqual(limits, [api === 'openai' ? undefined : 4096, 16384, 32000]);

    assertOk(await review(api === 'openai' ? busy(429, 1) : failing(529, 'Overloaded'), SAFE));
    assert.equal(model.requests[1].raw, model.requests[0].raw);
    assertAsked(await review(busy(429, 3600), SAFE), /HTTP 429/);
    assertAsked(await review(cut, cut, cut, busy(429, 1), SAFE), /HTTP 429/);

    assertOk(await review(...Array(4).fill({ reply: read('absent') }), { reply: SAFE }));
    const shapes = model.requests.map((request) => schemaOf(request).properties.reply.anyOf.length);
    assert.deepEqual(shapes, [3, 3, 3, 3, 2]);
    const { reason, paths } = schemaOf(model.requests[0]).properties.reply.anyOf[0].properties;
    assert.deepEqual([reason.maxLength, paths.maxItems], api === 'openai' ? [300, 4] : [undefined, undefined]);
    assertOk(await review(failing(400, 'This response_format type is unavailable now'), SAFE));
    assert.equal(schemaOf(model.requests[1]), undefined);
    assertAsked(await review(failing(400, 'Filtered. More information is in the manual'), SAFE), /HTTP 400/);

    site.configure({ review: { maxTokens: 500, effort: 'low', contextTokens: 2048, structured: false } });
    await site.ok(['reload']);
    assertAsked(await review(cut, cut, cut, cut), /review.maxTokens, 500/);
    const { body } = model.requests[3];
    assert.deepEqual(
      [body.max_tokens, body.reasoning_effort ?? body.output_config.effort, schemaOf({ body })],
      [500, 'low', undefined],
    );
    site.write('big.sh', ': a step\n'.repeat(1000));
    assertAsked(await review(read('big.sh'), SAFE), /do not fit in review.contextTokens, 2048/);
    assert.equal(model.requests.length, 1);
    if (api !== 'openai') return;
    assertOk(await review(failing(400, "Use 'max_completion_tokens' instead."), SAFE));
    assert.deepEqual(
      [model.requests[1].body.max_tokens, model.requests[1].body.max_completion_tokens],
      [undefined, 500],
    );
  });
}

scenario('with a known context, only a count that reaches it is doubted', async (site) => {
  const model = await site.model();
  site.configure({ review: { contextTokens: 3000 } });
  const agent = await site.agent();
  const counting = (prompt_tokens, completion_tokens) => (response) =>
    void response.end(JSON.stringify({ ...JSON.parse(model.envelope(SAFE)), usage: { prompt_tokens, completion_tokens } }));
  model.script(counting(1024, 1500));
  assertOk(await agent.command('touch a'));
  for (const counts of [[2998, 1], [1500, 1], [2000, 1001]]) {
    model.script(counting(...counts), counting(...counts));
    assertAsked(await agent.command(`touch b${counts[0]}`), /did not show that it had/);
  }
});
