// The bytes that reach a model for one question about 1,000 rows, with and without code mode.
import path from 'node:path';
import { Site, assert, assertOk, officialServer, text } from '../e2e/harness/index.js';

const REGIONS = ['north', 'south', 'east', 'west'];
const ROWS = Array.from({ length: 1000 }, (_, i) => ({
  id: i + 1,
  customer: `Customer ${(i * 37) % 250}`,
  region: REGIONS[(i * 7) % 4],
  status: i % 9 ? 'paid' : 'overdue',
  cents: 500 + ((i * 7919) % 90_000),
}));

const overdue = (rows) => {
  const totals = {};
  for (const { status, region, cents } of rows)
    if (status === 'overdue') totals[region] = (totals[region] ?? 0) + cents;
  return totals;
};
const bytes = (value) => Buffer.byteLength(typeof value === 'string' ? value : JSON.stringify(value));

const site = new Site();
try {
  site.write('orders.json', JSON.stringify(ROWS));
  site.configure({ mcpServers: { files: officialServer('filesystem', site.workspace) } });
  const agent = await site.agent();
  const args = { path: path.join(site.workspace, 'orders.json') };
  const command = `postern call files__read_text_file '${JSON.stringify(args)}' | python3 -c '
import collections, json, sys
totals = collections.Counter()
for row in json.load(sys.stdin):
    if row["status"] == "overdue": totals[row["region"]] += row["cents"]
print(json.dumps(totals))'`;

  const direct = assertOk(await agent.call('files__read_text_file', args));
  assert.deepEqual(JSON.parse(text(direct)), ROWS);
  const scripted = assertOk(await agent.command(command, { tools: true }));
  assert.deepEqual(JSON.parse(scripted.structuredContent.stdout), overdue(ROWS));

  console.log('| Way | The model writes | The text that it reads | The whole result |\n|---|---|---|---|');
  for (const [way, written, result] of [
    ['Calling the tool', args, direct],
    ['Code mode', { command, tools: true }, scripted],
  ])
    console.log(`| ${way} | ${bytes(written)} | ${bytes(text(result))} | ${bytes(result)} |`);
} finally {
  await site.close();
}
