/** Readers that apply corrections agree, however they read. */
import { expect, test } from 'vitest';
import { Random } from '../../../simulator/random.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectTo, outcomeOf, range } from '../../../support/sdk.js';

/** What the docs tell a reader to do: keep the newest version of each message, in the place of its first. */
class Conversation {
  #versions = new Map();

  apply(messages) {
    for (const message of messages) {
      const place = message.original ?? message.offset;
      if (!(this.#versions.get(place)?.offset > message.offset)) this.#versions.set(place, message);
    }
  }

  get lines() {
    const lines = [...this.#versions].sort(([a], [b]) => a - b).map(([place, message]) => [place, message.text()]);
    return lines.filter(([, text]) => text !== '');
  }
}

test('a live reader, one that resumes from cursors and one that pages backwards end with one conversation', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  const writers = await Promise.all(range(3).map(() => connectTo(gateway)));
  const firstSeed = Number(process.env.SEED ?? 1 + Math.floor(Math.random() * 1e6));

  for (let seed = firstSeed; seed < firstSeed + 5; seed++) {
    const random = new Random(seed);
    const topic = `room.${seed}`;
    await writers[0].publish(topic, 'first');
    /** By offset, from the writers' answers alone. */
    const stored = new Map([[0, { text: 'first', replaces: undefined }]]);
    const [live, resumed, resumedMany, backwards] = range(4).map(() => new Conversation());
    const subscription = await client.subscribe(topic, { from: 'earliest' });
    const following = (async () => {
      for await (const message of subscription) {
        live.apply([message]);
        if (message.text() === 'last') return;
      }
    })();
    const resumer = (conversation, topics, cursor?) => async () => {
      const page = await client.read(topics, { cursor, limit: random.between(1, 4) });
      conversation.apply(page.messages);
      cursor = page.cursor;
      return page.upToDate;
    };
    const steps = [resumer(resumed, topic), resumer(resumedMany, [topic])];
    let scrolled: { before: number | null; forwards(): Promise<boolean> } | undefined;
    const scrollBack = async () => {
      if (scrolled?.before === null) return true;
      const page = await client.read(topic, { last: random.between(1, 4), before: scrolled?.before });
      backwards.apply(page.messages);
      scrolled = { forwards: resumer(backwards, topic, page.cursor), ...scrolled, before: page.before };
      return false;
    };

    const write = async (writer, text) => {
      const replaces = random.chance(0.6) ? stored.size - 1 - random.below(Math.min(stored.size, 12)) : undefined;
      if (replaces !== undefined && random.chance(0.25)) text = '';
      const answer = writer.publish(topic, text, { replaces });
      if ((await outcomeOf(answer)) !== 'conflict') stored.set((await answer).offset, { text, replaces });
    };
    for (const round of range(30)) {
      const reads = [...steps, ...(round > 15 ? [scrollBack] : [])].filter(() => random.chance(0.4));
      await Promise.all([
        ...writers.map((writer, n) => write(writer, `${round}/${n}`)),
        ...reads.map((read) => read()),
      ]);
    }
    stored.set((await writers[0].publish(topic, 'last')).offset, { text: 'last', replaces: undefined });
    await following;
    for (const step of [...steps, scrollBack, () => scrolled.forwards()]) while (!(await step()));

    const expected = new Map();
    const placeOf = (offset) =>
      stored.get(offset).replaces === undefined ? offset : placeOf(stored.get(offset).replaces);
    for (const offset of range(stored.size)) expected.set(placeOf(offset), stored.get(offset).text);
    const replaced = [...stored.values()].flatMap(({ replaces }) => replaces ?? []);
    expect(new Set(replaced).size, `SEED=${seed}`).toBe(replaced.length);
    expect(replaced.length, `SEED=${seed}`).toBeGreaterThan(5);
    for (const [name, reader] of Object.entries({ live, resumed, resumedMany, backwards })) {
      expect(reader.lines, `${name}, SEED=${seed}`).toEqual([...expected].filter(([, text]) => text !== ''));
    }
  }
});
