// Making elements. Every string becomes a text node here, so no record can become markup.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

// Control, invisible and direction-changing characters. U+FE0F only makes an emoji colourful.
const UNSEEN = /((?!\ufe0f)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;
const MAX_MARKS = 2000;

/** @param {string} character */
function escapeOf(character) {
  const short = { '\n': '\\n', '\t': '\\t', '\r': '\\r' }[character];
  return short ?? `\\u{${character.codePointAt(0)?.toString(16)}}`;
}

/** For where only a string can go. @param {string} text */
export function visible(text) {
  return text.replace(new RegExp(UNSEEN, 'gu'), escapeOf);
}

/** @param {Element} parent @param {string} text @param {boolean} keepsLines */
function appendText(parent, text, keepsLines) {
  let run = '';
  let marks = 0;
  text.split(UNSEEN).forEach((part, index) => {
    if (index % 2 === 0 || (keepsLines && '\n\t'.includes(part))) {
      run += part;
    } else if (++marks > MAX_MARKS) {
      run += escapeOf(part);
    } else {
      parent.append(run, h('mark', { title: 'An invisible character' }, escapeOf(part)));
      run = '';
    }
  });
  parent.append(run);
}

/** Replaces what it holds. @template {Element} E @param {E} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(2)) {
    if (child instanceof Node) parent.append(child);
    else if (child) appendText(parent, String(child), ['PRE', 'Q'].includes(parent.tagName));
  }
  return parent;
}

/** @template {Element} E @param {E} element @param {Attributes} attributes */
function dress(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice('on'.length), value);
    else if (value === true) element.setAttribute(name, '');
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes or just the classes
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const all = typeof attributes === 'string' ? { class: attributes || undefined } : attributes;
  return fill(dress(document.createElement(tag), all), ...children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  return fill(dress(element, attributes), ...children);
}

const ICONS = {
  activity: 'M3 12h4l3-8 4 16 3-8h4',
  runs: 'M5 5v14M3.5 5h3M3.5 12h3M3.5 19h3M11 5h10M11 12h7M11 19h9',
  person: 'M8 8a4 4 0 1 0 8 0 4 4 0 0 0-8 0M4.5 21a7.5 6 0 0 1 15 0',
  shield: 'M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6zM8.5 12l2.5 2.5 4.5-5',
  alert: 'M12 3l10 18H2zM12 10v5M12 18h.01',
  search: 'M4 11a7 7 0 1 0 14 0 7 7 0 0 0-14 0M16 16l5 5',
  download: 'M12 4v11M7 11l5 5 5-5M4 20h16',
  read: 'M2 12c5-9 15-9 20 0-5 9-15 9-20 0M9.5 12a2.5 2.5 0 1 0 5 0 2.5 2.5 0 0 0-5 0',
  write: 'M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4',
  trash: 'M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5',
  command: 'M5 7l5 5-5 5M13 18h6',
  external: 'M7 17L17 7M9 7h8v8',
  rule: 'M6 3h12v18H6zM9.5 8h5M9.5 12h5M9.5 16h2',
  model: 'M12 3l2 7 7 2-7 2-2 7-2-7-7-2 7-2z',
  check: 'M5 12.5l4.5 4.5L19 7.5',
  close: 'M6 6l12 12M18 6L6 18',
  clock: 'M3 12a9 9 0 1 0 18 0 9 9 0 0 0-18 0M12 7v5l3 2',
  theme: 'M3 12a9 9 0 1 0 18 0 9 9 0 0 0-18 0M12 3v18M12 8h7M12 12h9M12 16h7',
  keys: 'M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14h8',
  dot: 'M9 12a3 3 0 1 0 6 0 3 3 0 0 0-6 0',
};
/** @typedef {keyof typeof ICONS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const attributes = { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': 'true' };
  return svg('svg', attributes, svg('path', { d: ICONS[name] }));
}

/** @param {Child} label @param {(event: MouseEvent) => unknown} onclick */
export function button(label, onclick, kind = '') {
  return h('button', { type: 'button', class: `button ${kind}`, onclick }, label);
}

/** Foreign text, set apart from Postern's own words. @param {string} text */
export const code = (text) => h('code', '', text);

/** Labelled values. Empty ones are left out. @param {[string, Child][]} rows */
export function facts(rows) {
  const given = rows.filter(([, value]) => value && !(Array.isArray(value) && !value.length));
  return h(
    'dl',
    'facts',
    given.map(([label, value]) => [h('dt', '', label), h('dd', '', value)]),
  );
}

/** @param {IconName} picture @param {string} title @param {Child[]} more */
export function emptyState(picture, title, ...more) {
  return h('div', 'empty', icon(picture), h('h2', '', title), ...more);
}

/** A modal dialog, which is removed when it closes. @param {string} kind @param {string} title @param {Child[]} children */
export function openDialog(kind, title, ...children) {
  const dialog = h('dialog', { class: kind, 'aria-label': title });
  const close = button(icon('close'), () => dialog.close(), 'quiet');
  close.setAttribute('aria-label', 'Close');
  fill(dialog, h('div', 'sheet', h('header', '', h('h2', '', title), close), ...children));
  dialog.addEventListener('close', () => dialog.remove());
  dialog.addEventListener('mousedown', (event) => event.target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Runs `redraw`, and then focuses the like of what had the focus in `root`. @param {Element} root @param {() => unknown} redraw */
export function keepFocus(root, redraw) {
  const old = root.contains(document.activeElement) && document.activeElement;
  const key = (/** @type {Element} */ element) => element.id || element.getAttribute('href');
  redraw();
  if (!old || old.isConnected) return;
  const like = [...root.querySelectorAll('a, button')].find((each) => key(each) === key(old));
  /** @type {HTMLElement} */ (like ?? root).focus({ preventScroll: true });
}

/** Shows a failure in `place`, unless the view has merely been left. @param {Element} place */
export const complainIn = (place) => (/** @type {Error} */ error) => {
  if (error.name !== 'AbortError')
    fill(place, h('p', { class: 'notice bad', role: 'alert' }, icon('alert'), error.message));
};
