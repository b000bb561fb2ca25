/** Line drawings on a grid of 20, in the colour of the text beside them. */
import type { JSX } from 'preact';

const PATHS = {
  overview: 'M3 3v14h14M6.5 12.5l3-4 3 2.5 4-6',
  topics: 'M8 3 6.5 17M13.5 3 12 17M3.5 7.5H17M3 12.5h13.5',
  live: 'M2 10h3.5L8 4l4 12 2.5-6H18',
  groups: 'M3 10h5m0 0c3 0 2-5.5 5-5.5h4M8 10h9M8 10c3 0 2 5.5 5 5.5h4',
  deletions: 'M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5l1 11.5h8l1-11.5M8.5 9v4.5M11.5 9v4.5',
  tenants: 'M2.5 17h15M4 17V3h8v14M12 8h4v9M7 6.5h2M7 10h2M7 13.5h2',
};

export function Icon({ name }: { name: keyof typeof PATHS }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Brand(): JSX.Element {
  return (
    <div class="brand">
      <img src="console/icon.svg" alt="" width="28" height="28" />
      topicmux
    </div>
  );
}
