// Usage: check.js BUILD [TABLE]
// Holds the product's objects, as BUILD/compile_commands.json lists them, against layers.txt in
// this folder. Run it from the top of the source tree. Prints each breach, and exits 1 on any.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

const within = (file, folder) => file === folder || file.startsWith(`${folder}/`);

function readTable(file) {
  const layerOf = new Map(); // folder → the name of its layer
  const uses = new Map(); // layer → the layers directly below it
  const bans = [];
  for (const line of fs.readFileSync(file, 'utf8').split('\n')) {
    const [first, second, ...rest] = line.trim().split(/\s+/);
    if (!first || first.startsWith('#')) continue;
    if (second === 'never') {
      bans.push({ folder: first, banned: rest });
      continue;
    }
    const full = (name) => (name.startsWith('/') ? name.slice(1) : path.join(first.slice(0, -1), name));
    let below = [];
    for (const step of [second, ...rest].filter((word) => word !== '<')) {
      const layers = step.split(',').map((peer) => {
        const folders = peer.split('+').map(full);
        const layer = layerOf.get(folders[0]) ?? folders.join('+');
        for (const folder of folders) layerOf.set(folder, layer);
        uses.set(layer, [...(uses.get(layer) ?? []), ...below]);
        return layer;
      });
      below = layers;
    }
  }
  return { layerOf, uses, bans };
}

// All that can be reached from `start` in one step or more, each with the node that led to it.
function reach(start, next) {
  const from = new Map(next(start).map((node) => [node, start]));
  for (const node of from.keys())
    for (const further of next(node)) if (!from.has(further)) from.set(further, node);
  return from;
}

// Each source file with the global symbols that its object defines and needs. Sources that the
// build generates hold only data, and are left out, as are tests.
function readObjects(build) {
  const sources = new Map();
  for (const entry of JSON.parse(fs.readFileSync(path.join(build, 'compile_commands.json'), 'utf8'))) {
    const file = path.relative('.', entry.file);
    if (within(entry.file, path.resolve(build)) || within(file, 'tests')) continue;
    const object = path.resolve(entry.directory, / -o (\S+)/.exec(entry.command)[1]);
    sources.set(object, { file, defines: [], needs: [] });
  }
  const listing = execFileSync('nm', ['-gAP', ...sources.keys()], { encoding: 'utf8', maxBuffer: 1 << 28 });
  for (const [, object, symbol, type] of listing.matchAll(/^(.*): (\S+) (\w)/gm))
    sources.get(object)[type === 'U' ? 'needs' : 'defines'].push(symbol);
  return [...sources.values()];
}

function* repeatedDefinitions(sources, homeOf) {
  for (const source of sources)
    for (const symbol of source.defines.filter((name) => name !== 'main')) {
      if (homeOf.has(symbol)) yield `${symbol} is defined in both ${homeOf.get(symbol).file} and ${source.file}`;
      else homeOf.set(symbol, source);
    }
}

// Every use between layers must lead down, and the table may have no loop. So no cycle of calls
// can cross a layer.
function* upwardUses(sources, homeOf, { layerOf, uses }) {
  const below = new Map([...uses.keys()].map((layer) => [layer, reach(layer, (each) => uses.get(each))]));
  for (const [layer, lower] of below) if (lower.has(layer)) yield `the table puts ${layer} below itself`;
  const layerFor = (file) => (file === '.' ? undefined : (layerOf.get(file) ?? layerFor(path.dirname(file))));
  const mayUse = (user, used) => layerFor(user) === layerFor(used) || below.get(layerFor(user))?.has(layerFor(used));

  const files = new Set(sources.map(({ file }) => file));
  for (const file of files) {
    if (!layerFor(file)) yield `${file} is in no folder that the table lists`;
    for (const [, header] of fs.readFileSync(file, 'utf8').matchAll(/^#include "(.*\/.*)"/gm)) {
      if (!mayUse(file, header)) yield `${file} includes ${header}, which is not in a layer below it`;
      files.add(header);
    }
  }
  for (const { file, needs } of sources)
    for (const symbol of needs) {
      const home = homeOf.get(symbol)?.file;
      if (home && !mayUse(file, home)) yield `${file} uses ${symbol} of ${home}, which is not in a layer below it`;
    }
}

// The linker takes whole objects, so this follows whole objects too.
function* bannedLinks(sources, homeOf, { bans }) {
  for (const { folder, banned } of bans) {
    const main = sources.find(({ file }) => file === `${folder}/main.c`);
    if (!main) {
      yield `the table names ${folder}, which has no main.c`;
      continue;
    }
    const linked = reach(main, ({ needs }) => needs.flatMap((symbol) => homeOf.get(symbol) ?? []));
    for (const source of [main, ...linked.keys()])
      for (const ban of banned) {
        const symbol = ban.endsWith('*') && source.needs.find((name) => name.startsWith(ban.slice(0, -1)));
        if (symbol) yield `${folder} links ${symbol}, through ${source.file}`;
        if (within(source.file, ban)) yield `${folder} links ${source.file}, through ${linked.get(source).file}`;
      }
  }
}

const [build, tableFile = new URL('layers.txt', import.meta.url)] = process.argv.slice(2);
const table = readTable(tableFile);
const sources = readObjects(build);
const homeOf = new Map();
const breaches = [
  ...repeatedDefinitions(sources, homeOf),
  ...upwardUses(sources, homeOf, table),
  ...bannedLinks(sources, homeOf, table),
];
for (const breach of breaches) console.error(breach);
console.log(`${sources.length} objects, ${breaches.length} breaches`);
process.exitCode = breaches.length ? 1 : 0;
