/**
 * Where in the console the user is, and what the page was asked to show: its search, its filter and how far it has been
 * turned. All of it is kept in the address, so that a link, a reload and Back all work.
 */
import { useLayoutEffect, useState } from 'preact/hooks';

export interface Route {
  page: string;
  /** The topic, group or tenant that the page is about. */
  name: string | undefined;
  params: URLSearchParams;
}

/** An empty one is left out of the address. */
export type Params = Record<string, string | undefined>;

/** The parameters that say how far a listing has been turned begin with this. */
export const PAGING = 'after';

function addressOf(path: string, params: URLSearchParams): string {
  return params.size > 0 ? `${path}?${params}` : path;
}

function withValues(params: Params): URLSearchParams {
  return new URLSearchParams(Object.entries(params).flatMap(([name, value]) => (value ? [[name, value]] : [])));
}

export function linkTo(page: string, name?: string, params: Params = {}): string {
  return addressOf(name === undefined ? `#/${page}` : `#/${page}/${encodeURIComponent(name)}`, withValues(params));
}

export function goTo(page: string, name?: string, params?: Params): void {
  location.hash = linkTo(page, name, params);
}

export function currentRoute(): Route {
  const [path, ...query] = location.hash.split('?');
  const [, page = '', name] = path.split('/');
  const params = new URLSearchParams(query.join('?'));
  try {
    return { page, name: name ? decodeURIComponent(name) : undefined, params };
  } catch {
    return { page, name, params };
  }
}

/** It adds no step to the browser's history, so Back leaves the page, and Forward finds it as it was left. */
function replaceParams(params: URLSearchParams): void {
  history.replaceState(null, '', addressOf(location.hash.split('?')[0] || '#/', params));
  dispatchEvent(new HashChangeEvent('hashchange'));
}

/** Changes what the page is asked to show, and so turns its listings back to their first pages. */
export function setParams(changes: Params): void {
  const kept = [...currentRoute().params].filter(([name]) => !name.startsWith(PAGING));
  replaceParams(withValues({ ...Object.fromEntries(kept), ...changes }));
}

export function setPaging(name: string, afters: string[]): void {
  const others = [...currentRoute().params].filter(([other]) => other !== name);
  replaceParams(new URLSearchParams([...others, ...afters.map((after) => [name, after])]));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useLayoutEffect(() => {
    const update = (): void => setRoute(currentRoute());
    addEventListener('hashchange', update);
    return () => removeEventListener('hashchange', update);
  }, []);
  return route;
}

/** Like `useState`, for a search or a filter. It is '' until it is set. */
export function useParam(name: string): [value: string, set: (value: string) => void] {
  return [useRoute().params.get(name) ?? '', (value) => setParams({ [name]: value })];
}
