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

// A client that is not connected yet, and the module that it came from.
export async function sdkParts(kind, elicit) {
  const { modules, options } = KINDS[kind];
  const module = await import(modules[0]);
  const capabilities = elicit ? { elicitation: { form: {} } } : {};
  const about = { name: 'sdk-client', version: '1.0.0' };
  const client = new module.Client(about, { ...options, capabilities });
  if (elicit) client.setRequestHandler(await elicitation(modules), ({ params }) => elicit(params));
  return { client, module };
}

// A connected client of the program that `launch` describes: {command, args, env, cwd}.
export async function connectSdk(kind, launch, onStderr, elicit) {
  const { client } = await sdkParts(kind, elicit);
  const { StdioClientTransport } = await import(KINDS[kind].modules[1]);
  const transport = new StdioClientTransport({ ...launch, stderr: 'pipe' });
  transport.stderr.on('data', onStderr);
  await client.connect(transport);
  return client;
}
