/**
 * The codec for Kafka's requests and responses, driven by tables of fields. A table is compiled once for each version.
 *
 * What is read has every field, with its default where the version lacks it. What is written may leave any field out.
 * In a *flexible* version, lengths are varints, and each struct ends with tagged fields.
 */
import { malformedRequest, type WireReader, type WireWriter } from './bytes.js';

export interface Codec<Read, Written> {
  read(reader: WireReader): Read;
  write(writer: WireWriter, value: Written): void;
}

interface Layout {
  version: number;
  flexible: boolean;
  nullable?: boolean;
}

export class Field<Read, Written = Read> {
  constructor(
    readonly compile: (layout: Layout) => Codec<Read, Written>,
    readonly fallback: Read,
    readonly versions: readonly [number, number] = [0, Infinity],
  ) {}

  since(version: number): Field<Read, Written> {
    return new Field(this.compile, this.fallback, [version, this.versions[1]]);
  }

  /** The version is the last that has the field. */
  until(version: number): Field<Read, Written> {
    return new Field(this.compile, this.fallback, [this.versions[0], version]);
  }

  or(fallback: Read): Field<Read, Written> {
    return new Field(this.compile, fallback, this.versions);
  }
}

type AnyField = Field<unknown, never>;
export type Fields = Record<string, AnyField>;
export type Decoded<F extends Fields> = { [Name in keyof F]: F[Name]['fallback'] };
export type Encodable<F extends Fields> = {
  [Name in keyof F]?: Parameters<ReturnType<F[Name]['compile']>['write']>[1];
};

function fixed<T>(fallback: T, read: Codec<T, T>['read'], write: Codec<T, T>['write']): Field<T> {
  return new Field(() => ({ read, write }), fallback);
}

/** A value that follows its length, where -1 stands for null. Outside flexible versions, the length has `bits`. */
function sized<Read, Written>(
  fallback: Read,
  bits: 16 | 32,
  compile: (layout: Layout) => {
    length(value: Written): number;
    read(reader: WireReader, length: number): Read;
    write(writer: WireWriter, value: Written, length: number): void;
  },
): Field<Read, Written> {
  return new Field(({ version, flexible, nullable }) => {
    const body = compile({ version, flexible });
    return {
      read(reader) {
        const length = flexible ? reader.varint() - 1 : bits === 16 ? reader.int16() : reader.int32();
        if (length !== -1) return body.read(reader, length);
        if (!nullable) throw malformedRequest('a field that needs a value is null');
        return null as Read;
      },
      write(writer, value) {
        const length = value === null ? -1 : body.length(value);
        if (flexible) writer.varint(length + 1);
        else if (bits === 16) writer.int16(length);
        else writer.int32(length);
        if (length > 0) body.write(writer, value, length);
      },
    };
  }, fallback);
}

const UUID_BYTES = 16;
const MAX_STRING_BYTES = 2 ** 15 - 1;
const MAX_TOPIC_NAME_BYTES = 255;

// biome-ignore-start format: one type to a line
export const int8 = fixed(
  0,
  (reader) => reader.int8(),
  (writer, value) => writer.int8(value),
);
export const int16 = fixed(
  0,
  (reader) => reader.int16(),
  (writer, value) => writer.int16(value),
);
export const int32 = fixed(
  0,
  (reader) => reader.int32(),
  (writer, value) => writer.int32(value),
);
export const int64 = fixed(
  0,
  (reader) => reader.int64(),
  (writer, value) => writer.int64(value),
);
export const boolean = fixed(
  false,
  (reader) => reader.int8() !== 0,
  (writer, value) => writer.int8(Number(value)),
);
export const uuid = fixed<Buffer>(
  Buffer.alloc(UUID_BYTES),
  (reader) => reader.bytes(UUID_BYTES),
  (writer, value) => writer.bytes(value),
);
// biome-ignore-end format: one type to a line

function stringOf(maxBytes: number): Field<string> {
  return sized<string, string>('', 16, () => ({
    length: (value) => Buffer.byteLength(value),
    read(reader, length) {
      if (length > maxBytes) throw malformedRequest(`a string is over ${maxBytes} bytes`);
      return reader.text(length);
    },
    write: (writer, value, length) => writer.text(value, length),
  }));
}

export const string = stringOf(MAX_STRING_BYTES);
/** A name that heads a list of partitions. It is sent once and held for each of them, so it must be short. */
export const topicName = stringOf(MAX_TOPIC_NAME_BYTES);

/** What is read shares the request's memory, so copy it to keep it. */
export const bytes = sized<Buffer, Uint8Array>(Buffer.alloc(0), 32, () => ({
  length: (value) => value.length,
  read: (reader, length) => reader.bytes(length),
  write: (writer, value) => writer.bytes(value),
}));

/** For a string, bytes or an array. Its default becomes null. */
export function nullable<Read, Written>(field: Field<Read, Written>): Field<Read | null, Written | null> {
  const compile = (layout: Layout): Codec<Read | null, Written | null> => field.compile({ ...layout, nullable: true });
  return new Field(compile, null, field.versions);
}

export function array<Read, Written>(item: Field<Read, Written>): Field<Read[], readonly Written[]>;
export function array<F extends Fields>(item: F): Field<Decoded<F>[], readonly Encodable<F>[]>;
export function array(item: AnyField | Fields): Field<unknown[], readonly never[]> {
  return sized<unknown[], readonly never[]>([], 32, (layout) => {
    const codec = item instanceof Field ? item.compile(layout) : compileStruct(item, layout);
    return {
      length: (items) => items.length,
      read(reader, length) {
        reader.countItems(length);
        const items: unknown[] = [];
        while (items.length < length) items.push(codec.read(reader));
        return items;
      },
      write(writer, items) {
        for (const each of items) codec.write(writer, each);
      },
    };
  });
}

function compileStruct<F extends Fields>(fields: F, layout: Layout): Codec<Decoded<F>, Encodable<F>> {
  const all = Object.entries(fields);
  const defaults = Object.fromEntries(all.map(([name, { fallback }]) => [name, fallback]));
  const present = all
    .filter(([, { versions }]) => versions[0] <= layout.version && layout.version <= versions[1])
    .map(([name, field]) => ({ name, fallback: field.fallback, codec: field.compile(layout) }));
  return {
    read(reader) {
      const value = { ...defaults };
      for (const { name, codec } of present) value[name] = codec.read(reader);
      if (layout.flexible) reader.skipTags();
      return value as Decoded<F>;
    },
    write(writer, value) {
      for (const { name, fallback, codec } of present) {
        const given = value[name];
        codec.write(writer, (given === undefined ? fallback : given) as never);
      }
      if (layout.flexible) writer.varint(0);
    },
  };
}

interface ApiTable<Request extends Fields, Response extends Fields> {
  key: number;
  name: string;
  /** The first and the last that are advertised. */
  versions: readonly [number, number];
  flexibleFrom: number;
  request: Request;
  response: Response;
}

export interface Api<Request extends Fields = Fields, Response extends Fields = Fields>
  extends ApiTable<Request, Response> {
  codecs(version: number): {
    request: Codec<Decoded<Request>, Encodable<Request>>;
    response: Codec<Decoded<Response>, Encodable<Response>>;
  };
}

export type RequestOf<A extends { request: Fields }> = Decoded<A['request']>;
export type ResponseOf<A extends { response: Fields }> = Encodable<A['response']>;

export function defineApi<Request extends Fields, Response extends Fields>(
  table: ApiTable<Request, Response>,
): Api<Request, Response> {
  const compiled: ReturnType<Api<Request, Response>['codecs']>[] = [];
  return {
    ...table,
    codecs(version) {
      const layout = { version, flexible: version >= table.flexibleFrom };
      compiled[version] ??= {
        request: compileStruct(table.request, layout),
        response: compileStruct(table.response, layout),
      };
      return compiled[version];
    },
  };
}
