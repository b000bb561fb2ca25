// One room's messages, with edits and unsends applied. Live messages and pages of history can be added in any order,
// and more than once.

/** A message keeps the place of its first version. */
const placeOf = (message) => message.original ?? message.offset;

export class Conversation {
  #versions = new Map();
  /** All messages from this offset on have been added. It is null once that is the whole history. */
  before = Number.POSITIVE_INFINITY;
  newestOffset = -1;

  add(message) {
    const known = this.#versions.get(placeOf(message));
    if (!known || known.offset < message.offset) this.#versions.set(placeOf(message), message);
    this.newestOffset = Math.max(this.newestOffset, message.offset);
  }

  /** Oldest first. An unsent message is empty, and an edit of a message before `before` waits for its page. */
  get messages() {
    return [...this.#versions.values()]
      .filter((message) => message.data.length > 0 && placeOf(message) >= (this.before ?? 0))
      .sort((a, b) => placeOf(a) - placeOf(b));
  }

  /** Drops all but the newest messages. Paging back reads them again. */
  keepNewest(count) {
    const { messages } = this;
    if (messages.length <= count) return;
    this.before = placeOf(messages.at(-count));
    for (const [place, { offset }] of this.#versions) if (offset < this.before) this.#versions.delete(place);
  }
}
