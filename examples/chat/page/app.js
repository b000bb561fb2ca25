// The page: signing in, the list of rooms, and the one subscription that feeds them all. It holds no key, only a
// short-lived token that the SDK renews.
import { connect } from 'topicmux/sdk';
import { attempt, copyOf, listAll, onSubmit, post, setChildren } from './helpers.js';
import { createRoom, nameOf } from './room.js';

const REFRESH_EVERY_MS = 250;
const $ = (selector) => document.querySelector(selector);

async function chat(user) {
  const { url } = await (await fetch('/config')).json();
  const client = await connect({ url, getToken: async () => (await post('/token', user)).token });
  // Subscribe before reading anything, so that no message falls between a read and the subscription.
  const mine = client.subscribe(['$mine'], { signals: true });
  await mine.ready;
  const online = await client.presence('online');

  /** By topic: a link to each of the user's rooms, and the view of each that has been opened. */
  const links = new Map();
  const rooms = new Map();
  const openTopic = () => location.hash.slice(1);
  let stale = false;
  let refreshing = false;

  function showOpenRoom() {
    const topic = openTopic();
    if (links.has(topic) && !rooms.has(topic)) {
      rooms.set(topic, createRoom({ client, user, online, onRead: refresh }, topic));
    }
    setChildren($('main'), rooms.has(topic) ? [rooms.get(topic).element] : []);
    for (const [each, link] of links) link.firstElementChild.ariaCurrent = each === topic;
  }

  function drop(topic) {
    if (links.has(topic) && topic === openTopic()) $('#status').textContent = `You are no longer in ${nameOf(topic)}.`;
    links.get(topic)?.remove();
    links.delete(topic);
    rooms.delete(topic);
    showOpenRoom();
  }

  function showInbox(inbox) {
    const topics = new Set(inbox.map(({ topic }) => topic));
    for (const topic of links.keys()) if (!topics.has(topic)) drop(topic);
    for (const { topic, unread } of inbox) {
      if (!links.has(topic)) {
        const link = copyOf('room-link');
        link.querySelector('a').href = `#${topic}`;
        link.querySelector('bdi').textContent = nameOf(topic);
        links.set(topic, link);
        if (topic === openTopic()) showState();
      }
      links.get(topic).querySelector('.unread').textContent = unread > 99 ? '99+' : unread || '';
      rooms.get(topic)?.history.showUnread(unread);
    }
    const byName = [...topics].sort((a, b) => nameOf(a).localeCompare(nameOf(b)));
    setChildren(
      $('#rooms'),
      byName.map((topic) => links.get(topic)),
    );
    showOpenRoom();
  }

  /** The gateway counts what is unread, so the page asks again after any change. A burst of changes asks once. */
  async function refresh() {
    stale = true;
    if (refreshing) return;
    refreshing = true;
    while (stale && client.state !== 'closed') {
      stale = false;
      // This fails if the user has just been removed, which the inbox then shows.
      await rooms.get(openTopic())?.history.markRead().catch(console.warn);
      await attempt($('#create-room'), async () => {
        showInbox(await listAll('topics', (page) => client.subjects.inbox(user, page)));
      });
      await new Promise((resolve) => setTimeout(resolve, REFRESH_EVERY_MS));
    }
    refreshing = false;
  }

  function showState() {
    $('#status').textContent = client.state === 'reconnecting' ? 'Reconnecting…' : '';
  }

  mine.onSignal((signal) => {
    if (signal.type === 'signal') return rooms.get(signal.topic)?.onSignal(signal);
    if (signal.type === 'left') drop(signal.topic);
    refresh();
  });
  online.onChange(() => {
    for (const room of rooms.values()) room.showMembers();
  });
  client.onStateChange((state) => {
    showState();
    if (state !== 'connected') return;
    // The subscription catches up on messages by itself, but signals are not repeated.
    refresh();
    for (const room of rooms.values()) room.loadMembers();
  });
  window.onhashchange = () => {
    showState();
    showOpenRoom();
    refresh();
  };
  window.onfocus = document.onvisibilitychange = refresh;
  onSubmit($('#create-room'), async ({ name }) => {
    location.hash = (await post('/create-room', user, { name })).topic;
    $('#create-room').reset();
  });

  $('#user').textContent = user;
  $('#chat').hidden = false;
  refresh();
  try {
    for await (const message of mine) {
      rooms.get(message.topic)?.onMessage(message);
      refresh();
    }
  } finally {
    await client.close();
  }
}

// Each tab remembers its own user, so that you can try the chat with two tabs.
onSubmit($('#sign-in'), async ({ name }) => {
  sessionStorage.setItem('user', (await post('/sign-in', name)).user);
  location.reload();
});
$('#sign-out').onclick = () => {
  sessionStorage.removeItem('user');
  location.assign('/');
};

// `chat` ends only if it fails, such as when the user's tokens are revoked.
const user = sessionStorage.getItem('user');
if (user) await attempt($('#sign-in'), () => chat(user));
$('#chat').hidden = true;
$('#sign-in').hidden = false;
$('#sign-in input').focus();
