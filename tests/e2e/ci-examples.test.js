// The examples in docs/ci.md pass the linters of their formats. Each linter also refuses a typo.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import actions from '@action-validator/core';
import { validate } from 'dockerfile-utils';
import { assert, REPOSITORY, scenario } from './harness/index.js';

const NODE_22 = path.join(REPOSITORY, `node_modules/node-linux-${process.arch}/bin/node`);
const page = fs.readFileSync(path.join(REPOSITORY, 'docs/ci.md'), 'utf8');
const example = (heading) => page.split(`\n## ${heading}\n`)[1].match(/```\w+\n([^]*?)```/)[1];

scenario('the workflow passes action-validator', () => {
  const lint = (text) => actions.validateWorkflow(text).errors;
  assert.deepEqual(lint(example('GitHub Actions')), []);
  assert.notDeepEqual(lint(example('GitHub Actions').replace('runs-on', 'runs_on')), []);
});

scenario('the Dockerfile passes dockerfile-utils', () => {
  assert.deepEqual(validate(example('Docker')), []);
  assert.notDeepEqual(validate(example('Docker').replace('WORKDIR', 'WORKDIRS')), []);
});

scenario("the pipeline passes GitLab's schema", (site) => {
  const program = path.join(REPOSITORY, 'node_modules/gitlab-ci-local/dist/index.js');
  const lint = (text) => {
    site.write('.gitlab-ci.yml', text);
    const options = { cwd: site.workspace, env: { ...site.env, HOME: site.home }, encoding: 'utf8' };
    return spawnSync(NODE_22, [program, '--list'], options);
  };
  const { status, stderr } = lint(example('GitLab'));
  assert.equal(status, 0, stderr);
  assert.equal(lint(example('GitLab').replace('when:', 'wen:')).status, 1);
});

scenario('`postern run` takes the options of every example', async (site) => {
  const commands = [...page.replaceAll('\\\n', '').matchAll(/postern (run --ci .*?) -- /g)];
  assert.equal(commands.length, 4);
  for (const [, words] of commands)
    await site.ok([...words.match(/"[^"]*"|\S+/g), '--help']);
});
