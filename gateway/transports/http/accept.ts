/** Chooses between the two forms of a read by the request's `Accept` header (RFC 9110, section 12.5.1). */

/** A stream never ends, so it must be asked for by name, and be wanted at least as much as JSON. */
export function prefersEventStream(accept = ''): boolean {
  if (!/event-stream/i.test(accept)) return false;
  const weights = new Map<string, number>();
  for (const range of accept.toLowerCase().split(',')) {
    const [type, ...parameters] = range.split(';').map((part) => part.trim());
    const weight = parameters.find((parameter) => parameter.startsWith('q='))?.slice('q='.length);
    weights.set(type, Number(weight ?? 1));
  }
  const stream = weights.get('text/event-stream') ?? 0;
  const json = weights.get('application/json') ?? weights.get('application/*') ?? weights.get('*/*') ?? 0;
  return stream > 0 && stream >= json;
}
