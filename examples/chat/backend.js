// What the page asks of the backend: a token, and changes to who is in a room. Messages never pass through here,
// because browsers talk straight to the gateway.
import { randomUUID } from 'node:crypto';
import { segment } from 'topicmux/sdk';

const LOBBY = 'room.everyone.Lobby';

/** An answer other than 200, with a message for the user. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** This believes whoever asks. Replace it with your own sign-in. */
export function userOf(request) {
  return checkName(new URLSearchParams(request.headers['x-session']).get('user'));
}

function checkName(text) {
  const name = text?.trim().normalize();
  if (name && name.length <= 30 && !/\p{Cc}/u.test(name)) return name;
  throw new Refusal(400, 'A name takes 1 to 30 characters, and no control characters.');
}

/** Any member of a room may add and remove people. */
async function checkMember(client, user, topic = '') {
  await client.members.get(user, topic).catch((error) => {
    throw ['not_found', 'invalid_topic'].includes(error.code) ? new Refusal(403, 'You are not in this room.') : error;
  });
}

/** The gateway tells the person who was added or removed. This tells the room's other members. */
function announceMembers(client, topic) {
  return client.signal(topic, 'members');
}

/** By path. Each takes the backend's client, the user who asks, and the request's query. */
export const actions = {
  async '/sign-in'(client, user) {
    await client.members.put(user, LOBBY);
    await announceMembers(client, LOBBY);
    return { user };
  },

  /** The token follows the user's memberships. Its one grant lets the user be present in `online`. */
  '/token'(client, user) {
    return client.tokens.create({ subject: user, ttl: '10m', member: true, grants: { subscribe: ['online'] } });
  },

  /** The topic's name holds the room's name. The id keeps two rooms of one name apart. */
  '/create-room'(client, user, { name }) {
    return client.members.put(user, `room.${randomUUID()}.${segment(checkName(name))}`);
  },

  async '/add-member'(client, user, { topic, name }) {
    await checkMember(client, user, topic);
    await client.members.put(checkName(name), topic);
    await announceMembers(client, topic);
  },

  async '/remove-member'(client, user, { topic, name }) {
    await checkMember(client, user, topic);
    await client.members.delete(checkName(name), topic).catch((error) => {
      if (error.code !== 'not_found') throw error; // Someone else may have removed them first.
    });
    await announceMembers(client, topic);
  },
};
