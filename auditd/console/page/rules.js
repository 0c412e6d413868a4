// A saved rule in plain words. What has no words here is shown as its JSON, never in part.
import { code } from './dom.js';

/** @import { Leaf } from './dom.js' */

// The keys of protocol/ipc/saved_answer.h.
const TARGET_VERBS = {
  host: 'connect to ',
  read: 'read ',
  write: 'write to ',
  push: 'push, without force, to any branch but the default one of ',
};

/** @param {Leaf[][]} parts @param {string} between */
const joined = (parts, between) => parts.flatMap((part, index) => (index ? [between, ...part] : part));

/** @param {any} rule @returns {Leaf[] | undefined} */
function answerWords({ server, ...targets }) {
  const known = Object.entries(TARGET_VERBS).filter(([key]) => Array.isArray(targets[key]));
  if (!known.length || known.length < Object.keys(targets).length) return undefined;
  const deeds = known
    .filter(([key]) => targets[key].length > 0)
    .map(([key, verb]) => [verb, ...joined(targets[key].map((/** @type {string} */ each) => [code(each)]), ', ')]);
  return [...(server ? ['Allow the server ', code(server)] : ['Allow commands']), ' to ', ...joined(deeds, ', and to '), '.'];
}

/** @param {any} rule @returns {Leaf[] | undefined} */
function allowWords({ effect, command, server, tool, args = {}, ...rest }) {
  const folders = Object.entries(args).map(([name, { under, ...more }]) => {
    Object.assign(rest, more);
    return [code(name), ' is inside ', under === '.' ? 'the workspace' : code([under].flat().join(' or '))];
  });
  if (effect !== 'allow' || Object.keys(rest).length) return undefined;
  if (command) return ['Allow commands that start with ', code(command.join(' ')), '.'];
  const conditions = folders.length ? [', if ', ...joined(folders, ' and ')] : [];
  return ['Allow ', code(tool), ' of the server ', code(server), ...conditions, '.'];
}

/** @param {string} text @returns {Leaf[]} */
export function ruleWords(text) {
  try {
    const all = [JSON.parse(text)].flat().map((rule) => (rule.effect ? allowWords(rule) : answerWords(rule)));
    return all.every((words) => words !== undefined) ? joined(all, ' ') : [code(text)];
  } catch {
    return [code(text)];
  }
}
