// The dialog that shows an undo's plan, and has exactly that plan carried out.
import { ask } from './api.js';
import { button, code, complainIn, fill, h, icon, openDialog } from './dom.js';
import { count, plural } from './format.js';
import { octal, pathCode } from './paths.js';
import { address } from './route.js';

/** @import { Child } from './dom.js' */
/** @import { Scope } from './paths.js' */
/** @typedef {{action: keyof ACTIONS, path: string, folder?: boolean, to?: string, mode?: number, conflict?: string}} Step */
/** @typedef {{digest: string, acts: boolean, steps: Step[], bulk: {path: string, count: number}[]}} Plan */

const PAGE = 200;
const SETTLE_MS = 700;
const ACTIONS = {
  restore: ['Restore', 'good'],
  remove: ['Remove', 'bad'],
  move: ['Move', 'cool'],
  mode: ['Permissions', 'cool'],
  keep: ['Keep', ''],
  skip: ['Skip', ''],
};

/** @param {Step} step */
function stepRow({ action, path, folder, to, mode, conflict }) {
  const [word, tone] = ACTIONS[action];
  return h(
    'li',
    '',
    h('span', `badge ${tone}`, word),
    h(
      'span',
      '',
      pathCode(path, folder),
      to !== undefined && [' back to ', pathCode(to, folder)],
      mode !== undefined && ` back to ${octal(mode)}`,
      action === 'keep' && ', which holds other files',
      conflict && h('small', '', `It ${conflict}.`),
    ),
  );
}

/** @param {string} title @param {Step[]} steps @param {Element[]} summed */
function stepList(title, steps, summed = []) {
  const [list, foot] = [h('ul', 'plan', summed), h('div')];
  let shown = 0;
  const more = () => {
    for (const step of steps.slice(shown, (shown += PAGE))) list.insertBefore(stepRow(step), summed[0] ?? null);
    const onward = () => (more(), foot.querySelector('button')?.focus({ preventScroll: true }));
    fill(foot, steps.length > shown && button(`${count(steps.length - shown)} more`, onward, 'quiet'));
  };
  more();
  return list.childElementCount > 0 && h('section', { 'aria-label': title }, h('h3', '', title), list, foot);
}

/** @param {Scope} scope @param {Child} what such as "this run" */
export function openUndo(scope, what) {
  const body = h('div', { class: 'undo', tabindex: -1, 'aria-live': 'polite' }, h('p', 'muted', 'Making the plan…'));
  const dialog = openDialog('modal wide', 'Undo', body);
  const leave = (/** @type {string} */ label) => button(label, () => dialog.close());
  const show = (/** @type {Child[]} */ ...children) => fill(body, ...children).focus();

  /** @param {string} id */
  function showDone(id) {
    const href = address('changes', { run: id, user: String(scope.user ?? ''), workspace: String(scope.workspace) });
    show(
      h('p', 'notice good', icon('check'), 'Undone. The log has it under your name.'),
      h('p', 'muted', 'An undo can be undone too, from its own changes or with ', code(`postern undo ${id}`), '.'),
      h('footer', '', h('a', { class: 'button', href, onclick: () => dialog.close() }, 'See what it changed'), leave('Done')),
    );
  }

  /** @param {Plan} plan @param {boolean} force */
  function carryOut({ digest }, force) {
    show(h('p', 'muted', 'Undoing… It will finish even if you close this.'));
    // If the files are no longer as the plan found them, the answer is a new plan.
    ask('undo', { ...scope, digest, force: force ? 1 : undefined }).then(
      (answer) => (answer.undo_id ? showDone(answer.undo_id) : showPlan(answer, true)),
      complainIn(body),
    );
  }

  /** @param {Plan} plan */
  function showPlan(plan, renewed = false) {
    const conflicts = plan.steps.filter((step) => step.conflict);
    const summed = plan.bulk.map(({ path, count: steps }) =>
      h('li', '', h('span', 'badge', 'Within'), h('span', '', pathCode(path, true), `: ${plural(steps, 'step')}`)),
    );
    const forced = conflicts.length > 0;
    const agree = button(forced ? 'Undo despite the conflicts' : 'Undo these changes', () => carryOut(plan, forced), forced ? 'danger' : 'primary');
    // A second click that was meant for the old plan must not reach this one.
    agree.disabled = renewed;
    setTimeout(() => (agree.disabled = false), SETTLE_MS);
    show(
      renewed && h('p', 'notice warn', icon('alert'), 'Files changed after the plan was shown, so nothing was undone. This is the new plan.'),
      h('p', '', plan.acts || forced ? ['To take back ', what, ', Postern would do this. Nothing has been touched yet.'].flat() : 'There is nothing to undo: the files are already as they were.'),
      forced && h('div', 'conflicts bad', stepList(plural(conflicts.length, 'conflict'), conflicts),
        plan.acts && h('p', 'muted', 'If you go ahead, what is overwritten is saved, so this undo can be undone. To leave these alone, undo other files or folders by themselves.')),
      stepList(forced ? 'Without a conflict' : 'Steps', plan.steps.filter((step) => !step.conflict), summed),
      h(
        'footer',
        '',
        leave(plan.acts ? 'Cancel' : 'Done'),
        plan.acts && agree,
      ),
    );
  }

  ask('undo-plan', scope).then(showPlan, complainIn(body));
}
