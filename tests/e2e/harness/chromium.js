// The system's Chromium, headless.
import fs from 'node:fs';
import path from 'node:path';
import { chromium } from 'playwright-core';

const executablePath = process.env.PATH.split(':')
  .map((folder) => path.join(folder, 'chromium'))
  .find((file) => fs.existsSync(file));

export const noBrowser = !executablePath && 'there is no `chromium` on PATH';
export const launchChromium = () => chromium.launch({ executablePath, args: ['--disable-gpu'] });
