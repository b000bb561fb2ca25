/** Loaded with `--import`, this leaves a gateway that counts no traffic. No user can ask for such a gateway. */
import { Deliveries } from '../../../dist/gateway/core/traffic/deliveries.js';
import { Busiest } from '../../../dist/storage/partition/traffic/busiest.js';
import { Tallies } from '../../../dist/storage/state/tallies.js';

Tallies.prototype.addPublished = function (tenant, storedBytes) {
  this.add(tenant, 0, storedBytes);
};
Busiest.prototype.beginBatch = () => ({ untilSample: 0 });
Busiest.prototype.endBatch = () => {};
Deliveries.prototype.countMessages = () => {};
