// A private package's name goes to its own registry alone.
import { networked, web } from '../harness/egress.js';
import { assert } from '../harness/index.js';

networked("a scope's registry outlasts a shell that drops its variable", async (site, context, run) => {
  const [main, own] = [await web(context, '{}'), await web(context, '{}')];
  site.write('../home/.npmrc', `registry=${main.origin}\n@corp:registry=${own.origin}\n`);
  site.configure({ commands: { sandbox: { network: ['@registries'] } } });
  const output = await run(`env -u npm_config_@corp:registry npm view @corp/tool`);
  const asked = ({ requests }) => requests.filter(({ url }) => url.includes('corp')).length;
  assert.deepEqual([asked(main), asked(own)], [0, 1], output);
});
