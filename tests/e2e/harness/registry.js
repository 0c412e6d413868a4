// An npm registry on loopback that holds one package.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import path from 'node:path';

// The package's program, also called `name`, is `script`. Gives {url, downloads}.
export async function registry(site, context, name, script) {
  const manifest = { name, version: '1.0.0', bin: { [name]: 'cli.js' } };
  const folder = site.folder('registry');
  site.write(path.join(folder, 'package/package.json'), JSON.stringify(manifest));
  site.write(path.join(folder, 'package/cli.js'), `#!/usr/bin/env node\n${script}\n`, 0o755);
  const tarball = execFileSync('tar', ['-cz', '-C', folder, 'package']);
  const integrity = `sha512-${createHash('sha512').update(tarball).digest('base64')}`;

  const state = { downloads: 0 };
  const server = http.createServer((request, response) => {
    if (request.url === `/${name}`) {
      const dist = { tarball: `${state.url}${name}.tgz`, integrity };
      const versions = { '1.0.0': { ...manifest, dist } };
      response.setHeader('content-type', 'application/json');
      response.end(JSON.stringify({ name, 'dist-tags': { latest: '1.0.0' }, versions }));
    } else if (request.url === `/${name}.tgz`) {
      state.downloads++;
      response.end(tarball);
    } else {
      response.writeHead(404).end('{}');
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.after(() => server.close().closeAllConnections());
  state.url = `http://127.0.0.1:${server.address().port}/`;
  return state;
}
