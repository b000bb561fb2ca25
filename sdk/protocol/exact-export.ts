/** An exact export as a client sends it back: in parts of whole lines, each after a copy of the first line. */

export interface ImportState {
  complete: boolean;
  /** The first line of the export, counted from 1, that is not stored yet. */
  nextLine: number;
  /** How many messages this import has stored, over all its attempts. */
  messages: number;
  /** Present when the export had quotas or a suspension, which only the admin key may set, and they were left out. */
  tenantSettingsSkipped?: true;
}

export type TextChunks = AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>;

const PART_CHARACTERS = 2 ** 20;

export async function* linesOf(chunks: TextChunks): AsyncGenerator<string[]> {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  let rest = '';
  for await (const chunk of chunks) {
    const lines = (typeof chunk === 'string' ? chunk : decoder.decode(chunk, { stream: true })).split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() as string;
    yield lines;
  }
  if (rest) yield [rest];
}

/** The first request holds only the first line, and its answer says how many lines an earlier attempt has stored. */
export async function importInParts(
  chunks: TextChunks,
  post: (body: string, query: { line: number; more: boolean }) => Promise<ImportState>,
): Promise<ImportState> {
  let header = '';
  let part = '';
  let line = 2;
  let read = 0;
  for await (const lines of linesOf(chunks)) {
    for (const text of lines) {
      if (++read === 1) header = `${text}\n`;
      else if (read >= line) part += `${text}\n`;
      if (read > 1 && part.length < PART_CHARACTERS) continue;
      const state = await post(header + part, { line, more: true });
      if (state.complete) return state;
      line = state.nextLine;
      part = '';
    }
  }
  return post(header + part, { line, more: false });
}
