// Generated catalogs whose tools are about the size of real ones.
import { tool } from './fixture.js';

const VERBS = 'get list search count export compare inspect summarize validate preview'.split(' ');
const NOUNS = `invoice customer order shipment ticket project branch deployment alert dashboard
  contact meeting document folder payment refund product warehouse employee campaign`.split(/\s+/);

function generated(index) {
  const verb = VERBS[index % VERBS.length];
  const noun = NOUNS[Math.floor(index / VERBS.length) % NOUNS.length];
  return tool(`${verb}_${noun}_${index}`, {
    description: `Use this to ${verb} ${noun} records in region ${index}. Results come newest first.`,
    inputSchema: {
      type: 'object',
      properties: {
        account: { type: 'string', description: `The account that owns the ${noun}` },
        since: { type: 'string', description: 'Leave out records older than this date' },
        state: { enum: ['open', 'closed', 'all'], description: 'Which records to include' },
        limit: { type: 'integer', minimum: 1, maximum: 100, description: 'The most to return' },
      },
    },
  });
}

export const catalog = (size) => Array.from({ length: size }, (_, index) => generated(index));
