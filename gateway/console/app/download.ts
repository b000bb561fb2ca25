/** Handing the user a file. */

/** How long the browser has to start reading it. */
const DOWNLOAD_MS = 10_000;

/** It is always plain bytes, so that no browser runs users' data as a page of the console's origin. */
export function download(content: Uint8Array | string, fileName: string): void {
  const href = URL.createObjectURL(new Blob([content.slice()], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}
