// A verifier of audit bundles that follows docs/reference/audit-proof.md, and shares no code with Postern's.
import assert from 'node:assert/strict';
import crypto from 'node:crypto';

const sha256 = (...parts) =>
  parts.reduce((hash, part) => hash.update(part), crypto.createHash('sha256')).digest();

export const leafHash = (line) => sha256(Buffer.of(0), line);
export const markOf = (line) => leafHash(line).toString('hex', 0, 8);

function base64(text) {
  const bytes = Buffer.from(text, 'base64');
  assert.equal(bytes.toString('base64'), text, 'base64 has one spelling');
  return bytes;
}

function readKey(text) {
  const [, id, encoded] = text.match(/^postern\+([0-9a-f]{8})\+(.{44})$/);
  const typed = base64(encoded);
  assert.equal(typed[0], 1);
  assert.equal(sha256('postern\n', typed).toString('hex', 0, 4), id);
  const jwk = { kty: 'OKP', crv: 'Ed25519', x: typed.toString('base64url', 1) };
  return { id, key: crypto.createPublicKey({ key: jwk, format: 'jwk' }) };
}

function openNote(note, { id, key }) {
  const [, body, origin, size, root, encoded] = note.match(
    /^((.+)\n(\d+)\n(.+)\n)\n— postern (.+)\n$/,
  );
  const signature = base64(encoded);
  assert.equal(signature.toString('hex', 0, 4), id);
  assert.ok(crypto.verify(null, Buffer.from(body), key, signature.subarray(4)), 'a bad signature');
  return { origin, size: Number(size), root: base64(root) };
}

// RFC 6962's recursive definition. `known` has the hashes of some ranges of leaves.
export class Ranges {
  known = new Map();

  // The ranges that the edge of a tree of this size covers.
  static edge(size) {
    const ranges = [];
    for (let from = 0; from < size; from = ranges.at(-1)[1])
      ranges.push([from, from + 2 ** ((size - from).toString(2).length - 1)]);
    return ranges;
  }

  set(from, to, hash) {
    this.known.set(`${from}-${to}`, hash);
    return hash;
  }

  hash(from, to) {
    if (to === 0) return sha256();
    if (this.known.has(`${from}-${to}`)) return this.known.get(`${from}-${to}`);
    assert.ok(to - from > 1, `leaf ${from} is missing`);
    const split = from + 2 ** ((to - from - 1).toString(2).length - 1);
    return this.set(from, to, sha256(Buffer.of(1), this.hash(from, split), this.hash(split, to)));
  }
}

function readHeader(line) {
  const { key, pruned, edge, checkpoints, latest } = JSON.parse(line);
  const header = { proof: 'postern-bundle', version: 1, key, pruned, edge, checkpoints, latest };
  assert.equal(JSON.stringify(header), line);
  const tree = new Ranges();
  const hashes = base64(edge);
  assert.equal(hashes.length, 32 * Ranges.edge(pruned).length);
  Ranges.edge(pruned).forEach(([from, to], i) =>
    tree.set(from, to, hashes.subarray(32 * i, 32 * i + 32)),
  );
  return { ...header, tree };
}

// Throws unless the bundle is whole. Returns {pruned, size, records, tree}.
export function verifyBundle(text, trusted = {}) {
  const [first, ...lines] = text.replace(/\n$/, '').split('\n');
  const { tree, pruned, ...header } = readHeader(first);
  if (trusted.key) assert.equal(header.key, trusted.key.trim());
  const key = readKey(header.key);
  const latest = openNote(header.latest, key);
  assert.equal(lines.at(-1), JSON.stringify({ proof: 'checkpoint', note: header.latest }));

  const records = [];
  const signedSizes = [];
  let marks = '';
  for (const line of lines) {
    const size = pruned + records.length;
    if (!line.startsWith('{"proof":')) {
      assert.ok(line.startsWith(`{"seq":${size + 1},`), `record ${size + 1} is due`);
      tree.set(size, size + 1, leafHash(line));
      marks += markOf(line);
      records.push(line);
    } else if (marks) {
      assert.equal(line, JSON.stringify({ proof: 'marks', marks }));
      marks = '';
    } else {
      const { note } = JSON.parse(line);
      assert.equal(line, JSON.stringify({ proof: 'checkpoint', note }));
      assert.deepEqual(openNote(note, key), { ...latest, size, root: tree.hash(0, size) });
      assert.notEqual(signedSizes.at(-1), size);
      signedSizes.push(size);
    }
  }
  assert.equal(signedSizes.length, header.checkpoints);

  const cuts = records
    .map((line) => JSON.parse(line))
    .filter(({ event, action }) => event === 'retention' && action === 'prune');
  assert.equal(cuts.at(-1)?.last ?? 0, pruned, 'the cut is not the recorded one');
  if (trusted.checkpoint) {
    const kept = openNote(trusted.checkpoint, key);
    assert.equal(kept.origin, latest.origin);
    assert.ok(kept.size <= latest.size, 'a rollback');
    if (kept.size >= pruned) assert.deepEqual(kept.root, tree.hash(0, kept.size));
  }
  return { pruned, size: latest.size, records, tree };
}
