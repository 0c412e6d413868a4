// The official SDK clients, through Postern, to the official servers.
import fs from 'node:fs';
import path from 'node:path';
import {
  FIXTURES,
  REPOSITORY,
  SDK_CLIENTS,
  assert,
  assertOk,
  assertStatus,
  names,
  officialServer,
  scenario,
  text,
} from '../harness/index.js';

for (const kind of SDK_CLIENTS) {
  scenario(`the SDK client ${kind} works with the official servers`, async (site) => {
    const sdk = {
      command: process.execPath,
      args: [path.join(FIXTURES, 'sdk-server.js')],
      sandbox: { read: [FIXTURES, path.join(REPOSITORY, 'node_modules')] },
    };
    const files = officialServer('filesystem', '${workspace}');
    site.configure({ mcpServers: { files, all: officialServer('everything'), sdk } });
    site.allowAllTools();
    const client = await site.sdkClient(kind);
    const call = (name, args = {}) => client.callTool({ name, arguments: args });

    const listed = names((await client.listTools()).tools);
    for (const name of ['files__write_file', 'all__echo', 'sdk__add', 'run_command'])
      assert.ok(listed.includes(name), `${name} is among ${listed}`);

    const file = path.join(site.workspace, 'a.txt');
    assertOk(await call('files__write_file', { path: file, content: 'héllo' }));
    assert.equal(fs.readFileSync(file, 'utf8'), 'héllo');
    assert.equal(text(await call('files__read_text_file', { path: file })), 'héllo');
    const outside = site.write('../outside.txt', 'private');
    assertStatus(await call('files__read_text_file', { path: outside }), 'denied', false);
    assert.ok((await call('files__read_text_file', { path: `${file}.absent` })).isError);

    assert.match(text(await call('all__echo', { message: 'marmot' })), /marmot/);
    assertStatus(await call('all__get-sum', { a: 'one', b: 2 }), 'invalid_arguments', false);
    const { content } = await call('all__get-tiny-image');
    assert.ok(content.some((item) => item.type === 'image' && item.data));
    const weather = await call('all__get-structured-content', { location: 'Chicago' });
    assert.equal(typeof weather.structuredContent.temperature, 'number');
    assert.deepEqual((await call('sdk__add', { a: 2, b: 3 })).structuredContent, { sum: 5 });

    const progress = [];
    const options = { onprogress: (step) => progress.push(step.progress) };
    const slow = {
      name: 'all__trigger-long-running-operation',
      arguments: { duration: 0.6, steps: 3 },
    };
    assertOk(await client.callTool(slow, ...(kind === '1.x' ? [undefined, options] : [options])));
    assert.ok(progress.length > 0);

    const expected = [
      'ok',
      'ok',
      'denied',
      'tool_error',
      'ok',
      'invalid_arguments',
      'ok',
      'ok',
      'ok',
      'ok',
    ];
    assert.deepEqual(await site.statuses(), expected);
    assert.equal((await site.audit('call'))[0].client_type, 'sdk-client');
  });
}
