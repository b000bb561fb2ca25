/** What another node's clients want to hear of. */
import { PatternTrie } from '../../../storage/api/pattern-trie.js';
import type { Interest } from '../../core/presence/relay.js';
import { roomKey } from '../../core/presence/rooms.js';

export class Interests {
  /** False until the node has sent all of them once. */
  known = false;
  /** By `roomKey`. */
  readonly rooms = new Set<string>();
  /** The tenants in which a reader of `$mine` wants signals. */
  readonly members = new Set<number>();
  readonly #signals = new Map<number, PatternTrie<true>>();

  set(interest: Interest, wanted: boolean): void {
    const change = wanted ? 'add' : 'delete';
    if (interest[0] === 'members') this.members[change](interest[1]);
    else if (interest[0] === 'room') this.rooms[change](roomKey(interest[1], interest[2]));
    else this.#setPattern(interest[1], interest[2], wanted);
  }

  /** A node is sent every signal until it has said which it wants. */
  wantsSignal(tenant: number, topic: string): boolean {
    return !this.known || (this.#signals.get(tenant)?.matches(topic) ?? false);
  }

  #setPattern(tenant: number, pattern: string, wanted: boolean): void {
    const patterns = this.#signals.get(tenant) ?? new PatternTrie<true>();
    if (wanted) patterns.set(pattern, true);
    else patterns.delete(pattern);
    if (patterns.empty) this.#signals.delete(tenant);
    else this.#signals.set(tenant, patterns);
  }
}
