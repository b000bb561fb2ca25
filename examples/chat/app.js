// The chat's page. It holds no key: only a short-lived token, which the SDK renews on the open socket.
import { connect, segment } from 'topicmux/sdk';

const SHOWN_MESSAGES = 200;
const [join, say, main, list, status] = ['#join', '#say', 'main', 'ol', '[role=status]'].map((selector) =>
  document.querySelector(selector),
);

function report(error) {
  status.textContent = error.message;
}

function show(message) {
  // The gateway sets `publisher` from the token, so nobody can write under another's name.
  const author = Object.assign(document.createElement('b'), { textContent: message.publisher });
  const item = document.createElement('li');
  item.append(author, ' ', message.text());
  list.append(item);
  if (list.children.length > SHOWN_MESSAGES) list.firstElementChild.remove();
  list.scrollTop = list.scrollHeight;
}

async function chat(url, { company, name, room }) {
  const getToken = async () => {
    const response = await fetch(`/token?${new URLSearchParams({ company, name })}`, { method: 'POST' });
    if (!response.ok) throw new Error(`the backend answered ${response.status}`);
    return response.text();
  };
  const client = await connect({ url, getToken });
  const showState = () => {
    status.textContent = `${name} in ${room} at ${company}: ${client.state}`;
  };
  const stopShowingState = client.onStateChange(showState);
  showState();

  const topic = `room.${segment(room.trim().normalize())}`;
  say.onsubmit = (event) => {
    event.preventDefault();
    client.publish(topic, say.elements.text.value).catch(report);
    say.reset();
  };
  main.hidden = false;
  say.elements.text.focus();
  try {
    for await (const message of client.subscribe(topic, { last: 50 })) show(message);
  } finally {
    stopShowingState();
    await client.close();
  }
}

const { url, companies } = await (await fetch('/config')).json();
join.elements.company.append(...companies.map((company) => new Option(company)));
join.hidden = false;
join.onsubmit = async (event) => {
  event.preventDefault();
  join.hidden = true;
  await chat(url, Object.fromEntries(new FormData(join))).catch(report);
  list.replaceChildren();
  main.hidden = true;
  join.hidden = false;
};
