/**
 * The one way in to TypeBox. It is 700 modules, and loading them one by one takes half a second of every start, so
 * the build replaces this file's output with a bundle of them (`typebox.build.mjs`).
 */
export { Type } from 'typebox';
export { Compile } from 'typebox/compile';
