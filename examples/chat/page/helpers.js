// Small things that the page's parts share.

/** A copy of one of index.html's templates. Users' text goes into it only as `textContent`, so it stays text. */
export function copyOf(template) {
  return document.getElementById(template).content.firstElementChild.cloneNode(true);
}

/** Makes these the parent's children. Those that it has already are not moved, so they keep focus and selection. */
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

/** Runs `action`, and shows in the form why it failed. */
export async function attempt(form, action) {
  const alert = form.querySelector('[role=alert]');
  alert.textContent = '';
  try {
    await action();
  } catch (error) {
    alert.textContent = error.message;
  }
}

/** The form cannot be submitted again until `action` has ended. */
export function onSubmit(form, action) {
  const button = form.querySelector('[type=submit]');
  form.onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    await attempt(form, () => action(Object.fromEntries(new FormData(form))));
    button.disabled = false;
  };
}

/** Calls one of backend.js's actions. */
export async function post(path, user, query) {
  const headers = { 'x-session': new URLSearchParams({ user }) };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method: 'POST', headers }).catch(() => {
    throw new Error('The server cannot be reached. Try again.');
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Every item of one of the gateway's listings. */
export async function listAll(field, list) {
  const items = [];
  let after;
  do {
    const page = await list({ after });
    items.push(...page[field]);
    after = page.next;
  } while (after);
  return items;
}
