// One room's view: its history, its composer, its members, and who is typing.
import { unsegment } from 'topicmux/sdk';
import { createComposer } from './composer.js';
import { attempt, copyOf, listAll, onSubmit, post } from './helpers.js';
import { createHistory } from './history.js';

const TYPING_SHOWN_MS = 4000;

/** A room's topic is `room.<id>.<name>`. */
export const nameOf = (topic) => unsegment(topic.split('.')[2]);

export function createRoom(session, topic) {
  const { client, user, online } = session;
  const element = copyOf('room');
  const addForm = element.querySelector('.add-member');
  const composer = createComposer(session, topic, element.querySelector('.composer'));
  const history = createHistory(session, topic, element, composer);
  const typingTimers = new Map();
  let members = [];

  function setTyping(name, typing) {
    clearTimeout(typingTimers.get(name));
    if (typing) typingTimers.set(name, setTimeout(setTyping, TYPING_SHOWN_MS, name, false));
    else typingTimers.delete(name);
    // These two characters keep a right-to-left name from reordering the sentence.
    const names = [...typingTimers.keys()].map((each) => `\u2068${each}\u2069`);
    const sentence = `${names.join(', ')} ${names.length > 1 ? 'are' : 'is'} typing…`;
    element.querySelector('.typing').textContent = names.length > 0 ? sentence : '';
  }

  function showMembers() {
    const present = new Set(online.members.map(({ subject }) => subject));
    const items = members.map((name) => {
      const item = copyOf('member');
      item.querySelector('bdi').textContent = name;
      item.querySelector('small').textContent = present.has(name) ? 'online' : '';
      const button = item.querySelector('button');
      if (name === user) button.textContent = 'Leave';
      button.onclick = () => attempt(addForm, () => post('/remove-member', user, { topic, name }));
      return item;
    });
    element.querySelector('ul').replaceChildren(...items);
    const count = members.filter((name) => present.has(name)).length;
    element.querySelector('summary').textContent = `${count} of ${members.length} online`;
  }

  function loadMembers() {
    return attempt(addForm, async () => {
      const listed = await listAll('members', (page) => client.members.list(topic, page));
      members = listed.map(({ subject }) => subject);
      showMembers();
    });
  }

  element.querySelector('h2').textContent = nameOf(topic);
  onSubmit(addForm, async ({ name }) => {
    await post('/add-member', user, { topic, name });
    addForm.reset();
  });
  loadMembers();

  return {
    element,
    history,
    showMembers,
    loadMembers,

    onMessage(message) {
      history.add(message);
      setTyping(message.publisher, false);
    },

    /** Only the backend can send a signal that has no publisher. */
    onSignal(signal) {
      if (signal.publisher === undefined) loadMembers();
      else if (signal.publisher !== user && signal.text() === 'typing') setTyping(signal.publisher, true);
    },
  };
}
