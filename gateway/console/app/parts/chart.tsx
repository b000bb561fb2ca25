/** A chart over time. Its colours are the style sheet's, read at each drawing, so it follows light and dark. */
import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import type { Sample } from '../history.js';
import { Card } from './layout.js';

interface Props {
  title: string;
  samples: Sample[];
  /** These, and the formats, must not change. */
  series: { label: string; field: keyof Sample; colour: 'accent' | 'second' | 'dead' }[];
  format(value: number): string;
  formatTick(value: number): string;
  /** The steps that the vertical axis may use. */
  steps: number[];
}

const HEIGHT_PX = 190;
const SHORTEST_SPAN_SECONDS = 30;

function variable(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function clockTime(seconds: number): string {
  return new Date(1000 * seconds).toLocaleTimeString('en-GB');
}

function optionsOf(
  { series, formatTick, steps }: Props,
  width: number,
  point: (index?: number) => void,
): uPlot.Options {
  const axis = { stroke: () => variable('muted'), font: `11px ${variable('sans')}`, ticks: { show: false } };
  return {
    width,
    height: HEIGHT_PX,
    padding: [10, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: { range: (_plot, min, max) => [Math.min(min, max - SHORTEST_SPAN_SECONDS), max] },
      y: { range: (_plot, _min, max) => [0, Math.max(4, 1.15 * max)] },
    },
    axes: [
      { ...axis, size: 28, space: 90, grid: { show: false }, values: (_plot, ticks) => ticks.map(clockTime) },
      {
        ...axis,
        size: 66,
        space: 32,
        incrs: steps,
        grid: { stroke: () => variable('line'), width: 1 },
        values: (_plot, ticks) => ticks.map(formatTick),
      },
    ],
    series: [
      {},
      ...series.map(({ colour }) => ({
        stroke: () => variable(colour),
        fill: () => `${variable(colour)}1f`,
        width: 2,
        points: { show: false },
      })),
    ],
    hooks: { setCursor: [({ cursor }) => point(cursor.idx ?? undefined)] },
  };
}

export function Chart(props: Props): JSX.Element {
  const { title, samples, series, format } = props;
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const [pointed, setPointed] = useState<number>();

  useLayoutEffect(() => {
    const element = holder.current as HTMLDivElement;
    const made = new uPlot(optionsOf(props, element.clientWidth, setPointed), undefined, element);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT_PX }));
    observer.observe(element);
    plot.current = made;
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, []);
  useEffect(() => {
    const times = samples.map(({ atMs }) => atMs / 1000);
    plot.current?.setData([times, ...series.map(({ field }) => samples.map((sample) => sample[field]))]);
  }, [samples]);

  const shown = samples[pointed ?? samples.length - 1];
  const legend = series.map(({ label, field, colour }) => (
    <li key={label} class={colour}>
      {label} <b>{format(shown?.[field] ?? 0)}</b>
    </li>
  ));
  return (
    <Card title={title} aside={<ul class="legend">{legend}</ul>}>
      <div class="chart" ref={holder} role="img" aria-label={`${title} over the last minutes`} />
    </Card>
  );
}
