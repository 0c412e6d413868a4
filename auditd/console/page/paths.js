// The journal's paths and content, as supervisor/cli/changes/spelling.h spells them.
import { code } from './dom.js';

/** @typedef {'create' | 'modify' | 'delete' | 'rename' | 'mode'} Op */
/** Which changes are meant: the arguments of a request. @typedef {import('./api.js').Query} Scope */

/** Each kind of change: its word, its letter and its tone. @type {Record<Op, [string, string, string]>} */
export const OPS = {
  create: ['created', 'A', 'good'],
  modify: ['modified', 'M', 'warn'],
  delete: ['deleted', 'D', 'bad'],
  rename: ['renamed', 'R', 'cool'],
  mode: ['with new permissions', 'P', 'cool'],
};

/** A byte that is no character becomes an escape. @param {string} spelt */
export const readable = (spelt) =>
  spelt.replaceAll('\ufffdef\ufffdbf\ufffdbd', '\ufffd\0').replace(/\ufffd(\0|[0-9a-f]{2})/g, (_, byte) =>
    byte === '\0' ? '\ufffd' : `\\x${byte}`,
  );

/** @param {string} spelt */
export const pathCode = (spelt, folder = false) => code(readable(spelt) + (folder ? '/' : ''));

/** Answers give a path from the workspace, if it lies there. @param {string} path @param {string} workspace */
export const absolute = (path, workspace) =>
  path.startsWith('/') ? path : path === '.' ? workspace : `${workspace}/${path}`;

/** @param {string} path @param {string} workspace */
export const relative = (path, workspace) =>
  path.startsWith(`${workspace}/`) ? path.slice(workspace.length + 1) : path === workspace ? '.' : path;

/** @param {number} mode */
export const octal = (mode) => mode.toString(8).padStart(3, '0');
