// Every view, by its name in the address.
import { activityView } from './activity.js';
import { approvalsView, waitingBadge } from './approvals.js';
import { proofView } from './proof.js';
import { runView, runsView } from './runs.js';

/** @import { IconName } from './dom.js' */
/** @import { View } from './route.js' */
/**
 * A view has a tab of its own, or is `under` another view's. Tabs have the keys 1 to 9, in order.
 * @typedef {{draw: View, tab?: [string, IconName], badge?: Element, under?: string}} Entry
 */

/** @type {Record<string, Entry>} */
export const VIEWS = {
  activity: { draw: activityView, tab: ['Activity', 'activity'] },
  runs: { draw: runsView, tab: ['Runs', 'runs'] },
  run: { draw: runView, under: 'runs' },
  approvals: { draw: approvalsView, tab: ['Approvals', 'person'], badge: waitingBadge },
  proof: { draw: proofView, tab: ['Integrity', 'shield'] },
};
