// Every view, by its name in the address.
import { activityView } from './activity.js';
import { approvalsView, waitingBadge } from './approvals.js';
import { changesView } from './changes.js';
import { proofView } from './proof.js';
import { STEP_SETTINGS, runView } from './run.js';
import { runningView } from './running.js';
import { runsView } from './runs.js';

/** @import { IconName } from './dom.js' */
/** @import { View } from './route.js' */
/**
 * A view has a tab of its own, or is `under` another view's. Tabs have the keys 1 to 9, in order.
 * One that is `kept` waits off the screen for Back. One that `adjusts` to some settings is not drawn
 * again when only those change: the function that `draw` returned is called.
 * @typedef {{draw: View, tab?: [string, IconName], badge?: Element, under?: string, kept?: boolean,
 *   adjusts?: string[]}} Entry
 */

/** @type {Record<string, Entry>} */
export const VIEWS = {
  activity: { draw: activityView, tab: ['Activity', 'activity'], kept: true },
  runs: { draw: runsView, tab: ['Runs', 'runs'], kept: true },
  run: { draw: runView, under: 'runs', kept: true, adjusts: STEP_SETTINGS },
  changes: { draw: changesView, under: 'runs', adjusts: ['path'] },
  approvals: { draw: approvalsView, tab: ['Approvals', 'person'], badge: waitingBadge },
  proof: { draw: proofView, tab: ['Integrity', 'shield'] },
  running: { draw: runningView, tab: ['Running', 'clock'] },
};
