/** Prints figures as Markdown, ready for the docs. */

export function figure(value) {
  if (typeof value !== 'number') return String(value ?? '');
  return value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
}

/** `rows` are objects with the same keys, which become the headings. */
export function table(rows) {
  const lines = [Object.keys(rows[0]), ...rows.map((row) => Object.values(row).map(figure))];
  const widths = lines[0].map((_, column) => Math.max(...lines.map((line) => line[column].length)));
  const format = (line) => `| ${line.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`;
  console.log(
    [
      '',
      ...lines
        .toSpliced(
          1,
          0,
          widths.map((width) => '-'.repeat(width)),
        )
        .map(format),
      '',
    ].join('\n'),
  );
}

/** One measure beside its bound: `{ atLeast }` or `{ atMost }`. */
export function target(name, value, { atLeast = -Infinity, atMost = Infinity }) {
  const bound = atMost === Infinity ? `at least ${atLeast}` : `at most ${atMost}`;
  console.log(`- ${name}: ${figure(value)} (${bound}: ${value >= atLeast && value <= atMost ? 'met' : 'MISSED'})`);
}
