/**
 * Keeps idle connections from holding up a shutdown. Node closes those that are between requests once, when it stops
 * listening. That misses one that goes idle later, and one that a client opened in advance and has never used.
 */
import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';

const SWEEP_MS = 50;
/** A connection this young may have its first request on the way, such as a probe that should get its answer. */
const FIRST_REQUEST_MS = 1000;

export function closeIdleConnectionsOnDrain(server: Server, draining: AbortSignal): void {
  const sockets = new Map<Socket, number>();
  server.on(server instanceof TlsServer ? 'secureConnection' : 'connection', (socket: Socket) => {
    sockets.set(socket, performance.now());
    socket.once('close', () => sockets.delete(socket));
  });
  draining.addEventListener('abort', () => {
    // Real time, since an injected clock may be standing still.
    const sweeper = setInterval(() => {
      if (sockets.size === 0) clearInterval(sweeper);
      server.closeIdleConnections();
      for (const [socket, openedMs] of sockets) {
        if (socket.bytesRead === 0 && performance.now() - openedMs > FIRST_REQUEST_MS) socket.destroy();
      }
    }, SWEEP_MS).unref();
  });
}
