/**
 * Tells every other node this one's interests, and sends each the signals and presence that its own interests ask for.
 * It all goes over the links, and none of it through Kafka. Interests and presence entries are both *items*: they last,
 * so the other node keeps a copy of them.
 */
import type { NodeAddress } from '../../../storage/api/replication.js';
import type { SentSignal } from '../../core/api/signal.js';
import type { HeldInterests, Interest, Relay } from '../../core/presence/relay.js';
import type { PresenceEntry } from '../../core/presence/room.js';
import { roomKey } from '../../core/presence/rooms.js';
import { InOrder } from '../../scheduling/in-order.js';
import { type Party, partyName } from '../../scheduling/party.js';
import type { RelayBatch, RelayItem } from '../links/calls.js';
import type { Routing } from '../routing/routing.js';
import type { Interests } from './interests.js';
import { type Content, Outbox } from './outbox.js';

/** How often a node tells the others that it lives, and tries again one that is down. */
const BEAT_MS = 1000;

type Links = Pick<Routing, 'replication' | 'registration' | 'link' | 'readingNodes' | 'lease' | 'closing'>;

export class RelaySender implements Relay {
  readonly #routing: Links;
  readonly #entries = new Map<string, PresenceEntry>();
  /** The ids of those, by `roomKey`. */
  readonly #rooms = new Map<string, Set<string>>();
  /** This node's own, by id, each with the version that added it. */
  readonly #interests = new Map<string, { interest: Interest; version: number; holders: number }>();
  /** The other nodes', by node. */
  readonly #others = new Map<string, Interests>();
  readonly #outboxes = new Map<string, Outbox>();
  readonly #order = new InOrder();
  #version = 0;
  #sequence = 0;

  constructor(routing: Links) {
    this.#routing = routing;
    const timer = setInterval(() => {
      for (const outbox of this.#currentOutboxes()) outbox.beat();
    }, BEAT_MS).unref();
    routing.closing.addEventListener('abort', () => clearInterval(timer));
  }

  confirm(): Promise<void> | undefined {
    return this.#routing.lease.confirm();
  }

  signal(sender: Party, signal: SentSignal): Promise<void> {
    const tenant = sender.tenant.id;
    const wanting: Outbox[] = [];
    const withMembers: Outbox[] = [];
    for (const outbox of this.#currentOutboxes()) {
      const interests = this.#others.get(outbox.node.id);
      if (!interests || interests.wantsSignal(tenant, signal.topic)) wanting.push(outbox);
      else if (interests.members.has(tenant)) withMembers.push(outbox);
    }
    // Only the topic's owner knows its members.
    const asked = withMembers.length > 0 ? this.#routing.readingNodes(tenant, signal.topic) : undefined;
    return this.#order.run(partyName(sender), async () => {
      const reading = await asked;
      for (const outbox of withMembers) if (reading?.includes(outbox.node.id) ?? true) wanting.push(outbox);
      for (const outbox of wanting) outbox.signal(sender, signal);
    });
  }

  set(entry: PresenceEntry): void {
    const room = roomKey(entry.tenant, entry.topic);
    this.#entries.set(entry.id, entry);
    this.#rooms.set(room, (this.#rooms.get(room) ?? new Set()).add(entry.id));
    this.#entryChanged(room, entry.id);
  }

  delete({ tenant, topic, id }: PresenceEntry): void {
    const room = roomKey(tenant, topic);
    const ids = this.#rooms.get(room);
    this.#entries.delete(id);
    if (ids?.delete(id) && ids.size === 0) this.#rooms.delete(room);
    this.#entryChanged(room, id);
  }

  want(interests: Interest[]): HeldInterests {
    const outboxes = [...this.#currentOutboxes()];
    const held = interests.map((interest) => {
      const id = interest.join(' ');
      const own = this.#interests.get(id) ?? { interest, version: ++this.#version, holders: 0 };
      this.#interests.set(id, own);
      if (own.holders++ === 0) for (const outbox of outboxes) outbox.changed(id);
      return { id, own };
    });
    const version = held.reduce((newest, { own }) => Math.max(newest, own.version), 0);
    return {
      ready: Promise.all(outboxes.map((outbox) => outbox.answered(version))),
      release: () => {
        for (const { id, own } of held.splice(0)) {
          if (--own.holders > 0) continue;
          this.#interests.delete(id);
          for (const outbox of this.#currentOutboxes()) outbox.changed(id);
        }
      },
    };
  }

  /** Takes what a batch has said. `rooms` are those in which the node has gained or lost interest. */
  heard({ node, run, complete, version, answers }: RelayBatch, interests: Interests, rooms: string[]): void {
    const isNew = this.#others.get(node) !== interests;
    this.#others.set(node, interests);
    const outbox = [...this.#currentOutboxes()].find((each) => each.node.id === node);
    if (!outbox) return;
    if (isNew) outbox.sendAll();
    for (const room of rooms) for (const id of this.#rooms.get(room) ?? []) outbox.changed(id);
    if (!complete) return;
    outbox.answer(run, version);
    if (answers?.run === this.#routing.registration.run) outbox.heardAnswer(answers.version);
  }

  /** The run of a node that had these interests has fallen silent. */
  forget(interests: Interests): void {
    for (const [node, each] of this.#others) {
      if (each !== interests) continue;
      this.#others.delete(node);
      this.#outboxes.get(node)?.sendAll();
    }
  }

  #entryChanged(room: string, id: string): void {
    for (const outbox of this.#currentOutboxes()) {
      if (this.#others.get(outbox.node.id)?.rooms.has(room)) outbox.changed(id);
    }
  }

  /** One for each other node that is registered. None once this node closes, so its subjects have time to move. */
  #currentOutboxes(): Iterable<Outbox> {
    const { replication, registration, closing } = this.#routing;
    const nodes = closing.aborted ? [] : replication.control.position.nodes.filter(({ id }) => id !== registration.id);
    for (const [id, { node }] of this.#outboxes) {
      if (!nodes.some((each) => each.id === id && each.url === node.url)) this.#outboxes.delete(id);
    }
    for (const node of nodes) if (!this.#outboxes.has(node.id)) this.#outboxes.set(node.id, this.#openOutbox(node));
    return this.#outboxes.values();
  }

  #openOutbox(node: NodeAddress): Outbox {
    const { registration } = this.#routing;
    return new Outbox({
      node,
      ids: () => this.#idsFor(node.id),
      item: (id) => this.#itemFor(node.id, id),
      itemCount: () => this.#entries.size + this.#interests.size,
      send: async (content: Content) => {
        const own = {
          node: registration.id,
          run: registration.run,
          sequence: ++this.#sequence,
          version: this.#version,
        };
        return (await this.#routing.link(node, { quiet: true })).relay({ ...content, ...own });
      },
    });
  }

  *#idsFor(node: string): Generator<string> {
    yield* this.#interests.keys();
    for (const room of this.#others.get(node)?.rooms ?? []) yield* this.#rooms.get(room) ?? [];
  }

  #itemFor(node: string, id: string): RelayItem | undefined {
    const entry = this.#entries.get(id);
    if (!entry) return this.#interests.get(id)?.interest;
    return this.#others.get(node)?.rooms.has(roomKey(entry.tenant, entry.topic)) ? entry : undefined;
  }
}
