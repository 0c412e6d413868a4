// Postern's metrics, and a collector of its spans.
import { once } from 'node:events';
import readline from 'node:readline';
import { text as readText } from 'node:stream/consumers';
import { json, serve } from './remote.js';

// From each series, without "postern_", to its value.
export function samples(text) {
  const lines = [...text.matchAll(/^postern_(.*) (\S+)$/gm)];
  return Object.fromEntries(lines.map(([, series, value]) => [series, Number(value)]));
}

// Starts `postern metrics --listen` on a free port: {child, url}.
export async function listenForScrapes(site, context, ...args) {
  const child = site.spawn(['metrics', '--listen', '127.0.0.1:0', ...args]);
  context.signal.addEventListener('abort', () => child.kill());
  const [url] = await once(readline.createInterface(child.stdout), 'line');
  return { child, url };
}

// Takes OTLP's logs and spans. `status` is its answer to spans.
export async function traceCollector(site, context, settings = {}) {
  const collector = { bodies: [], logs: [], spans: [], status: 200 };
  const { origin } = await serve(context, async (request, response) => {
    const text = await readText(request).catch(() => null);
    if (text === null) return;
    const body = JSON.parse(text);
    const isSpans = request.url === '/v1/traces';
    collector.bodies.push({ path: request.url, body });
    if (!isSpans) collector.logs.push(...body.resourceLogs[0].scopeLogs[0].logRecords);
    else if (collector.status === 200) collector.spans.push(...body.resourceSpans[0].scopeSpans[0].spans);
    json(response, {}, isSpans ? collector.status : 200);
  }).then((server) => server.unref());
  site.configure({ audit: { forward: { otel: { url: origin, traces: true, ...settings } } } });
  return collector;
}
