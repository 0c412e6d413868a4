// Calls, refusals and latency over time. Point at a bar, or use the arrow keys, to read it.
import { fill, h, svg } from './dom.js';
import { showPeriod } from './filters.js';
import {
  DAY,
  MINUTE,
  clock,
  count,
  day,
  dayAndClock,
  duration,
  plural,
  roughCount,
  shortClock,
  weekdayAndClock,
} from './format.js';
import { MAX_BARS } from './summary.js';

/** @import { Summary } from './summary.js' */
/**
 * @typedef {object} Kind
 * @property {string} title
 * @property {string[]} layers the class of each, from the front to the back
 * @property {(summary: Summary, bar: number) => number[]} heights of each layer
 * @property {(summary: Summary, bar: number) => [string, string]} figure a bar's, or at -1 the whole's
 * @property {(value: number) => string} label
 */

const HEIGHT = 100;

/** @param {Summary} summary @param {number} bar */
const tallyOf = (summary, bar) => (bar < 0 ? summary.tally('all') : summary.tally('bar', bar));

/** @type {Kind[]} */
const KINDS = [
  {
    title: 'Calls',
    layers: ['strong', 'soft'],
    heights: (summary, bar) => [tallyOf(summary, bar).changes, tallyOf(summary, bar).calls],
    figure(summary, bar) {
      const { calls, changes } = tallyOf(summary, bar);
      return [count(calls), `${count(changes)} could change things`];
    },
    label: roughCount,
  },
  {
    title: 'Refused',
    layers: ['bad', 'warn'],
    heights(summary, bar) {
      const { refused, failed } = tallyOf(summary, bar);
      return [refused, refused + failed];
    },
    figure(summary, bar) {
      const { refused, failed } = tallyOf(summary, bar);
      return [count(refused), `${plural(failed, 'other')} went wrong`];
    },
    label: roughCount,
  },
  {
    title: 'Typical latency',
    layers: ['cool', 'faint'],
    heights: (summary, bar) => [0.5, 0.95].map((share) => summary.percentile(share, bar) ?? 0),
    figure(summary, bar) {
      const [typical, slow] = [0.5, 0.95].map((share) => duration(summary.percentile(share, bar)));
      return [typical || '–', slow ? `95% within ${slow}` : 'no calls were sent'];
    },
    label: duration,
  },
];

/** @param {Kind} kind */
function chart(kind) {
  const [figure, note, period] = [h('strong', 'figure'), h('span', 'note'), h('span', 'muted')];
  const [top, axis] = [h('span', 'top'), h('div', 'axis')];
  const cursor = svg('rect', { class: 'cursor', width: 1, height: HEIGHT });
  const picture = svg('svg', { preserveAspectRatio: 'none', 'aria-hidden': 'true' });
  const label = `${kind.title} over time. Left and right arrows read a bar; Enter shows its calls.`;
  const plot = h(
    'div',
    { class: 'plot', tabindex: 0, role: 'group', 'aria-label': label },
    top,
    picture,
  );
  const swatch = h('i', `swatch ${kind.layers[kind.title === 'Calls' ? 0 : 1]}`);
  const reading = h('p', 'reading', figure, h('span', 'legend', swatch, note));
  /** @type {Summary | undefined} */
  let shown;
  let bars = 1;
  let chosen = -1;

  /** @param {number} bar */
  function choose(bar) {
    if (!shown) return;
    chosen = Math.min(bar, bars - 1);
    const [big, small] = kind.figure(shown, chosen);
    fill(figure, big);
    fill(note, small);
    const counting = shown.progress && `counting… ${shown.progress}`;
    fill(
      period,
      chosen < 0
        ? counting
        : (shown.step < MINUTE ? clock : dayAndClock)(shown.start + chosen * shown.step),
    );
    cursor.setAttribute('x', String(chosen));
  }

  function zoom() {
    if (shown && chosen >= 0)
      showPeriod(shown.start + chosen * shown.step, shown.start + (chosen + 1) * shown.step);
  }

  plot.addEventListener('pointermove', ({ clientX }) => {
    const { left, width } = picture.getBoundingClientRect();
    choose(Math.max(Math.floor(((clientX - left) / width) * bars), 0));
  });
  plot.addEventListener('pointerleave', () => choose(-1));
  plot.addEventListener('focus', () => reading.setAttribute('aria-live', 'polite'));
  plot.addEventListener('blur', () => {
    reading.removeAttribute('aria-live');
    choose(-1);
  });
  plot.addEventListener('click', zoom);
  plot.addEventListener('keydown', ({ key }) => {
    if (key === 'Enter') zoom();
    if (key === 'ArrowLeft') choose(chosen < 0 ? bars - 1 : Math.max(chosen - 1, 0));
    if (key === 'ArrowRight') choose(chosen + 1);
  });

  /** @param {Summary} summary */
  function draw(summary) {
    shown = summary;
    bars = Math.min(summary.bars, MAX_BARS);
    const columns = Array.from({ length: bars }, (_, bar) => kind.heights(summary, bar));
    const most = Math.max(...columns.flat());
    const rectangles = columns.flatMap((heights, bar) =>
      heights
        .map((value, layer) => {
          const height = value && Math.max((value / most) * HEIGHT, 2);
          return svg('rect', {
            class: kind.layers[layer],
            x: bar + 0.14,
            y: HEIGHT - height,
            width: 0.72,
            height,
          });
        })
        .reverse(),
    );
    picture.setAttribute('viewBox', `0 0 ${bars} ${HEIGHT}`);
    fill(picture, rectangles, cursor);
    fill(top, most > 0 && kind.label(most));
    const length = bars * summary.step;
    const ofDays = length > 2 * DAY ? day : weekdayAndClock;
    const tick = length > DAY / 2 ? ofDays : summary.step < MINUTE ? clock : shortClock;
    fill(
      axis,
      [0, 0.5, 1].map((share) =>
        h('span', '', tick(summary.start + Math.round(share * bars) * summary.step)),
      ),
    );
    choose(chosen);
  }

  const element = h(
    'section',
    'card chart',
    h('header', '', h('h2', '', kind.title), period),
    reading,
    plot,
    axis,
  );
  return { element, draw };
}

export function charts() {
  const all = KINDS.map(chart);
  return {
    element: h(
      'div',
      'charts',
      all.map(({ element }) => element),
    ),
    draw: (/** @type {Summary} */ summary) => all.forEach(({ draw }) => draw(summary)),
  };
}
