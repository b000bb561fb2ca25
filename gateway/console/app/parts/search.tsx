import type { JSX } from 'preact';
import { useParam } from '../route.js';

/** A search box, whose text is the address's parameter `param`. */
export function Search({ param, label }: { param: string; label: string }): JSX.Element {
  const [typed, setTyped] = useParam(param);
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={`${label}…`}
      spellcheck={false}
      autocapitalize="off"
      value={typed}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
}
