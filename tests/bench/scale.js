// Whether a call costs the same with more workspaces, tools and rules, and memory with more calls.
import { benchSite, inTurns, postern, printTable } from './contenders.js';

const SMALLEST = { workspaces: 1, tools: 10, rules: 10 };
const LARGEST = { workspaces: 16, tools: 10_000, rules: 1000 };
const STEP = 200_000;

// The calls go to the last workspace, while every other has a session open.
async function start({ workspaces, ...sizes }, closables) {
  const site = benchSite(sizes);
  closables.push(site);
  for (let i = 0; i < workspaces; i++)
    closables.push(await postern(site, 'stdio', { cwd: site.folder(`workspace-${i}`) }));
  return closables.at(-1);
}

const closables = [];
try {
  const loads = { '1 workspace, 10 tools, 10 rules': await start(SMALLEST, closables) };
  for (const [what, count] of Object.entries(LARGEST))
    loads[`${count.toLocaleString('en')} ${what}`] = await start({ ...SMALLEST, [what]: count }, closables);
  const measure = (tool, count) => {
    const way = (load) => async () => (await load.order(tool, count)).medianUs;
    return inTurns(15, Object.fromEntries(Object.entries(loads).map(([name, load]) => [name, way(load)])));
  };
  const [reads, writes] = [await measure('echo', 2000), await measure('write', 200)];
  const beside = (times, name) => [times[name].toFixed(1), (times[name] / Object.values(times)[0]).toFixed(2)];
  printTable([
    ['With', 'Read-only call, µs', 'Ratio', 'Call that may write, µs', 'Ratio'],
    ...Object.keys(loads).map((name) => [name, ...beside(reads, name), ...beside(writes, name)]),
  ]);
  for (const each of closables.splice(0).reverse()) await each.close();

  const load = await start(SMALLEST, closables);
  const rows = [['Calls, one in 100 a write', 'Memory (PSS), MiB']];
  for (let calls = STEP; calls <= 1_000_000; calls += STEP) {
    await load.order('echo', STEP * 0.99, 32);
    await load.order('write', STEP * 0.01, 32);
    rows.push([calls.toLocaleString('en'), (await load.memoryMiB()).toFixed(1)]);
  }
  printTable(rows);
} finally {
  for (const each of closables.reverse()) await each.close();
}
