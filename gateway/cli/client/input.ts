/** A file or standard input, as people save them: gzipped or not, and in UTF-8 or UTF-16, with or without a mark. */
import { createReadStream, statSync } from 'node:fs';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { utf8Converter } from '../../codec/text.js';
import { UsageError } from './usage.js';

type Chunks = AsyncIterable<Buffer>;

const PROBLEMS: Record<string, string> = {
  ENOENT: 'it does not exist',
  EISDIR: 'it is a folder',
  EACCES: 'permission is denied',
};

export class Input {
  readonly name: string;
  /** Known for a regular file, which is also the only kind that can be read twice. */
  readonly sizeBytes: number | undefined;
  readonly #file: string | undefined;
  #readBytes = 0;

  /** No file, or `-`, is standard input. */
  constructor(file: string | undefined) {
    this.#file = file === '-' ? undefined : file;
    this.name = this.#file === undefined ? 'standard input' : quote(this.#file);
    try {
      const status = this.#file === undefined ? undefined : statSync(this.#file);
      this.sizeBytes = status?.isFile() ? status.size : undefined;
    } catch (error) {
      throw this.#unreadable(error);
    }
  }

  /** How much of it has been read, from 0 to 1. */
  get share(): number | undefined {
    return this.sizeBytes ? this.#readBytes / this.sizeBytes : undefined;
  }

  /** Its bytes, unchanged. */
  async *bytes(): AsyncGenerator<Buffer> {
    this.#readBytes = 0;
    try {
      const stream =
        this.#file === undefined ? process.stdin : createReadStream(this.#file, { highWaterMark: 2 ** 20 });
      for await (const chunk of stream) {
        this.#readBytes += chunk.length;
        yield chunk;
      }
    } catch (error) {
      throw this.#unreadable(error);
    }
  }

  /** Its text in UTF-8, with no byte order mark at the start. `encoding` is what a file with no mark was saved in. */
  async *text(encoding?: string): AsyncGenerator<Buffer> {
    try {
      const [magic, saved] = await peek(this.bytes());
      const [head, chunks] = await peek(magic[0] === 0x1f && magic[1] === 0x8b ? gunzip(saved) : saved);
      const convert = utf8Converter(head, encoding);
      for await (const chunk of chunks) yield convert(chunk, false);
      convert(Buffer.alloc(0), true);
    } catch (error) {
      if (error instanceof UsageError) throw error;
      const advice = encoding ? 'Check --encoding' : 'It is damaged or cut short; save it again';
      const message = `Cannot read ${this.name}: ${(error as Error).message}. ${advice}.`;
      throw new TopicmuxError('invalid_request', message, { cause: error });
    }
  }

  /** Adds to an error the line of this input that caused it, and what had been done by then. */
  locate(error: unknown, outcome: string | undefined): unknown {
    if (!(error instanceof TopicmuxError)) return error;
    const where = error.line === undefined ? '' : `Line ${error.line} of ${this.name}: `;
    return new TopicmuxError(error.code, `${where}${error.message} ${outcome ?? ''}`.trimEnd(), { cause: error });
  }

  #unreadable(error: unknown): UsageError {
    const { code = '', message } = error as NodeJS.ErrnoException;
    return new UsageError(`Cannot read ${this.name}: ${PROBLEMS[code] ?? message}. Check the file's name.`);
  }
}

/** Returns the first bytes, enough to recognise a format, and the whole stream again, with those as its first chunk. */
export async function peek(chunks: Chunks, bytes = 3): Promise<[Buffer, Chunks]> {
  const iterator = chunks[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  // A short first line of live input must not wait for the next.
  while (head.length < bytes && head.at(-1) !== 0x0a) {
    const { done, value } = await iterator.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  async function* whole(): AsyncGenerator<Buffer> {
    try {
      yield head;
      yield* { [Symbol.asyncIterator]: () => iterator };
    } finally {
      await iterator.return?.();
    }
  }
  return [head, whole()];
}

function gunzip(chunks: Chunks): Chunks {
  // A failure destroys the last stream too, and so reaches its reader.
  return pipeline(Readable.from(chunks), createGunzip({ chunkSize: 2 ** 20 }), () => {});
}
