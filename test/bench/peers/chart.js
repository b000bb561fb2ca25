/** The rate of publishing against the number of topics, as grouped bars on one linear scale from zero. */
import { figure } from '../support/report.js';
import { fastestRate } from './median.js';
import { SYSTEMS } from './systems/index.js';

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [880, 420, 64, 860, 112, 376];
const COLOURS = ['#1f5fd6', '#2f9e8f', '#1b6158', '#e39a1f', '#8a63b8', '#8b949e'];
const MUTED = '#57606a';

const thousands = (rate) => (rate === 0 ? '0' : `${figure(rate / 1000)}k`);
const round = (value) => Math.round(value * 10) / 10;
const text = (x, y, words, more = '') => `<text x="${round(x)}" y="${round(y)}" ${more}>${words}</text>`;
const box = (x, y, width, height, fill) =>
  `<rect x="${round(x)}" y="${round(y)}" width="${round(width)}" height="${round(height)}" fill="${fill}"/>`;

/** A round step that gives at most six grid lines. */
function stepFor(highest) {
  const power = 10 ** Math.floor(Math.log10(highest / 6));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * 6 >= highest);
}

export function chart({ cells }) {
  const groups = Object.entries(cells);
  const rates = groups.flatMap(([, bySystem]) => Object.values(bySystem).map((each) => fastestRate(each) ?? 0));
  const highest = Math.max(1000, ...rates);
  const step = stepFor(highest);
  const ceiling = Math.ceil(highest / step) * step;
  const yOf = (rate) => BOTTOM - (rate / ceiling) * (BOTTOM - TOP);
  const title = 'Acknowledged publishes per second, by number of topics';
  const parts = [
    `<title>${title}</title>`,
    box(0, 0, WIDTH, HEIGHT, '#fff'),
    text(20, 30, title, 'font-size="18" font-weight="600"'),
    text(
      20,
      52,
      '256-byte messages from the fastest client of each. Kafka and plain JetStream acknowledge without syncing.',
      `fill="${MUTED}"`,
    ),
  ];

  let legendX = 20;
  for (const [index, system] of SYSTEMS.entries()) {
    parts.push(box(legendX, 68, 12, 12, COLOURS[index]), text(legendX + 18, 79, system.title));
    legendX += 30 + system.title.length * 7;
  }
  for (let rate = 0; rate <= ceiling; rate += step) {
    parts.push(box(LEFT, yOf(rate), RIGHT - LEFT, 1, rate === 0 ? MUTED : '#e4e7eb'));
    parts.push(text(LEFT - 8, yOf(rate) + 4, thousands(rate), `text-anchor="end" fill="${MUTED}"`));
  }

  const groupWidth = (RIGHT - LEFT) / groups.length;
  const slot = Math.min(64, groupWidth / (SYSTEMS.length + 1));
  for (const [place, [topics, bySystem]] of groups.entries()) {
    const middle = LEFT + (place + 0.5) * groupWidth;
    const label = `${Number(topics).toLocaleString('en-US')} topics`;
    parts.push(text(middle, BOTTOM + 26, label, 'text-anchor="middle" font-size="14" font-weight="600"'));
    for (const [index, { name }] of SYSTEMS.entries()) {
      const x = middle + (index - (SYSTEMS.length - 1) / 2) * slot;
      const create = bySystem[name]?.create;
      const rate = fastestRate(bySystem[name]);
      if (rate === undefined) {
        const reason = create?.missing?.startsWith('gave out') ? create.missing : 'not measured';
        const upright = `transform="rotate(-90 ${round(x + 4)} ${BOTTOM - 8})"`;
        parts.push(text(x + 4, BOTTOM - 8, reason, `${upright} font-size="12" fill="${COLOURS[index]}"`));
        continue;
      }
      parts.push(box(x - slot / 2 + 2, yOf(rate), slot - 4, BOTTOM - yOf(rate), COLOURS[index]));
      parts.push(text(x, yOf(rate) - 5, thousands(rate), 'text-anchor="middle" font-size="12"'));
    }
  }
  const frame = `viewBox="0 0 ${WIDTH} ${HEIGHT}" width="${WIDTH}" height="${HEIGHT}" role="img"`;
  const font = 'font-family="system-ui, sans-serif" font-size="13" fill="#1f2328"';
  return `<svg xmlns="http://www.w3.org/2000/svg" ${frame} ${font}>\n${parts.join('\n')}\n</svg>\n`;
}
