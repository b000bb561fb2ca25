/**
 * A fact's key is `space/tenant/text`, with one character for each byte of UTF-8. JavaScript and SQLite then agree
 * on the order of keys, which is that of their bytes.
 */
import type { FactKey } from '../api/control.js';

const NOT_ASCII = /[\u0080-\uffff]/;

export function toKeyText(text: string): string {
  return NOT_ASCII.test(text) ? Buffer.from(text).toString('latin1') : text;
}

export function fromKeyText(text: string): string {
  return NOT_ASCII.test(text) ? Buffer.from(text, 'latin1').toString() : text;
}

export function factKey(space: string, tenant: number, text = ''): string {
  return `${space}/${tenant}/${toKeyText(text)}`;
}

export function parseFactKey(key: string): FactKey {
  const first = key.indexOf('/');
  const second = key.indexOf('/', first + 1);
  const tenant = Number(key.slice(first + 1, second));
  return { space: key.slice(0, first), tenant, key: fromKeyText(key.slice(second + 1)) };
}
