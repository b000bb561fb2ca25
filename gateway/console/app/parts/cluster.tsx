import type { JSX } from 'preact';

/** For an answer that was gathered from a cluster's nodes. */
export function Unreachable({ nodes }: { nodes: string[] | undefined }): JSX.Element | null {
  if (!nodes?.length) return null;
  return (
    <p class="notice warning" role="status">
      This leaves out the nodes that did not answer: {nodes.join(', ')}
    </p>
  );
}
