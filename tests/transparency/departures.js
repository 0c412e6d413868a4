// How two conversations differ, and which differences the manual states.
import { isDeepStrictEqual } from 'node:util';

const OWN_TOOLS = ['run_command', 'manage_job'];
const NAMED = 'io.modelcontextprotocol/serverInfo';

function walk(at, direct, through) {
  if (isDeepStrictEqual(direct, through)) return [];
  if (!direct || !through || typeof direct !== 'object' || typeof through !== 'object') return [{ at, direct, through }];
  const keys = new Set([...Object.keys(direct), ...Object.keys(through)]);
  return [...keys].flatMap((key) => walk(`${at}.${key}`, direct[key], through[key]));
}

// Lists become maps by name, so that one entry missing is one difference.
function byName(reply, prefix, hidden = []) {
  const kind = ['tools', 'prompts'].find((each) => reply.result?.[each]);
  if (!kind) return reply;
  const listed = reply.result[kind].filter(({ name }) => !hidden.includes(name));
  const entries = listed.map(({ name, ...rest }) => [prefix + name, rest]);
  return { result: { ...reply.result, [kind]: Object.fromEntries(entries) } };
}

// Each is {at, direct, through}. A reply that is an error on one side only is one difference.
export function differences(direct, through, prefix) {
  return Object.keys(direct).flatMap((what) => {
    const [one, other] = [byName(direct[what], prefix), byName(through[what], '', OWN_TOOLS)];
    const refused = other.result?._meta?.['postern/status'] ?? other.error?.data?.['postern/status'];
    if (refused || !one.result !== !other.result) return [{ at: what, refused, direct: one, through: other }];
    return walk(what, one, other);
  });
}

const failed = (reply) => Boolean(reply.error ?? reply.result.isError);

// Those that any server may show. The names are the manual's.
const GENERAL = {
  Era: ({ at, direct }, translated) =>
    translated && direct === undefined && /\.result\.(resultType|ttlMs|cacheScope)$/.test(at),
  "Server's name": ({ at, direct, through }) =>
    !through && (at.endsWith(`._meta.${NAMED}`) || (at.endsWith('._meta') && Object.keys(direct).join() === NAMED)),
  Tasks: ({ at, direct, through }) => at.endsWith('.taskSupport') && direct === 'required' && through === 'optional',
  Lists: ({ at, direct, through }) =>
    at.endsWith('templates/list') && direct.error?.code === -32601 && through.result?.resourceTemplates.length === 0,
  Schema: ({ refused, direct }) => refused === 'invalid_arguments' && failed(direct),
};

// The name of the departure that explains a difference, if one does.
export function stated(difference, { translated, server }) {
  const own = Object.entries(server.departs ?? {}).find(([, where]) => where.test(difference.at));
  return own?.[0] ?? Object.keys(GENERAL).find((name) => GENERAL[name](difference, translated));
}
