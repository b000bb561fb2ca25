/** The part of a client's fetches that reads views. Each fetch finds its views anew, and checks the right to them. */
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { MessageBatch } from '../../../../storage/batch/message-batch.js';
import type { Caller } from '../../api/caller.js';
import { toTopicmuxError } from '../../api/errors.js';
import type { Fetched, FetchStart } from '../../api/fetching.js';
import type { ViewFact } from '../../control/facts.js';
import type { ViewDirectory } from '../../views/directory.js';
import type { ViewNews, ViewReader } from './view-reader.js';

export interface ViewFetchParts {
  views: ViewDirectory;
  openView(caller: Caller, view: ViewFact, onNews: ViewNews): Promise<ViewReader>;
}

export class ViewFetches {
  readonly #parts: ViewFetchParts;
  readonly #caller: Caller;
  readonly #onNews: (bytes: number) => void;
  readonly #readers = new Map<string, ViewReader>();
  /** The partitions of each view that the last read named. */
  #fetched = new Map<string, Set<number>>();

  constructor(parts: ViewFetchParts, caller: Caller, onNews: (bytes: number) => void) {
    this.#parts = parts;
    this.#caller = caller;
    this.#onNews = onNews;
  }

  /** One result for each start. The earlier starts are served first, until `maxBytes` is used up. */
  async read(starts: readonly FetchStart[], maxBytes: number): Promise<Fetched[]> {
    const { views } = this.#parts;
    this.#fetched = new Map();
    for (const { topic, index } of starts) this.#fetched.set(topic, (this.#fetched.get(topic) ?? new Set()).add(index));
    for (const name of this.#readers.keys()) if (!this.#fetched.has(name)) this.#close(name);
    const opened = new Map<string, Promise<ViewReader>>();
    const results: Fetched[] = [];
    let room = maxBytes;
    for (const { topic, index, offset, maxBytes } of starts) {
      try {
        if (!opened.has(topic)) opened.set(topic, this.#readerOf(topic));
        const reader = await (opened.get(topic) as Promise<ViewReader>);
        const allowed = Math.min(room, Math.max(1, maxBytes));
        const { range, messages, continueOffset } = await reader.read(index, offset, allowed, views.listedEnds[index]);
        const batch = continueOffset > offset ? new MessageBatch('view', messages).finish(continueOffset) : undefined;
        room -= batch?.recordBytes ?? 0;
        results.push({ ofView: true, range, batch });
      } catch (thrown) {
        results.push({ error: toTopicmuxError(thrown) });
      }
    }
    return results;
  }

  close(): void {
    for (const name of this.#readers.keys()) this.#close(name);
  }

  async #readerOf(name: string): Promise<ViewReader> {
    const view =
      this.#parts.views.find(this.#caller, name) ?? new TopicmuxError('topic_not_found', 'The view has been removed.');
    const open = this.#readers.get(name);
    if (!(view instanceof TopicmuxError) && open?.serves(view)) return open;
    this.#close(name);
    if (view instanceof TopicmuxError) throw view;
    const reader = await this.#parts.openView(this.#caller, view, (partition, bytes) => {
      if (this.#fetched.get(name)?.has(partition)) this.#onNews(bytes);
    });
    this.#readers.set(name, reader);
    return reader;
  }

  #close(name: string): void {
    this.#readers.get(name)?.close();
    this.#readers.delete(name);
  }
}
