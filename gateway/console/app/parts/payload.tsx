/** A whole payload, as text or in hex, to read, copy or download. */
import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { bytes } from '../../../codec/readable.js';
import { download } from '../download.js';
import { hexLines, hexOf, textOf, visibleLines } from '../payloads.js';
import { Card } from './layout.js';
import { Empty, Problem } from './states.js';

/** A larger payload is drawn in steps of this, since laying out many megabytes would freeze the page. */
const STEP_BYTES = 2 ** 20;

/** A page that is served without TLS, and not from localhost, has only the older way. */
async function copy(text: string): Promise<void> {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const fill = (event: ClipboardEvent): void => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  };
  document.addEventListener('copy', fill);
  const copied = document.execCommand('copy');
  document.removeEventListener('copy', fill);
  if (!copied) throw new Error('The browser does not let this page copy. Download the payload instead.');
}

/** `name` is for the downloaded file, without its extension. */
export function Payload({ data, name, json }: { data: Uint8Array; name: string; json: boolean }): JSX.Element {
  const text = useMemo(() => textOf(data), [data]);
  const [wantsHex, setWantsHex] = useState(false);
  const [shownBytes, setShownBytes] = useState(STEP_BYTES);
  const [outcome, setOutcome] = useState<{ done?: string; error?: unknown }>({});
  const hex = wantsHex || text === undefined;
  const shown = useMemo(
    () => (hex ? hexLines(data.subarray(0, shownBytes)) : visibleLines(textOf(data, shownBytes) ?? '')),
    [data, hex, shownBytes],
  );
  if (data.length === 0) {
    return (
      <Card title="Payload">
        <Empty title="It is empty" />
      </Card>
    );
  }

  const copyAll = (): void =>
    void copy(hex ? hexOf(data, '') : text).then(
      () => setOutcome({ done: `Copied ${bytes(data.length)} as ${hex ? 'hex' : 'text'}.` }),
      (error: unknown) => setOutcome({ error }),
    );
  const extension = text === undefined ? 'bin' : json ? 'json' : 'txt';
  const controls = (
    <div class="actions">
      <output class="outcome">{outcome.done}</output>
      {text !== undefined && (
        <button type="button" onClick={() => setWantsHex(!hex)}>
          {hex ? 'Show as text' : 'Show in hex'}
        </button>
      )}
      <button type="button" onClick={copyAll}>
        {hex ? 'Copy as hex' : 'Copy'}
      </button>
      <button type="button" onClick={() => download(data, `${name}.${extension}`)}>
        Download
      </button>
    </div>
  );
  return (
    <Card title={hex ? 'Payload, in hex' : 'Payload'} aside={controls}>
      <Problem error={outcome.error} />
      <pre class={hex ? 'document payload hex' : 'document payload'}>{shown}</pre>
      {shownBytes < data.length && (
        <footer class="pager">
          <span>
            The first {bytes(shownBytes)} of {bytes(data.length)}. Copy and Download take it all.
          </span>
          <button type="button" onClick={() => setShownBytes(shownBytes + STEP_BYTES)}>
            Show more
          </button>
        </footer>
      )}
    </Card>
  );
}
