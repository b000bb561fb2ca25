/** Serves the console's few files. They hold no data: the page signs in and uses the public API like any client. */
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { FastifyInstance } from 'fastify';
import { TopicmuxError } from '../../sdk/protocol/errors.js';

const FOLDER = join(dirname(createRequire(import.meta.url).resolve('topicmux/package.json')), 'dist/console');

const FILES: Record<string, [file: string, type: string]> = {
  '/console': ['index.html', 'text/html; charset=utf-8'],
  '/console/main.js': ['main.js', 'text/javascript; charset=utf-8'],
  '/console/main.css': ['main.css', 'text/css; charset=utf-8'],
  '/console/icon.svg': ['icon.svg', 'image/svg+xml'],
  '/console/licenses.txt': ['licenses.txt', 'text/plain; charset=utf-8'],
};

/** The page can reach only this gateway, and the browser refuses to turn any text into markup or script. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

export function addConsoleRoutes(app: FastifyInstance): void {
  const options = { schema: { hide: true }, exposeHeadRoute: true };
  // Every address in the page is relative to `/console`, so that it works under a proxy's prefix.
  app.get('/console/', options, (_request, reply) => reply.redirect('../console'));
  for (const [path, [file, type]] of Object.entries(FILES)) {
    app.get(path, options, async (_request, reply) => {
      const content = await readFile(join(FOLDER, file)).catch((cause: unknown) => {
        throw new TopicmuxError('not_found', 'The console has not been built. Run "npm run build".', { cause });
      });
      return reply
        .headers({ 'content-security-policy': POLICY, 'referrer-policy': 'no-referrer' })
        .type(type)
        .send(content);
    });
  }
}
