// `./dev monitoring`: the metrics and alert rules under Prometheus's own programs, and OTLP under
// OpenTelemetry's own definitions.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { REPOSITORY, assert, scenario, until } from '../e2e/harness/index.js';
import { listenForScrapes, samples, traceCollector } from '../e2e/harness/metrics.js';

const RULES = `${REPOSITORY}/supervisor/dist/monitoring/alerts.yml`;
const run = (command, args, input) => execFileSync(command, args, { input, encoding: 'utf8', stdio: 'pipe' });

// For each alert, a series with values a minute apart: some that raise it, and some that must not.
const ALERTS = [
  ['PosternDown', 'postern_problems{kind="down"}', '1x20', '0x19 1'],
  ['PosternNotScraped', 'up{job="postern"}', '0x20', '1x18 0 0'],
  ['PosternNotRecording', 'postern_log_recording', '0x20', '1x20'],
  ['PosternLogUnwell', 'postern_log_state{state="damaged"}', '1x20', '0x20'],
  ['PosternLogGap', 'postern_log_gaps_total', '0x15 1x5', '1x15 0x5'],
  ['PosternForwardingBehind', 'postern_forward_lag_seconds{collector="a"}', '0+60x20', '10x20'],
  ['PosternForwardingLoss', 'postern_forward_pruned_total{collector="a"}', '0x10 9x10', '9x20'],
  ['PosternForwardingLoss', 'postern_forward_rejected_total{collector="a"}', '0x10 1x10', '0x20'],
  ['PosternApprovalWaiting', 'postern_pending_approval_age_seconds', '0+60x20', '0+10x20'],
  ['PosternNeedsPerson', 'postern_problems{kind="pin"}', '1x20', '0x10 1x10'],
  ['PosternManyRefusals', 'postern_calls_total{status="denied"}', '0+10x20', '900+1x14 0+1x5'],
  ['PosternCallsFailing', 'postern_calls_total{status="timeout"}', '0+10x20', '0+1x20'],
];

scenario('each alert fires when it should, and not otherwise', async (site) => {
  const named = fs.readFileSync(RULES, 'utf8').match(/(?<=alert: )\w+/g);
  assert.deepEqual(named, [...new Set(ALERTS.map(([name]) => name))]);
  const healthy = { series: 'postern_calls_total{status="ok"}', values: '0+10x20' };
  const tests = ALERTS.flatMap(([name, series, bad, good]) =>
    [bad, good].map((values) => ({
      interval: '1m',
      input_series: [{ series, values }, healthy],
      promql_expr_test: [
        {
          expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
          eval_time: '20m',
          exp_samples: values === bad ? [{ labels: `{alertname="${name}"}`, value: 1 }] : [],
        },
      ],
    })),
  );
  run('promtool', ['check', 'rules', RULES]);
  run('promtool', ['test', 'rules', site.write('tests.json', JSON.stringify({ rule_files: [RULES], tests }))]);
});

scenario('promtool finds no fault in the metrics, and Prometheus scrapes them', async (site, context) => {
  run('promtool', ['check', 'metrics'], await site.ok(['metrics']));
  site.fixture('fx');
  await traceCollector(site, context);
  await site.serve();
  await site.ok(['call', 'fx__read']);
  await site.run(['call', 'nothing']);
  await site.ok(['audit', 'tail']);
  const text = await site.ok(['metrics']);
  run('promtool', ['check', 'metrics'], text);
  const series = Object.keys(samples(text));
  for (const name of fs.readFileSync(RULES, 'utf8').match(/(?<=postern_)\w+/g))
    assert.ok(series.some((each) => each.split('{')[0] === name), `the rules use ${name}`);

  const token = site.write('token', '0123456789abcdef0123\n');
  const { child, url } = await listenForScrapes(site, context, '--token-file', token);
  const job = { job_name: 'postern', authorization: { credentials_file: token }, static_configs: [{ targets: [new URL(url).host] }] };
  const config = { global: { scrape_interval: '1s', evaluation_interval: '1s' }, rule_files: [RULES], scrape_configs: [job] };
  const free = net.createServer().listen(0, '127.0.0.1');
  await once(free, 'listening');
  const address = `127.0.0.1:${free.address().port}`;
  await once(free.close(), 'close');
  const flags = [
    `--config.file=${site.write('prometheus.json', JSON.stringify(config))}`,
    `--storage.tsdb.path=${site.folder('data')}`,
    `--web.listen-address=${address}`,
  ];
  const prometheus = spawn('prometheus', flags, { stdio: 'ignore' });
  const gives = (query, value) =>
    until(`${query} is ${value}`, async () => {
      const answer = await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)
        .then((response) => response.json())
        .catch(() => null);
      return answer?.data?.result[0]?.value[1] === value;
    });
  try {
    await gives('postern_server_calls_total{server="fx",status="ok"}', '1');
    await gives('histogram_quantile(0.9, postern_call_duration_seconds_bucket) > bool 0', '1');
    await site.ok(['stop']);
    await gives('postern_up', '0');
    await gives('resets(postern_calls_total{status="ok"}[5m])', '1');
    child.kill();
    await gives('ALERTS{alertname="PosternNotScraped"}', '1');
  } finally {
    child.kill();
    if (prometheus.kill('SIGKILL')) await once(prometheus, 'exit');
  }
});

scenario("logs and spans are valid by OpenTelemetry's protobuf definitions", async (site, context) => {
  site.fixture('fx');
  const collector = await traceCollector(site, context, { messageBytes: 4096 });
  const [trace, parent] = ['4bf92f3577b34da6a3ce929d0e0e4736', '00f067aa0ba902b7'];
  const agent = await site.agent({ env: { TRACEPARENT: `00-${trace}-${parent}-01` } });
  await agent.call('fx__read', { long: 'é"\n'.repeat(3000) });
  await agent.call('no "such" é');
  await until('both have a span', () => collector.spans.length === 2);
  await site.ok(['stop']);
  const check = (bodies) => JSON.parse(run('python3', [`${REPOSITORY}/tests/monitoring/otlp.py`], JSON.stringify(bodies)));
  assert.deepEqual(check(collector.bodies), {
    logs: collector.logs.length,
    spans: [
      ['tools/call read', trace, parent, 0],
      ['tools/call no "such" é', trace, parent, 2],
    ],
  });
  collector.spans[0].unheardOf = 1;
  assert.throws(() => check(collector.bodies), /unheardOf/);
});
