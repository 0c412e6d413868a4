// Arguments and results against their schemas.
import { assert, assertOk, assertStatus, names, scenario, tool } from '../harness/index.js';

const taking = (name, schema) => tool(name, { inputSchema: { type: 'object', ...schema } });

scenario(
  'a failure says where, what is required and allowed, and that nothing was sent',
  async (site) => {
    const properties = {
      title: { type: 'string' },
      count: { type: 'integer', default: 5 },
      labels: { type: 'array', items: { type: 'string' } },
    };
    const server = site.fixture('fx', {
      tools: [taking('make', { properties, required: ['title'] })],
    });
    const agent = await site.agent();
    const refused = async (args, ...words) =>
      assertStatus(await agent.call('fx__make', args), 'invalid_arguments', false, ...words);

    const words = [
      /labels\W1/,
      /required/i,
      /title\W+string/,
      /count\W+integer/,
      /no call|not sent|nothing was/i,
    ];
    await refused({ title: 'a', labels: ['x', 7] }, ...words);
    await refused({}, /title/);
    await refused({ title: 'a', count: '3' }, /count/);
    assertOk(await agent.call('fx__make', { title: 'a', unlisted: null }));
    assert.deepEqual(
      server.calls().map(({ params }) => params.arguments),
      [{ title: 'a', unlisted: null }],
    );
    assert.deepEqual(await site.statuses(), [...Array(3).fill('invalid_arguments'), 'ok']);
  },
);

const withPattern = (pattern) => ({ properties: { v: { type: 'string', pattern } } });

// A tool's name, its schema, a value of `v` that passes, and one that fails.
const SCHEMAS = [
  ['colon', withPattern('^a\\:b$'), 'a:b', 'a-b'],
  ['digit', withPattern('^\\d+$'), '42', '٤٢'],
  ['letter', withPattern('^\\p{L}+$'), 'Ünï中', 'a1'],
  ['lookahead', withPattern('^(?=.*[A-Z])\\w+$'), 'aB', 'ab'],
  [
    'draft7',
    {
      $schema: 'http://json-schema.org/draft-07/schema#',
      properties: { v: { items: [{ $ref: '#/definitions/n' }], additionalItems: false } },
      definitions: { n: { type: 'number' } },
    },
    [1],
    [1, 2],
  ],
  [
    'draft2019',
    {
      $schema: 'https://json-schema.org/draft/2019-09/schema',
      $recursiveAnchor: true,
      properties: { v: { $recursiveRef: '#' } },
      unevaluatedProperties: false,
    },
    { v: {} },
    { w: {} },
  ],
  [
    'draft2020',
    {
      properties: { v: { prefixItems: [{ $dynamicRef: '#item' }], unevaluatedItems: false } },
      $defs: { item: { $dynamicAnchor: 'item', type: 'string' } },
    },
    ['a'],
    [1],
  ],
];

scenario('patterns and the three drafts pass what is valid, and only that', async (site) => {
  const server = site.fixture('fx', {
    tools: SCHEMAS.map(([name, schema]) => taking(name, schema)),
  });
  const agent = await site.agent();
  for (const [name, , good, bad] of SCHEMAS) {
    assertOk(await agent.call(`fx__${name}`, { v: good }));
    assertStatus(await agent.call(`fx__${name}`, { v: bad }), 'invalid_arguments', false);
  }
  assert.deepEqual(
    server.calls().map(({ params }) => params.arguments.v),
    SCHEMAS.map((row) => row[2]),
  );
  assert.deepEqual(
    await site.statuses(),
    SCHEMAS.flatMap(() => ['ok', 'invalid_arguments']),
  );
});

scenario(
  'a pattern that cannot compile, or a reference to fetch, is reported at load',
  async (site) => {
    const remote = { properties: { v: { $ref: 'https://example.test/schema.json' } } };
    site.fixture('fx', {
      tools: [tool('good'), taking('unclosed', withPattern('(a')), taking('remote', remote)],
    });
    const { output } = await site.run(['tools']);
    for (const word of [/unclosed.*pattern/, /remote.*example\.test/]) assert.match(output, word);
    assert.deepEqual(names((await site.agent()).listed).sort(), ['fx__good', 'manage_job', 'run_command']);
  },
);

scenario('a check that would take for ever is refused, and the run goes on', async (site) => {
  const $defs = { d40: { type: 'string' } };
  for (let i = 0; i < 40; i++)
    $defs[`d${i}`] = { anyOf: Array(2).fill({ $ref: `#/$defs/d${i + 1}` }) };
  const doubling = taking('doubling', { properties: { v: { $ref: '#/$defs/d0' } }, $defs });
  const server = site.fixture('fx', {
    tools: [tool('good'), doubling, taking('regex', withPattern('^(a+)+$'))],
  });
  const agent = await site.agent();
  assertStatus(await agent.call('fx__doubling', { v: 1 }), 'invalid_arguments', false);
  assertStatus(
    await agent.call('fx__regex', { v: `${'a'.repeat(60)}!` }),
    'invalid_arguments',
    false,
  );
  assertOk(await agent.call('fx__good'));
  assert.equal(server.calls().length, 1);
  assert.deepEqual(await site.statuses(), ['invalid_arguments', 'invalid_arguments', 'ok']);
});

scenario('structuredContent is checked against outputSchema', async (site) => {
  const outputSchema = {
    type: 'object',
    properties: { sum: { type: 'number' } },
    required: ['sum'],
  };
  site.fixture('fx', { tools: [tool('add', { outputSchema })] });
  const agent = await site.agent();
  const answer = (result) =>
    agent.call('fx__add', { do: 'result', result: { content: [], ...result } });
  assert.deepEqual((await answer({ structuredContent: { sum: 3 } })).structuredContent, { sum: 3 });
  // What the server said reaches the model, which must not take the call for one that failed.
  assertStatus(await answer({ structuredContent: { sum: 'three' } }), 'tool_error', true, /The call ran[^]*sum[^]*"three"/);
  const content = [{ type: 'text', text: 'Added up' }];
  for (const structuredContent of [{ sum: null }, undefined]) {
    const misfit = assertStatus(await answer({ content, structuredContent }), 'tool_error', true, /The call ran/);
    assert.deepEqual([misfit.content.slice(1), misfit.structuredContent], [content, undefined]);
  }
  assert.equal((await answer({ isError: true })).isError, true);
  assert.deepEqual(await site.statuses(), ['ok', ...Array(4).fill('tool_error')]);
});
