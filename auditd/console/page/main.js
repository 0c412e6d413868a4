// The frame around the views, and the keyboard.
import { listen, log, signIn } from './api.js';
import { hearApprovals } from './approvals.js';
import { button, facts, fill, h, icon, openDialog } from './dom.js';
import { hearExports } from './export.js';
import { hearNotices, noticeLost, notices } from './notices.js';
import { currentTab, main, show } from './screen.js';
import { proofState, verify } from './verdict.js';
import { VIEWS } from './views.js';
import { lookUp } from './words.js';

const RETRY_MS = 2000;

const tabs = Object.entries(VIEWS).flatMap(([view, { tab, badge }]) =>
  tab ? [h('a', { href: `#${view}` }, icon(tab[1]), h('span', '', tab[0]), badge)] : [],
);

function onAddress() {
  show();
  for (const tab of tabs) tab.ariaCurrent = tab.hash === `#${currentTab()}` ? 'page' : null;
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme
    ? root.dataset.theme === 'dark'
    : matchMedia('(prefers-color-scheme: dark)').matches;
  localStorage.setItem('theme', (root.dataset.theme = dark ? 'light' : 'dark'));
}

function showKeys() {
  const keys = (/** @type {string} */ names) => names.split(' ').map((name) => h('kbd', '', name));
  openDialog(
    'modal',
    'Keys',
    facts([
      ['Views', tabs.map((_, index) => h('kbd', '', String(index + 1)))],
      ['Search', keys('/')],
      ['Next, previous', keys('j k')],
      ['Open', keys('Enter')],
      ['Close', keys('Esc')],
      ['Read a chart', keys('← →')],
      ['Light or dark', keys('t')],
    ]),
    h('p', 'muted', 'Tab reaches everything. No single key approves a call.'),
  );
}

/** @param {number} step */
function moveFocus(step) {
  const rows = /** @type {HTMLElement[]} */ ([...main.querySelectorAll('a.row')]);
  rows[Math.max(rows.findIndex((row) => row === document.activeElement) + step, 0)]?.focus();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.key === 'Escape' && target.id === 'search') {
    event.preventDefault();
    main.focus({ preventScroll: true });
  }
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest('input, textarea, select, dialog'))
    return;
  const inList = target.matches('a.row');
  /** @type {Record<string, false | (() => void)>} */
  const actions = {
    '/': () => document.getElementById('search')?.focus(),
    '?': showKeys,
    t: switchTheme,
    j: () => moveFocus(1),
    k: () => moveFocus(-1),
    ArrowDown: inList && (() => moveFocus(1)),
    ArrowUp: inList && (() => moveFocus(-1)),
    ...Object.fromEntries(tabs.map((tab, index) => [index + 1, () => tab.click()])),
  };
  const action = lookUp(actions, event.key);
  if (!action) return;
  event.preventDefault();
  action();
}

async function stayConnected() {
  let problem = 'The console is not running.';
  await listen((notification) => {
    if (notification.kind === 'grown') log.dispatchEvent(new Event('grown'));
    else for (const hear of [hearNotices, hearExports, hearApprovals]) hear(notification);
  }).catch((error) => (problem = error.message));
  hearApprovals(/** @type {any} */ ({ kind: 'apart', text: problem }));
  noticeLost(problem);
  setTimeout(stayConnected, RETRY_MS);
}

signIn();
document.documentElement.dataset.theme = localStorage.getItem('theme') ?? '';
fill(
  document.body,
  h(
    'aside',
    '',
    h('div', 'brand', h('img', { src: 'icon.svg', alt: '' }), h('span', '', 'Postern')),
    h('nav', { 'aria-label': 'Views' }, tabs),
    proofState,
    h(
      'div',
      'tools',
      button([icon('theme'), 'Theme'], switchTheme, 'quiet'),
      button([icon('keys'), 'Keys'], showKeys, 'quiet'),
    ),
  ),
  h('div', 'content', notices, main),
);
addEventListener('hashchange', onAddress);
addEventListener('keydown', onKey);
history.scrollRestoration = 'manual';
onAddress();
stayConnected();
verify();
