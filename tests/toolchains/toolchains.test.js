// The user and an agent take turns in one project. `./dev toolchains` runs this.
import { execFile } from 'node:child_process';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { assert, scenario } from '../e2e/harness/index.js';
import { projects } from './projects.js';

const NETWORK = /proxy|registry|index_url|_cert|ca_?(bundle|certs|info)/i;
const network = Object.fromEntries(Object.entries(process.env).filter(([name]) => NETWORK.test(name)));

async function outside(site, script) {
  const env = { ...network, ...site.env, HOME: site.home };
  const run = promisify(execFile)('bash', ['-ec', script], { cwd: site.workspace, env });
  return (await run.catch((error) => assert.fail(error.message + error.stdout))).stdout;
}

// Each name with its size and time.
const listing = (site, folder) => outside(site, `cd ~/${folder}; find . -printf '%p %s %T@\\n' | sort`);

for (const [name, project] of Object.entries(projects))
  scenario(
    name,
    async (site) => {
      site.workspace = site.folder('home/app');
      site.env.PATH = process.env.PATH;
      site.env.RUSTUP_HOME = process.env.RUSTUP_HOME ?? path.join(os.homedir(), '.rustup');
      site.env.RUSTUP_AUTO_INSTALL = '0';
      site.fullMode();
      site.configure({ timeouts: { call: 600 } });
      for (const [file, text] of Object.entries(project.files)) site.write(file, text);
      site.write('inside.sh', `${project.inside}\n! grep -rs PLANTED ~/.npmrc ~/.cargo ~/.m2/*.xml\n`);
      try {
        await outside(site, project.install);
        const before = project.cache && (await listing(site, project.cache));
        const child = site.spawn(['exec', '--', 'bash -e inside.sh 2>&1']);
        const closed = new Promise((resolve) => child.on('close', resolve));
        const output = (await child.stdout.setEncoding('utf8').toArray()).join('');
        assert.equal(await closed, 0, output);
        assert.match(output, project.says);
        assert.doesNotMatch(output, /PLANTED/);
        if (project.cache) assert.equal(await listing(site, project.cache), before);
        assert.match(await outside(site, project.after), project.says);
      } finally {
        await outside(site, 'chmod -R u+w ~'); // Go's cache is read-only
      }
    },
    { timeout: 900_000 },
  );
