/** Gives an open socket a new token before its old one expires. If that fails, the next connection brings one. */
import type { Channel, Connection } from '../connection/connection.js';
import type { Link } from '../connection/link.js';
import { backoffMs, MAX_TIMER_MS } from '../connection/waiting.js';
import { ClientFrame, type Renewed } from '../protocol/frames.js';
import type { Requests } from './requests.js';

/** Keeps a `getToken` that returns the same token each time from being called in a tight loop. */
const MIN_DELAY_MS = 200;

export class Renewal implements Channel {
  readonly #connection: Connection;
  readonly #requests: Requests;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #latest: Promise<unknown> = Promise.resolve();
  #failures = 0;

  constructor(connection: Connection, requests: Requests) {
    this.#connection = connection;
    this.#requests = requests;
    connection.channels.push(this);
  }

  /** Renewals run one after another, so that an older token never replaces a newer one. */
  renew(): Promise<void> {
    const renewal = this.#latest.then(async () => {
      const credential = await this.#connection.credential.get();
      const renewed = await this.#requests.send<Renewed>(ClientFrame.Renew, { credential }, { repeatable: true });
      this.#connection.credential.accepted = credential;
      this.#plan(renewed);
    });
    this.#latest = renewal.catch(() => {});
    return renewal;
  }

  opened(link: Link): void {
    this.#plan(link.welcome);
  }

  lost(): void {
    clearTimeout(this.#timer);
  }

  #plan({ expiresInMs }: Renewed): void {
    this.#failures = 0;
    if (expiresInMs === null) clearTimeout(this.#timer);
    else this.#renewAfter(expiresInMs * (0.5 + 0.25 * Math.random()));
  }

  #renewAfter(delayMs: number): void {
    clearTimeout(this.#timer);
    if (!this.#connection.link) return;
    const attempt = (): void => {
      this.renew().catch(() => this.#renewAfter(backoffMs(this.#failures++)));
    };
    this.#timer = setTimeout(attempt, Math.min(Math.max(delayMs, MIN_DELAY_MS), MAX_TIMER_MS));
  }
}
