// Foreign content of any length, in a box of bounded height.
import { h, icon } from './dom.js';

// A person must never approve what they had no sign of, so a box says when it holds more.
const watcher = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const box = /** @type {HTMLElement} */ (target);
    const overflows = box.scrollHeight > box.clientHeight + 1;
    box.parentElement?.classList.toggle('overflows', overflows);
    if (overflows) box.tabIndex = 0;
    else box.removeAttribute('tabindex');
  }
});

/** @param {Element} content @param {string} size how much it is, in words */
export function bounded(content, size) {
  const box = h('div', { class: 'box', role: 'group', 'aria-label': size }, content);
  watcher.observe(box);
  return h('div', 'bounded', box, h('p', 'warn', icon('alert'), `${size}. Scroll to read the rest.`));
}
