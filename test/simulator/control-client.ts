/** The control partition's model, which is a map, and its caller. */
import type { FactChange, FactRange } from '../../storage/api/control.js';
import { Client, type Scene } from './client.js';
import type { Model } from './histories.js';
import { demandEqual } from './violation.js';

const SPACE = 'fact';
const TENANT = 1;
/** In byte order, which for the last two is not JavaScript's. */
const KEYS = ['a', 'a/1', 'a/2', 'b', 'é', '\uff21', '😀'];

class ControlModel implements Model<ControlModel> {
  facts = new Map<string, FactChange>();

  clone() {
    return Object.assign(new ControlModel(), { facts: new Map(this.facts) });
  }

  fingerprint() {
    return JSON.stringify(KEYS.map((key) => this.facts.get(key)));
  }

  absorb() {}

  age(now: number) {
    for (const [key, { expiresAt }] of this.facts) if ((expiresAt ?? Infinity) <= now) this.facts.delete(key);
  }

  list({ prefix = '', after, before, descending, limit }: FactRange) {
    const range = KEYS.slice(after ? KEYS.indexOf(after) + 1 : 0, before ? KEYS.indexOf(before) : undefined);
    const keys = range.filter((key) => key.startsWith(prefix) && this.facts.has(key));
    return (descending ? keys.reverse() : keys)
      .slice(0, limit)
      .map((key) => ({ key, value: this.facts.get(key)?.value }));
  }
}

export class ControlClient extends Client<ControlModel> {
  #values = 0;

  constructor(scene: Scene) {
    super(scene, 'control', new ControlModel());
  }

  change() {
    const { random, machine } = this.scene;
    const changes = Array.from({ length: random.between(1, 3) }, (): FactChange => {
      const value = random.chance(0.3) ? undefined : `<v${++this.#values}>${'.'.repeat(random.pick([0, 200]))}`;
      const expiresAt = random.chance(0.3) ? machine.clock.now() + random.pick([1000, 10_000]) : undefined;
      return { space: SPACE, tenant: TENANT, key: random.pick(KEYS), value, expiresAt };
    });
    const apply = ({ facts }: ControlModel) => {
      for (const change of changes) {
        if (change.value === undefined) facts.delete(change.key);
        else facts.set(change.key, change);
      }
    };
    this.write(changes, true, () => this.target().write(changes), apply);
  }

  async audit() {
    const { random } = this.scene;
    const control = this.target();
    const bound = () => (random.chance(0.4) ? random.pick(KEYS) : undefined);
    const narrow = { prefix: random.pick(['', 'a']), after: bound(), before: bound(), descending: random.chance(0.5) };
    const ranges = [{ limit: 100 }, { ...narrow, limit: random.between(1, 3) }];
    const key = random.pick(KEYS);
    this.histories.narrow((model) => {
      for (const range of ranges) {
        demandEqual(control.list(SPACE, TENANT, range), model.list(range), `The facts in ${JSON.stringify(range)}`);
      }
      demandEqual(control.get(SPACE, TENANT, key), model.facts.get(key)?.value, `The fact ${key}`);
    });
  }

  protected target() {
    return this.scene.machine.store.control;
  }
}
