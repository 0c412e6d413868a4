// What this kernel offers. Each reason is false if the feature is there, and is fit for a test's `skip`.
import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { BUILD } from './paths.js';

const { landlock_abi } = JSON.parse(spawnSync(path.join(BUILD, 'bin/postern'), ['doctor', '--json']).stdout);

// In CI a sandbox test is never skipped.
const lacks = (abi, what) => landlock_abi < abi && !process.env.CI && `this kernel's Landlock has no ${what}`;

export const noTruncateRule = lacks(3, 'rule for truncation');
export const noTcpRules = lacks(4, 'TCP rules');
export const noSignalScope = lacks(6, 'scope for signals');
