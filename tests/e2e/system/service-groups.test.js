// A connection to the service has its own groups, whatever the user's other connections have.
import { assert, assertOk, scenario } from '../harness/index.js';
import { NEEDS_USERS, Service } from '../harness/service.js';

scenario(
  'a user who has left a group loses its role and its files, in an open workspace too',
  async (site) => {
    const service = new Service(site);
    const staff = service.group('staff');
    const ada = service.user('ada', 'staff');
    service.fixture('fx');
    site.fullMode();
    site.configure({
      permissions: { roles: { staff: { groups: ['staff'], servers: ['*'] }, all: { users: ['ada'], servers: ['postern'] } } },
    });
    service.folder('ada/work/shared', 0, staff, 0o750);
    site.write(`${ada.workspace}/shared/plan`, 'for staff');
    await service.start();
    const member = await ada.agent();
    assertOk(await member.call('fx__read'));
    assert.match((await ada.run(['exec', '--', 'cat shared/plan'])).output, /for staff/);

    const left = { through: ada.through.with(-1, `--groups=${ada.uid}`) };
    assert.notEqual((await ada.run(['call', 'fx__read'], left)).code, 0);
    assert.match((await ada.run(['exec', '--', 'cat shared/plan'], left)).output, /Permission denied/);
    assertOk(await member.call('fx__read'));
  },
  NEEDS_USERS,
);
