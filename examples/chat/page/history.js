// A room's scrolling list of messages, and its read mark.
import { Conversation } from './conversation.js';
import { copyOf, setChildren } from './helpers.js';

const PAGE_MESSAGES = 50;
const KEPT_MESSAGES = 500;
const timeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });

/** `composer` edits and unsends, and shows errors. `onRead` is called when the reader reaches the bottom. */
export function createHistory({ client, user, onRead }, topic, element, composer) {
  const [scroller, list, older, newer] = ['.history', 'ol', '.older', '.newer'].map((s) => element.querySelector(s));
  const conversation = new Conversation();
  const items = new WeakMap();
  let markedOffset = -1;

  // The column is reversed, so `scrollTop` is 0 at the bottom and negative above it.
  const atBottom = () => scroller.scrollTop > -8;

  function itemOf(message) {
    if (items.has(message)) return items.get(message);
    const item = copyOf('message');
    // The gateway takes `publisher` from the token, so nobody can write under another's name.
    item.querySelector('bdi').textContent = message.publisher;
    item.querySelector('time').textContent = timeFormat.format(message.timestamp);
    item.querySelector('p').textContent = message.text();
    item.querySelector('.edited').hidden = message.replaces === undefined;
    item.querySelector('.actions').hidden = message.publisher !== user;
    item.querySelector('.edit').onclick = () => composer.edit(message);
    item.querySelector('.unsend').onclick = () => composer.unsend(message);
    items.set(message, item);
    return item;
  }

  /** A reader who has scrolled up keeps the same message in the same place, whatever changes around it. */
  function render() {
    const wanted = conversation.messages.map(itemOf);
    const topOf = (item) => item.getBoundingClientRect().top;
    const anchor = !atBottom() && wanted.find((item) => item.isConnected && topOf(item) >= topOf(scroller));
    const top = anchor && topOf(anchor);
    setChildren(list, wanted);
    older.hidden = conversation.before === null;
    if (anchor) scroller.scrollTop += topOf(anchor) - top;
  }

  async function loadOlder() {
    older.disabled = true;
    await composer.attempt(async () => {
      // A page can hold nothing but corrections, so read on until there is more to show.
      const shown = conversation.messages.length;
      while (conversation.before !== null && conversation.messages.length <= shown) {
        const before = Number.isFinite(conversation.before) ? conversation.before : undefined;
        const page = await client.read(topic, { last: PAGE_MESSAGES, before });
        for (const message of page.messages) conversation.add(message);
        conversation.before = page.before;
      }
    });
    older.disabled = false;
    render();
    onRead();
  }

  older.onclick = loadOlder;
  newer.onclick = () => scroller.scrollTo(0, 0);
  scroller.onscroll = () => atBottom() && onRead();
  loadOlder();

  return {
    add(message) {
      conversation.add(message);
      if (atBottom() && !older.disabled) conversation.keepNewest(KEPT_MESSAGES);
      render();
      if (message.publisher === user && message.replaces === undefined) scroller.scrollTo(0, 0);
    },

    /** Moves the read mark, if the user can see the newest message. */
    async markRead() {
      const offset = conversation.newestOffset;
      if (offset <= markedOffset || document.hidden || !atBottom()) return;
      await client.subjects.markRead(user, topic, offset);
      markedOffset = offset;
    },

    showUnread(count) {
      newer.hidden = count === 0 || atBottom();
    },
  };
}
