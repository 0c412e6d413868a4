// A system service with users. Each command runs in a mount namespace of its own, where the accounts
// and /var/lib are the site's.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { FIXTURES, REPOSITORY } from './paths.js';

const asUser = (uid) => ['setpriv', `--reuid=${uid}`, `--regid=${uid}`];
const works = (command, ...args) => spawnSync(command, args, { cwd: '/' }).status === 0;

function whyNot() {
  if (process.getuid() !== 0) return 'it needs root, to be several users';
  if (!works('unshare', '-m', 'true')) return 'it needs a mount namespace';
  if (!works(...asUser(61001), '--clear-groups', process.execPath, '-e', ''))
    return `other users cannot run ${process.execPath}`;
}

export const NEEDS_USERS = { skip: whyNot() };

const MOUNTS = `for name in passwd group; do mount --bind "$0/$name" /etc/$name || exit; done
mount --bind "$0/lib" /var/lib && exec "$@"`;

export class Service {
  // Numbers of users and groups, by name. Those of the shipped sysusers file come first.
  ids = {};
  #accounts;

  constructor(site) {
    this.site = site;
    fs.chmodSync(site.root, 0o755);
    // The checkout may lie where other users cannot reach it.
    site.bin = this.#copy(site.bin, 'bin', (file) => /\/(bin|postern[-a-z]*)$/.test(file));
    this.fixtures = this.#copy(FIXTURES, 'fixtures');
    this.#accounts = site.folder('accounts');
    site.state = path.join(site.folder('accounts/lib'), 'postern');
    this.#append('passwd', 'root:x:0:0::/root:/bin/sh');
    this.#append('group', 'root:x:0:');
    const sysusers = fs.readFileSync(`${REPOSITORY}/supervisor/dist/postern.sysusers`, 'utf8');
    for (const [, kind, name] of sysusers.matchAll(/^([ug]) (\S+)/gm))
      if (kind === 'u') this.#addUser(name, '/');
      else this.group(name);
    this.through = ['unshare', '-m', 'sh', '-c', MOUNTS, this.#accounts];
  }

  #copy(from, name, filter) {
    fs.cpSync(from, this.site.folder(name), { recursive: true, filter });
    return this.site.folder(name);
  }

  #append(file, line) {
    fs.appendFileSync(path.join(this.#accounts, file), `${line}\n`);
  }

  #addUser(name, home) {
    const id = this.group(name);
    this.#append('passwd', `${name}:x:${id}:${id}::${home}:/bin/sh`);
    return id;
  }

  group(name) {
    this.ids[name] = 61001 + Object.keys(this.ids).length;
    this.#append('group', `${name}:x:${this.ids[name]}:`);
    return this.ids[name];
  }

  folder(name, uid, gid, mode) {
    const folder = this.site.folder(name);
    fs.chownSync(folder, uid, gid);
    fs.chmodSync(folder, mode);
    return folder;
  }

  // A fixture server that every user can run.
  fixture(name, script, settings) {
    const server = this.site.fixture(name, script, settings);
    for (const name of ['record.jsonl', 'acted']) fs.chmodSync(path.join(server.folder, name), 0o666);
    const args = [path.join(this.fixtures, 'server.js'), server.entry.args[1]];
    this.site.configure({ mcpServers: { [name]: { args, sandbox: { read: [this.fixtures] } } } });
    return server;
  }

  start(env = {}) {
    return this.site.serve({ through: this.through, env, args: ['--system'] });
  }

  // Has the site's ways to run `postern`, as this user, in their workspace, and with no setting.
  // Only their processes have `groups`: the account database lists none.
  user(name, ...groups) {
    const { site } = this;
    const uid = this.#addUser(name, path.join(site.root, name));
    const home = this.folder(name, uid, uid, 0o700);
    const workspace = this.folder(`${name}/work`, uid, uid, 0o755);
    const ids = [uid, ...groups.map((group) => this.ids[group])];
    const through = [...this.through, ...asUser(uid), `--groups=${ids}`];
    const env = { HOME: home, POSTERN_CONFIG: '', POSTERN_STATE_DIR: '' };
    const user = { uid, home, workspace, through };
    const as = (more) => ({ cwd: workspace, through, ...more, env: { ...env, ...more?.env } });
    for (const way of ['spawn', 'run', 'ok', 'json'])
      user[way] = (args, more) => site[way](args, as(more));
    user.agent = (more) => site.agent(as(more));
    user.sdkClient = (kind, elicit) => site.sdkClient(kind, elicit, as());
    user.log = () => site.log();
    user.can = (...command) => works(...through, ...command);
    return user;
  }
}
