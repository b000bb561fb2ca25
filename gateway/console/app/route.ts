/** Where in the console the user is, kept in the address so that a link, a reload and Back all work. */
import { useEffect, useState } from 'preact/hooks';

export interface Route {
  page: string;
  /** The topic, group or tenant that the page is about. */
  name: string | undefined;
}

export function linkTo(page: string, name?: string): string {
  return name === undefined ? `#/${page}` : `#/${page}/${encodeURIComponent(name)}`;
}

export function goTo(page: string, name?: string): void {
  location.hash = linkTo(page, name);
}

function currentRoute(): Route {
  const [, page = '', name] = location.hash.split('/');
  try {
    return { page, name: name ? decodeURIComponent(name) : undefined };
  } catch {
    return { page, name };
  }
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const update = (): void => setRoute(currentRoute());
    addEventListener('hashchange', update);
    update();
    return () => removeEventListener('hashchange', update);
  }, []);
  return route;
}
