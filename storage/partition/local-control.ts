/** The control partition, on this machine: the same engine as a data partition's, holding only facts. */
import type { Control, ControlWatcher, FactChange, FactRange } from '../api/control.js';
import { NO_RULES } from '../api/rules.js';
import type { StoreContext } from '../engine/context.js';
import { factKeyOf } from '../log/extensions.js';
import { CONTROL_PARTITION, placeOf } from '../log/layout.js';
import { Flag, RecordType, RecordView } from '../log/record.js';
import { factKey, parseFactKey, toKeyText } from '../state/fact-keys.js';
import { EngineHost, type OpenLog, type ReplicaUpstream } from './host.js';

const NO_HEADS_BYTES = 4096;

/** What another node's commit changes. */
function* changesIn(records: Buffer): Generator<FactChange> {
  for (const record = new RecordView(records); record.start < records.length; record.start = record.end) {
    const key = record.flags & Flag.Second ? '' : factKeyOf(record);
    if (key === '') continue;
    const value = record.type === RecordType.Put ? JSON.parse(record.payload.toString()) : undefined;
    yield { ...parseFactKey(key), value, expiresAt: record.offset || undefined };
  }
}

export class LocalControl implements Control {
  readonly #host: EngineHost<OpenLog>;
  readonly #watchers: Set<ControlWatcher>;

  private constructor(host: EngineHost<OpenLog>, watchers: Set<ControlWatcher>) {
    this.#host = host;
    this.#watchers = watchers;
  }

  static async open(context: StoreContext, upstream?: ReplicaUpstream): Promise<LocalControl> {
    const watchers = new Set<ControlWatcher>();
    const host = await EngineHost.open(context, {
      place: placeOf(context, CONTROL_PARTITION),
      rules: NO_RULES,
      cacheBytes: NO_HEADS_BYTES,
      upstream,
      serve: (parts) => parts,
      committed: (records, leading) => {
        if (leading) return;
        for (const change of changesIn(records)) for (const watcher of watchers) watcher.changed(change);
      },
      reopened: () => {
        for (const watcher of watchers) watcher.reset();
      },
    });
    return new LocalControl(host, watchers);
  }

  get<T>(space: string, tenant: number, key: string): T | undefined {
    return this.#host.use(({ state }) => state.facts.get<T>(factKey(space, tenant, key)));
  }

  list<T>(space: string, tenant: number, range: FactRange): { key: string; value: T }[] {
    return this.#host.use(({ state }) => state.facts.list<T>(factKey(space, tenant), range));
  }

  /** Runs reads that are safe to repeat. If they find the checkpoint damaged, they run again after its rebuild. */
  read<T>(work: () => T): Promise<T> {
    return this.#host.read(work);
  }

  mapAll<T>(space: string, map: (fact: FactChange) => T): T[] {
    return this.#host.use(({ state }) =>
      Array.from(state.facts.listAll(`${space}/`), ({ key, value }) =>
        map({ ...parseFactKey(`${space}/${toKeyText(key)}`), value }),
      ),
    );
  }

  write(changes: FactChange[]): Promise<void> {
    return this.#host.write(async ({ saved, journal, committer, flow }) => {
      if (changes.length > 0) {
        const stage = (): void => {
          for (const { space, tenant, key, value, expiresAt } of changes) {
            if (value === undefined) journal.deleteFact(factKey(space, tenant, key));
            else journal.putFact(factKey(space, tenant, key), value, { expiresAt });
          }
        };
        journal.atomically(() => (changes.length > 1 ? saved.inTransaction(stage) : stage()));
        committer.afterCommit(() => {
          for (const change of changes) for (const watcher of this.#watchers) watcher.changed(change);
        });
      }
      await committer.flush();
      // Writers cannot be held back before they write, so they are held before they can write again.
      if (flow.congested) await flow.waitForCapacity().catch(() => {});
    });
  }

  watch(watcher: ControlWatcher): () => void {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  erase(deadlineMs: number): Promise<void> {
    return this.#host.read(({ eraser }) => eraser.erase(deadlineMs));
  }

  get failedSync(): boolean {
    return this.#host.failedSync !== undefined;
  }

  close(): Promise<void> {
    return this.#host.close();
  }
}
