// The requests that the console's page makes of `postern console`. Each gives {ok, problem, answer}.
import assert from 'node:assert/strict';

// As a client that has signed in. `query` may be a list of pairs.
export async function ask(web, request, query = {}) {
  const { status, body } = await web.send(`/api/ask?request=${request}&${new URLSearchParams(query)}`, 'POST');
  assert.equal(status, 200, body);
  const end = body.lastIndexOf('\n');
  return { ...JSON.parse(body.slice(end)), answer: body[0] === '{' ? JSON.parse(body.slice(0, end)) : undefined };
}

// From an open page, whatever its buttons offer.
export const askFrom = (page, ...request) =>
  page.evaluate(async ([module, ...args]) => (await import(module)).attempt(...args), ['/api.js', ...request]);
