/**
 * The one way in to TypeBox. Loading its 700 modules one by one would add half a second to every start, so `imports`
 * in package.json points these two names at one bundle of them, which `typebox.build.mjs` makes.
 */
export { Type } from '#typebox';
export { Compile } from '#typebox/compile';
