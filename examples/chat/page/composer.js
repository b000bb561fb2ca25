// The box in which the user writes and edits. Text leaves it only once the gateway has stored it.
import { attempt, onSubmit } from './helpers.js';

const TYPING_EVERY_MS = 2000;

export function createComposer({ client }, topic, form) {
  const box = form.elements.text;
  const banner = form.querySelector('.editing');
  /** While editing: the offset to replace, and what the box held before. */
  let editing;
  let signalledAtMs = Number.NEGATIVE_INFINITY;

  function stopEditing() {
    if (editing) box.value = editing.draft;
    editing = undefined;
    banner.hidden = true;
  }

  onSubmit(form, async ({ text }) => {
    if (!text.trim()) return;
    const edit = editing;
    // Without a connection this waits, and the SDK stores the message once when there is one again.
    await client.publish(topic, text, { replaces: edit?.offset });
    signalledAtMs = Number.NEGATIVE_INFINITY;
    // The user may have typed on, or begun an edit, in the meantime.
    const withoutSent = (value) => (value.startsWith(text) ? value.slice(text.length) : value);
    if (edit) {
      if (editing === edit) stopEditing();
    } else if (editing) editing.draft = withoutSent(editing.draft);
    else box.value = withoutSent(box.value);
  });

  box.oninput = () => {
    if (editing || performance.now() - signalledAtMs < TYPING_EVERY_MS) return;
    signalledAtMs = performance.now();
    client.signal(topic, 'typing').catch(() => {}); // A lost signal does no harm.
  };
  box.onkeydown = ({ key }) => {
    if (key === 'Escape') stopEditing();
  };
  banner.querySelector('button').onclick = stopEditing;

  return {
    attempt: (action) => attempt(form, action),

    edit(message) {
      editing = { offset: message.offset, draft: editing?.draft ?? box.value };
      banner.hidden = false;
      box.value = message.text();
      box.focus();
    },

    unsend(message) {
      if (editing?.offset === message.offset) stopEditing();
      attempt(form, () => client.publish(topic, '', { replaces: message.offset }));
    },
  };
}
