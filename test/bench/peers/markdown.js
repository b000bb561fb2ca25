/** The results as Markdown: the systems, a table for each number of topics, and the notes. */
import { figure } from '../support/report.js';
import { SYSTEMS } from './systems/index.js';
import { WORKLOADS } from './workloads/index.js';

function table(headings, rows) {
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |\n`;
  return [headings, headings.map(() => '---'), ...rows].map(line).join('');
}

/** The median, and how far the furthest run was from it. */
function textOf(cell, key) {
  if (!cell || cell.missing) return cell?.missing ?? '';
  const [median, [lowest, highest]] = [cell[key], cell.ranges[key]];
  const spread = Math.round((Math.max(median - lowest, highest - median) / median) * 100);
  return spread > 0 ? `${figure(median)} ±${spread}%` : figure(median);
}

function sizeSection(topics, bySystem, systems) {
  const rows = [];
  const notes = [];
  for (const { name, rows: labels } of WORKLOADS) {
    const cells = systems.map((system) => bySystem[system.name]?.[name]);
    if (!cells.some(Boolean)) continue;
    for (const [key, label] of Object.entries(labels)) {
      rows.push([label, ...cells.map((cell) => textOf(cell, key))]);
    }
    for (const [column, cell] of cells.entries()) {
      const note = cell?.note ?? (name === 'start' && cell?.missing);
      if (note) notes.push(`- ${systems[column].title}, ${name}: ${note}\n`);
    }
  }
  const figures = table(['', ...systems.map(({ title }) => title)], rows);
  return [`### ${Number(topics).toLocaleString('en-US')} topics\n`, figures, notes.join('')].filter(Boolean).join('\n');
}

export function markdown({ machine, scale, versions, cells }) {
  const systems = SYSTEMS.filter(({ name }) => versions[name]);
  const differences = systems.flatMap(({ title, notes = {} }) =>
    Object.entries(notes).map(([workload, note]) => `- ${title}, ${workload}: ${note}\n`),
  );
  return [
    `${machine}${scale === 1 ? '' : `, at scale ${scale}`}.\n`,
    table(
      ['System', 'Version', 'An acknowledged message is'],
      systems.map(({ name, title, acknowledgement }) => [title, versions[name], acknowledgement]),
    ),
    ...Object.entries(cells).map(([topics, bySystem]) => sizeSection(topics, bySystem, systems)),
    ...(differences.length > 0 ? ['### Where the work differs\n', differences.join('')] : []),
  ].join('\n');
}
