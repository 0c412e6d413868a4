// Reading tool results.
import assert from 'node:assert/strict';

export const names = (tools) => tools.map((tool) => tool.name);

export function text(result) {
  return result.content.flatMap((item) => (item.type === 'text' ? [item.text] : [])).join('\n');
}

const brief = (result) => JSON.stringify(result).slice(0, 1000);

export function assertOk(result) {
  if (result.isError) assert.fail(`expected success, got ${brief(result)}`);
  return result;
}

// For a result that Postern made in place of a server's. Each of `words` must match its text.
export function assertStatus(result, status, sent, ...words) {
  const meta = result._meta ?? {};
  const got = [result.isError, meta['postern/status'], meta['postern/sent']];
  assert.deepEqual(got, [true, status, sent], `expected ${status}, sent ${sent}: ${brief(result)}`);
  for (const word of words) assert.match(text(result), word);
  return result;
}

// For a call that was left for a person. Returns the id of its request.
export function assertAsked(result, ...words) {
  const id = assertStatus(result, 'needs_approval', false, ...words)._meta['postern/approval'];
  assert.ok(id, `no request is pending: ${brief(result)}`);
  return id;
}

export const assertDenied = (result, ...words) => assertStatus(result, 'denied', false, ...words);
