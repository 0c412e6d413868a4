// The tree of changed files. Only what is unfolded becomes elements, so its size does not matter.
import { ask } from './api.js';
import { button, complainIn, fill, h, icon, keepFocus, svg } from './dom.js';
import { count, plural } from './format.js';
import { OPS, absolute, pathCode } from './paths.js';
import { addressWith } from './route.js';

/** @import { Op, Scope } from './paths.js' */
/**
 * @typedef {{workspace: string, journaled: boolean, read_only: boolean, turns: number,
 *   changes: [Op, string, boolean?][], bulk: {path: string, counts: Record<Op, number>}[]}} Listing
 */
/**
 * `size` counts the changes at and below it. A `bulk` folder's are fetched when it is unfolded.
 * @typedef {{path: string, parent?: Branch, children?: Branch[], op?: Op, folder?: boolean,
 *   size: number, open?: boolean, most?: number, sorted?: boolean, bulk?: boolean}} Branch
 */

const PAGE = 200;
const UNFOLDED_UP_TO = 60;
const OUTSIDE = '/';

/** @param {string} path */
const parentOf = (path) =>
  path === OUTSIDE ? '' : path.slice(0, Math.max(path.lastIndexOf('/'), 0)) || (path[0] === '/' ? OUTSIDE : '');

/** @param {Branch} branch */
const rankOf = ({ path, bulk }) => (path === OUTSIDE ? 2 : bulk ? 1 : 0);

/** @param {Record<string, number>} counts */
export const total = (counts) => Object.values(counts).reduce((sum, each) => sum + each, 0);

export class ChangeTree {
  element = h('nav', { class: 'card tree', 'aria-label': 'Changed files' });
  /** @type {Branch} */
  #root = { path: '', children: [], size: 0 };
  #folders = new Map([['', this.#root]]);
  #selected = '';

  /** @param {Listing} listing @param {Scope} scope */
  constructor(listing, scope) {
    this.listing = listing;
    this.scope = scope;
    this.#add(listing.changes, true);
    for (const { path, counts } of listing.bulk) {
      const folder = Object.assign(this.#folder(path), { bulk: true });
      folder.size = total(counts);
    }
    if (listing.changes.length <= UNFOLDED_UP_TO)
      for (const folder of this.#folders.values()) folder.open = !folder.bulk;
    // One row at a time is a stop for Tab, so that the differences are one key away.
    this.element.addEventListener('focusin', ({ target }) => {
      for (const row of this.element.querySelectorAll('a')) row.tabIndex = row === target ? 0 : -1;
    });
  }

  /** @param {string} path @returns {Branch} */
  #folder(path) {
    let folder = this.#folders.get(path);
    if (!folder) {
      folder = { path, parent: this.#folder(parentOf(path)), children: [], folder: true, size: 0 };
      folder.parent?.children?.push(folder);
      this.#folders.set(path, folder);
    }
    return folder;
  }

  /** @param {Listing['changes']} changes @param {boolean} counted whether the top of the tree counts them */
  #add(changes, counted) {
    for (const [op, path, isFolder] of changes) {
      /** @type {Branch} */
      const branch = isFolder ? this.#folder(path) : { path, parent: this.#folder(parentOf(path)), size: 0 };
      branch.op = op;
      if (!isFolder) branch.parent?.children?.push(branch);
      for (let up = /** @type {Branch | undefined} */ (branch); up && (counted || !up.bulk); up = up.parent)
        up.size++;
    }
  }

  /** Whether it is a folder that has changes in it. @param {string} path */
  hasFolder(path) {
    const folder = this.#folders.get(path);
    return Boolean(folder?.bulk || folder?.children?.length);
  }

  /** Unfolds the way to a path, and marks it. "" stands for all. @param {string} path */
  select(path) {
    if (path !== this.#selected)
      for (let up = path; up; up = parentOf(up)) this.#unfold(this.#folders.get(up), true);
    this.#selected = path;
    this.#draw();
  }

  /** @param {Branch | undefined} folder @param {boolean} open */
  #unfold(folder, open) {
    if (!folder) return;
    const fetches = open && folder.bulk && folder.most === undefined;
    folder.open = open;
    if (!fetches) return;
    folder.most = PAGE;
    ask('changes', { ...this.scope, path: absolute(folder.path, this.listing.workspace) }).then(
      (/** @type {Listing} */ { changes }) => {
        this.#add(changes.filter(([, path]) => path.startsWith(`${folder.path}/`)), false);
        folder.sorted = false;
        this.#draw();
      },
      complainIn(this.element),
    );
  }

  #draw() {
    const top = this.element.scrollTop;
    const all = this.#row(this.#root, 0, 'All changes');
    keepFocus(this.element, () => fill(this.element, all, this.#rowsIn(this.#root, 0)));
    (this.element.querySelector(':focus') ?? this.element.querySelector('[aria-current]') ?? all).setAttribute('tabindex', '0');
    this.element.scrollTop = top;
  }

  /** @param {Branch} folder @param {number} depth @returns {HTMLElement[]} */
  #rowsIn(folder, depth) {
    const { children = [], most = PAGE } = folder;
    if (!folder.sorted) children.sort((a, b) => rankOf(a) - rankOf(b) || (a.path < b.path ? -1 : 1));
    folder.sorted = true;
    const rows = children.slice(0, most).flatMap((child) => {
      // A folder that holds only a folder shares its row.
      let last = child;
      while (!last.op && !last.bulk && last.path !== OUTSIDE && last.children?.length === 1 && last.children[0].folder)
        last = last.children[0];
      const name = last.path.slice(folder.path === OUTSIDE ? 0 : folder.path.length && folder.path.length + 1);
      const label = last.path === OUTSIDE ? 'Outside the workspace' : pathCode(name, last.folder);
      return [this.#row(last, depth, label), ...(last.open ? this.#rowsIn(last, depth + 1) : [])];
    });
    if (children.length <= most) return rows;
    const more = button(`${count(children.length - most)} more`, () => {
      folder.most = most + PAGE;
      this.#draw();
      document.getElementById(`path-${children[most].path}`)?.focus();
    }, 'quiet');
    more.style.setProperty('--depth', String(depth));
    return [...rows, more];
  }

  /** @param {Branch} branch @param {number} depth @param {Element | string} label */
  #row(branch, depth, label) {
    const { path, op, bulk, open, size } = branch;
    const folds = path !== '' && Boolean(bulk || branch.children?.length);
    const fold = (/** @type {Event} */ event, unfolded = !open) => {
      event.preventDefault();
      this.#unfold(branch, unfolded);
      this.#draw();
    };
    const row = h(
      'a',
      {
        class: bulk ? 'row branch muted' : 'row branch',
        id: `path-${path}`,
        href: addressWith({ path: path && absolute(path, this.listing.workspace) }),
        tabindex: -1,
        'aria-current': path === this.#selected && 'true',
        'aria-expanded': folds && String(Boolean(open)),
        onclick: (event) => folds && (path === OUTSIDE || path === this.#selected) && fold(event),
        onkeydown: (event) =>
          folds && !event.altKey && /^Arrow(Left|Right)$/.test(event.key) && fold(event, event.key === 'ArrowRight'),
      },
      folds
        ? h('span', { class: 'fold', onclick: (event) => (event.stopPropagation(), fold(event)) }, chevron())
        : op
          ? h('span', { class: `letter ${OPS[op][2]}`, role: 'img', 'aria-label': OPS[op][0], title: OPS[op][0] }, OPS[op][1])
          : icon('write'),
      h('span', '', label),
      h('small', '', bulk ? `${plural(size, 'change')}${/(^|\/)\.git$/.test(path) ? '' : ', ignored'}` : (folds || !path) && size > 0 && count(size)),
    );
    row.style.setProperty('--depth', String(depth));
    return row;
  }
}

const chevron = () =>
  svg('svg', { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: 'M9 6l6 6-6 6' }));
