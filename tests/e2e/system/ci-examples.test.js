// The examples in docs/guides/ci.md pass the linters of their formats. Each linter also refuses a typo.
import { spawnSync } from 'node:child_process';
import path from 'node:path';
import actions from '@action-validator/core';
import { validate } from 'dockerfile-utils';
import { assert, REPOSITORY, scenario } from '../harness/index.js';
import { examples } from '../harness/manual.js';

const NODE_22 = path.join(REPOSITORY, `node_modules/node-linux-${process.arch}/bin/node`);
const example = (heading) => examples('guides/ci.md', `## ${heading}`)[0];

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
