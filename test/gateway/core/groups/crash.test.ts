/** Workers that join, stall, nack and die, against a gateway process that is killed. `SEED` replays another run. */
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Random } from '../../../simulator/random.js';
import { groupAt } from '../../../support/groups.js';
import { spawnGateway } from '../../../support/process.js';
import { readAll } from '../../../support/requests.js';
import { connectTo, startRelay } from '../../../support/sdk.js';

const SEED = Number(process.env.SEED ?? 1);
const TOPICS = 24;
const MESSAGES = 360;
const CRASHES = 2;
const WORKERS = 4;
const FIXED_FATES = { 30: 'die', 90: 'stall' };

/** What the workers saw, checked as it happens. A lease that has ended shows in the refusal of its settlement. */
class History {
  readonly violations: string[] = [];
  readonly counts = { acked: 0, nacked: 0, stalled: 0, died: 0, expired: 0 };
  /** For each topic, how many of its messages have been delivered. */
  readonly delivered = new Map<string, number>();
  readonly #confirmed = new Set<string>();
  readonly #holders = new Map<string, object>();

  /** Returns a check for when the job's ack or nack has been confirmed. */
  began({ topic, offset }, worker: object) {
    const next = this.delivered.get(topic) ?? 0;
    if (offset > next) this.violations.push(`${topic} ${offset} came before ${next}`);
    if (this.#confirmed.has(`${topic} ${offset}`)) this.violations.push(`${topic} ${offset} came after its ack`);
    this.delivered.set(topic, Math.max(next, offset + 1));
    this.#holders.set(topic, worker);
    /** Call it as the settlement is sent. If another worker has had the topic since, that must be refused. */
    return () => {
      const overtaken = this.#holders.get(topic) !== worker;
      return (verb: 'acked' | 'nacked') => {
        if (overtaken) this.violations.push(`Two workers held ${topic}`);
        if (verb === 'acked') this.#confirmed.add(`${topic} ${offset}`);
        this.counts[verb]++;
      };
    };
  }
}

test.each([1, 3])(
  `no message is lost, reordered, shared or repeated after its ack (seed ${SEED}, window %i)`,
  async (window) => {
    const random = new Random(SEED + window);
    const gateway = await spawnGateway({ partitions: 2 });
    const group = groupAt(gateway.http);
    // Only the poison is dead-lettered, and by a terminal nack, so every other message must be processed.
    await group.put({ ackWait: '1500ms', maxInFlightPerTopic: window, maxDeliveries: 1000, deadLetter: 'dead' });
    const history = new History();
    let jobs = 0;
    const processed = new Set<number>();
    const isPoison = (number: number) => number % 50 === 7;
    const stopping = new AbortController();

    const live = async (choices: Random) => {
      const relay = await startRelay(gateway);
      const client = await connectTo(relay);
      const options = { prefetch: choices.pick([0, 4, undefined]), signal: stopping.signal };
      for await (const job of client.group('workers').consume(options)) {
        const settling = history.began(job, client);
        // Stalls and deaths also come at fixed points, so that every run has them.
        const fate = FIXED_FATES[++jobs % 150] ?? choices.weighted({ ack: 170, nack: 20, die: 2, leave: 2 });
        if (fate === 'leave') break;
        if (fate === 'die') {
          history.counts.died++;
          relay.refusing = true;
          relay.cut();
          break;
        }
        if (fate === 'stall') history.counts.stalled++;
        await sleep(fate === 'stall' ? 2000 : choices.below(4));
        const terminal = isPoison(job.json());
        const verb = terminal || fate === 'nack' ? 'nacked' : 'acked';
        if (verb === 'acked') processed.add(job.json());
        const confirmed = settling();
        await (verb === 'acked' ? job.ack() : job.nack({ terminal, delay: choices.below(30) })).then(
          () => confirmed(verb),
          (error) => {
            expect(['delivery_expired', 'outcome_unknown']).toContain(error.code);
            history.counts.expired++;
          },
        );
      }
      await client.close({ timeoutMs: 100 });
    };
    const workers = Array.from({ length: WORKERS }, async () => {
      const choices = new Random(random.below(2 ** 31));
      while (!stopping.signal.aborted) {
        await live(choices).catch(async (error) => {
          // A worker that joins while the gateway is down tries again.
          if (error.code === 'unavailable') await sleep(50);
          else if (error !== stopping.signal.reason) history.violations.push(String(error));
        });
      }
    });

    const publisher = await connectTo(gateway);
    const share = MESSAGES / (CRASHES + 1);
    for (let round = 0; round <= CRASHES; round++) {
      const numbers = Array.from({ length: share }, (_, index) => round * share + index);
      await Promise.all(numbers.map((number) => publisher.publish(`orders.${random.below(TOPICS)}`, number)));
      const enough = round * share + random.below(share * 0.8);
      await expect.poll(() => processed.size, { timeout: 90_000 }).toBeGreaterThan(enough * 0.95);
      if (round < CRASHES) await gateway.restart();
    }
    await expect.poll(async () => (await group.info()).lag, { timeout: 90_000, interval: 200 }).toBe(0);
    stopping.abort();
    await Promise.all(workers);

    expect(history.violations).toEqual([]);
    const all = Array.from({ length: MESSAGES }, (_, number) => number);
    const ascending = (numbers: number[]) => numbers.sort((one, other) => one - other);
    expect(ascending([...processed])).toEqual(all.filter((number) => !isPoison(number)));
    const letters = await readAll(gateway.http, 'dead');
    expect(ascending(letters.map(({ dataBase64 }) => Number(atob(dataBase64))))).toEqual(all.filter(isPoison));
    for (const [kind, count] of Object.entries(history.counts)) expect(count, kind).toBeGreaterThan(0);
    await gateway.restart();
    expect(await group.pull()).toEqual([]);
  },
);
