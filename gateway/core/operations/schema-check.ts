/** Checks input against a schema, and says in one sentence what is wrong. An unknown name is always an error. */

import type { Static, TObject, TSchema } from 'typebox';
import type { Validator } from 'typebox/compile';
import type { TLocalizedValidationError } from 'typebox/error';
import { quote, type TopicmuxError } from '../../../sdk/protocol/errors.js';
import { invalidRequest } from '../api/errors.js';
import { Strict } from './schemas.js';
import { Compile } from './typebox.js';

/** The parts of JSON Schema that are read here. */
interface Shape {
  type?: string;
  const?: unknown;
  enum?: unknown[];
  anyOf?: Shape[];
  items?: Shape;
  properties?: Record<string, Shape>;
}

const NO_FIELDS = Strict({});
const validators = new WeakMap<TSchema, Validator>();

/** Checks named parameters. Text becomes a number, a flag, a word or a list where the schema asks for one. */
export function checkParameters<S extends TObject>(schema: S | undefined, input: unknown, noun: string): Static<S> {
  const properties: Record<string, Shape> = (schema ?? NO_FIELDS).properties;
  if (input !== undefined && input !== null && (typeof input !== 'object' || Array.isArray(input))) {
    throw invalidRequest(`The ${noun}s must be an object.`);
  }
  const values: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(input ?? {})) {
    if (!Object.hasOwn(properties, name)) throw unknownName(noun, name, Object.keys(properties));
    if (Array.isArray(value) && !allows(properties[name], 'array')) {
      throw invalidRequest(`The ${noun} ${quote(name)} is given more than once. Give it once.`);
    }
    if (value !== undefined) values[name] = fromText(properties[name], value);
  }
  return check(schema ?? NO_FIELDS, values, noun) as Static<S>;
}

/** Checks a JSON body as it is. */
export function checkBody<S extends TSchema>(schema: S | undefined, body: unknown): Static<S> {
  return check(schema ?? NO_FIELDS, body === undefined ? {} : body, 'field') as Static<S>;
}

export function unknownName(noun: string, name: string, known: readonly string[]): TopicmuxError {
  const remedy = known.length > 0 ? `Use one of: ${known.join(', ')}.` : 'This request takes none.';
  return invalidRequest(`Unknown ${noun} ${quote(name)}. ${remedy}`);
}

function allows(shape: Shape, type: string): boolean {
  return shape.type === type || (shape.anyOf?.some((option) => allows(option, type)) ?? false);
}

function takesWord(shape: Shape, word: string): boolean {
  if (shape.const === word || shape.enum?.includes(word)) return true;
  return shape.anyOf?.some((option) => takesWord(option, word)) ?? false;
}

function fromText(shape: Shape, value: unknown): unknown {
  if (typeof value !== 'string') return value;
  if (takesWord(shape, value.toLowerCase())) return value.toLowerCase();
  if (allows(shape, 'string')) return value;
  if ((allows(shape, 'integer') || allows(shape, 'number')) && /^-?\d+(\.\d+)?$/.test(value)) return Number(value);
  if (allows(shape, 'boolean') && /^(true|false)$/i.test(value)) return value.toLowerCase() === 'true';
  return allows(shape, 'array') ? value.split(',') : value;
}

function check(schema: TSchema, value: unknown, noun: string): unknown {
  let validator = validators.get(schema);
  if (!validator) {
    validator = Compile(schema);
    validators.set(schema, validator);
  }
  if (validator.Check(value)) return value;
  throw explain(schema, validator.Errors(value), noun);
}

function explain(schema: TSchema, errors: TLocalizedValidationError[], noun: string): TopicmuxError {
  const nameOf = (pointer: string): string => pointer.slice(1).replaceAll('/', '.');
  for (const error of errors) {
    if (error.keyword !== 'additionalProperties') continue;
    const known = Object.keys(shapeAt(schema, error.schemaPath)?.properties ?? {});
    return unknownName(noun, nameOf(`${error.instancePath}/${error.params.additionalProperties[0]}`), known);
  }
  // Of the errors that a union gives, those deepest in the value come from the branch that was meant.
  const depth = (error: TLocalizedValidationError): number => error.instancePath.split('/').length;
  const first = errors.reduce((deepest, error) => (depth(error) > depth(deepest) ? error : deepest));
  if (first.keyword === 'required') {
    const name = nameOf(`${first.instancePath}/${first.params.requiredProperties[0]}`);
    return invalidRequest(`The ${noun} ${quote(name)} is required.`);
  }
  // Past the cap on reported errors, an unknown field shows only as a value that no schema admits.
  if (first.keyword === 'boolean') {
    const parent = shapeAt(schema, first.schemaPath.replace(/\/additionalProperties$/, ''));
    return unknownName(noun, nameOf(first.instancePath), Object.keys(parent?.properties ?? {}));
  }
  const here = errors.filter((error) => error.instancePath === first.instancePath && error.keyword !== 'anyOf');
  // A literal of the wrong type fails twice, and its value says all that is needed.
  const literals = here.filter(({ keyword }) => keyword === 'const').map(({ schemaPath }) => schemaPath);
  const telling = here.filter(({ keyword, schemaPath }) => keyword !== 'type' || !literals.includes(schemaPath));
  const demands = [...new Set(telling.map(demandOf))].join(', or ');
  const subject = first.instancePath === '' ? 'The body' : `The ${noun} ${quote(nameOf(first.instancePath))}`;
  return invalidRequest(`${subject} ${demands || 'is not valid'}.`);
}

function demandOf(error: TLocalizedValidationError): string {
  if (error.keyword === 'const') return `must be ${JSON.stringify(error.params.allowedValue)}`;
  if (error.keyword === 'enum') return `must be one of: ${error.params.allowedValues.join(', ')}`;
  if (error.keyword === 'minLength' || error.keyword === 'minItems') {
    if (error.params.limit === 1) return 'must not be empty';
  }
  return error.message;
}

function shapeAt(schema: TSchema, pointer: string): Shape | undefined {
  let node: unknown = schema;
  for (const step of pointer.split('/').slice(1)) node = (node as Record<string, unknown> | undefined)?.[step];
  return node as Shape | undefined;
}
