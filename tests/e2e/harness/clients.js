// The official SDK clients. They are slow to load, so only a test that uses one pays for it.
import { MODERN } from './agent.js';

const ONE = [
  '@modelcontextprotocol/sdk/client/index.js',
  '@modelcontextprotocol/sdk/client/stdio.js',
];
const TWO = ['@modelcontextprotocol/client', '@modelcontextprotocol/client/stdio'];

const KINDS = {
  '1.x': { modules: ONE, options: {} },
  '2.x, older era': { modules: TWO, options: {} },
  '2.x, newer era': { modules: TWO, options: { versionNegotiation: { mode: { pin: MODERN } } } },
};

export const SDK_CLIENTS = Object.keys(KINDS);

// 1.x names a request by its schema.
async function elicitation(modules) {
  if (modules === TWO) return 'elicitation/create';
  return (await import('@modelcontextprotocol/sdk/types.js')).ElicitRequestSchema;
}

// A connected client of the program that `launch` describes: {command, args, env, cwd}.
export async function connectSdk(kind, launch, onStderr, elicit) {
  const { modules, options } = KINDS[kind];
  const [{ Client }, { StdioClientTransport }] = await Promise.all(modules.map((m) => import(m)));
  const transport = new StdioClientTransport({ ...launch, stderr: 'pipe' });
  transport.stderr.on('data', onStderr);
  const capabilities = elicit ? { elicitation: { form: {} } } : {};
  const client = new Client({ name: 'sdk-client', version: '1.0.0' }, { ...options, capabilities });
  if (elicit) client.setRequestHandler(await elicitation(modules), ({ params }) => elicit(params));
  await client.connect(transport);
  return client;
}
