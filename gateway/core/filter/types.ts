/**
 * What is known of a value before any message is seen.
 *
 * A *kind* is one of CEL's types at run time, held as one bit. A `Type` is the set of kinds that an expression can
 * have. That says more than CEL's `dyn`: a part of `data` may be of many kinds, but is never a timestamp.
 */
export const NULL = 1 << 0;
export const BOOL = 1 << 1;
export const INT = 1 << 2;
export const UINT = 1 << 3;
export const DOUBLE = 1 << 4;
export const STRING = 1 << 5;
export const BYTES = 1 << 6;
export const LIST = 1 << 7;
export const MAP = 1 << 8;
export const TIMESTAMP = 1 << 9;
export const DURATION = 1 << 10;
export const TYPE = 1 << 11;

export const NUMBER = INT | UINT | DOUBLE;
export const MAP_KEY = BOOL | INT | UINT | STRING;
export const ANY = (TYPE << 1) - 1;

export const KIND_NAMES: ReadonlyMap<number, string> = new Map([
  [NULL, 'null_type'],
  [BOOL, 'bool'],
  [INT, 'int'],
  [UINT, 'uint'],
  [DOUBLE, 'double'],
  [STRING, 'string'],
  [BYTES, 'bytes'],
  [LIST, 'list'],
  [MAP, 'map'],
  [TIMESTAMP, 'google.protobuf.Timestamp'],
  [DURATION, 'google.protobuf.Duration'],
  [TYPE, 'type'],
]);

export interface Type {
  kinds: number;
  /** The type of a list's elements or of a map's values. If it is left out, they may be anything. */
  members?: Type;
  /** The kinds of a map's keys, if they are known. */
  keys?: number;
}

export const ANY_TYPE: Type = { kinds: ANY };
export const JSON_TYPE: Type = { kinds: NULL | BOOL | INT | DOUBLE | STRING | LIST | MAP, keys: STRING };
JSON_TYPE.members = JSON_TYPE;
/** The type of the variable `timestamp`. It is told from other integers by its identity. */
export const MILLISECONDS_TYPE: Type = { kinds: INT };

export function membersOf(type: Type): Type {
  return type.members ?? ANY_TYPE;
}

/** What a loop goes over, and `in` looks among: a list's elements, or a map's keys. */
export function itemsOf(type: Type): Type {
  const items: Type[] = [];
  if (type.kinds & LIST) items.push(membersOf(type));
  if (type.kinds & MAP) items.push({ kinds: type.keys ?? MAP_KEY });
  return union(items);
}

/** The type of a value that has one of these types. With none given, nothing is known. */
export function union(types: Type[]): Type {
  if (types.length === 0 || types.includes(ANY_TYPE)) return ANY_TYPE;
  if (types.every((type) => type === types[0])) return types[0];
  const containers = types.filter(({ kinds }) => kinds & (LIST | MAP));
  return {
    kinds: types.reduce((all, { kinds }) => all | kinds, 0),
    members: union(containers.map(membersOf)),
    keys: containers.reduce((all, { kinds, keys = MAP_KEY }) => (kinds & MAP ? all | keys : all), 0),
  };
}

export function canBeEqual(a: Type, b: Type): boolean {
  return (a.kinds & b.kinds) !== 0 || ((a.kinds & NUMBER) !== 0 && (b.kinds & NUMBER) !== 0);
}

export function describe({ kinds }: Type): string {
  if (kinds === ANY) return 'dyn';
  if (kinds === JSON_TYPE.kinds) return 'JSON value';
  const names = [...KIND_NAMES].filter(([kind]) => kinds & kind).map(([, name]) => name);
  return names.join(' or ').toLowerCase().replaceAll('google.protobuf.', '').replace('null_type', 'null');
}
