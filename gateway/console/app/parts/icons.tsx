/** Line drawings on a grid of 20, in the colour of the text beside them. */
import type { JSX } from 'preact';

const PATHS = {
  overview: 'M3 3v14h14M6.5 12.5l3-4 3 2.5 4-6',
  topics: 'M8 3 6.5 17M13.5 3 12 17M3.5 7.5H17M3 12.5h13.5',
  policies: 'M3 6h8m4 0h2M3 14h2m4 0h8M11 6a2 2 0 1 0 4 0 2 2 0 0 0-4 0M5 14a2 2 0 1 0 4 0 2 2 0 0 0-4 0',
  live: 'M2 10h3.5L8 4l4 12 2.5-6H18',
  groups: 'M3 10h5m0 0c3 0 2-5.5 5-5.5h4M8 10h9M8 10c3 0 2 5.5 5 5.5h4',
  deletions: 'M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5l1 11.5h8l1-11.5M8.5 9v4.5M11.5 9v4.5',
  busiest: 'M3.5 4.5h13M3.5 10h9M3.5 15.5h5',
  scheduled: 'M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14M10 6v4l2.5 2',
  members:
    'M8 4a2.7 2.7 0 1 0 0 5.4A2.7 2.7 0 0 0 8 4M2.5 16.5c0-6 11-6 11 0M13 4.3c2.6.6 2.6 4.2 0 4.8M15.5 12.5c1.3.8 2 2 2 4',
  'kafka-groups': 'M3 5h8m3 0h3M3 10h4m3 0h7M3 15h10m3 0h1M11 3v4M7 8v4M13 13v4',
  views: 'M3 4h14l-5.5 6.5V16l-3 1v-6.5z',
  connections: 'M7.5 2.5v4M12.5 2.5v4M5 6.5h10V9a5 5 0 0 1-10 0zM10 14v3.5',
  audit: 'M5 3h10v14H5zM8 7h4M8 10h4M8 13h2',
  nodes: 'M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.5M6 14h.5',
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
