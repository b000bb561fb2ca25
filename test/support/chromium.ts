/** Debian's Chromium, and the SDK as a bundler gives it to a page. */
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { chromium } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';

function findChromium() {
  const folders = (process.env.PATH ?? '').split(delimiter);
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const found = process.env.CHROMIUM ?? names.flatMap((name) => folders.map((at) => join(at, name))).find(existsSync);
  if (!found) throw new Error('These tests need Chromium. Install it, or set CHROMIUM to its path.');
  return found;
}

/** Call it inside a test, which then fails if any page throws. No host name resolves: pages reach only 127.0.0.1. */
export async function launchChromium() {
  const args = ['--no-proxy-server', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];
  const browser = await chromium.launch({ executablePath: findChromium(), args });
  const errors: Error[] = [];
  onTestFinished(async () => {
    await browser.close();
    expect(errors).toEqual([]);
  });
  return {
    async open(url: string) {
      const page = await browser.newPage();
      page.on('pageerror', (error) => errors.push(error));
      await page.goto(url);
      return page;
    },
  };
}

/** A minified script that sets the global `topicmux`, and the files that went into it. */
export async function bundleSdk() {
  const { outputFiles, metafile } = await build({
    absWorkingDir: fileURLToPath(new URL('../..', import.meta.url)),
    entryPoints: ['sdk/index.ts'],
    bundle: true,
    minify: true,
    platform: 'browser',
    globalName: 'topicmux',
    metafile: true,
    write: false,
  });
  return {
    script: outputFiles[0].text,
    inputs: Object.keys(metafile.inputs).filter((path) => metafile.inputs[path].bytes > 0),
  };
}
