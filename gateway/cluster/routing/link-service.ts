/**
 * Answers the calls that come over one link.
 *
 * Invariant: each call says how far its sender had read the control partition, and waits until this node has read as
 * far. So a tenant or a policy that was there for the sender is there for the owner.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { PublishBatch, PublishResults } from '../../../storage/api/partition.js';
import type { Replication } from '../../../storage/api/replication.js';
import type { GatewayCalls, Lane, LinkCall } from '../links/calls.js';
import { Moved } from '../links/link-protocol.js';
import type { Service } from '../links/link-server.js';
import type { LocalNode } from './local-node.js';

export function linkService({ control, packing }: Replication, local: LocalNode, gateway: GatewayCalls): Service {
  const lanes = new Map<number, { id: number; send: Lane; waiting: Promise<void> | undefined }>();
  const publish = (controlOffset: number, index: number, id: number, batch: PublishBatch): Promise<PublishResults> => {
    let lane = lanes.get(index);
    if (lane && lane.id > id) throw new Moved();
    if (lane?.id !== id) lane = { id, send: local.lane(index), waiting: undefined };
    lanes.set(index, lane);
    const { send } = lane;
    if (!lane.waiting && control.has(controlOffset)) return send(batch);
    // Once one call of a lane has waited, all later ones go through the same chain, to keep their order.
    lane.waiting = (lane.waiting ?? Promise.resolve()).then(() => control.reach(controlOffset));
    return lane.waiting.then(() => send(batch));
  };

  const answer = (
    call: Exclude<LinkCall, ['status' | 'streams' | 'publish', ...unknown[]]>,
    signal: () => AbortSignal,
  ): Promise<unknown> => {
    switch (call[0]) {
      case 'partition':
        return local.partition(call[1], call[2], call[3]);
      case 'erase':
        return local.erase(call[1], call[2]);
      case 'drain':
        return gateway.drain();
      case 'reaches':
        return gateway.reaches(call[1]);
      case 'purge':
        return local.purge(call[1], call[2], call[3]);
      case 'progress':
      case 'stats':
      case 'serves':
        return local[call[0]](call[1]);
      case 'listCorrections':
        return local.listCorrections(call[1], call[2]);
      case 'quotas':
        return Reflect.apply(gateway.quotas, undefined, call.slice(1));
      case 'operation':
        return gateway.operation(call[1], signal());
      case 'audit':
        return gateway.audit(call[1], call[2]);
      case 'coordinate':
        return gateway.coordinate(call[1]);
      case 'lease':
        return gateway.lease(call[1]);
      case 'charge':
        return gateway.charge(call[1]);
      case 'countConnections':
        return gateway.countConnections(call[1]);
      case 'ask':
        return gateway.ask(call[1], call[2]);
      case 'subscribed':
        return gateway.subscribed(call[1], call[2]);
      case 'livesRead':
        return gateway.livesRead(call[1], call[2]);
      case 'relay':
        return gateway.relay(call[1]);
      default:
        throw new TopicmuxError('unavailable', `This node does not know the call ${call[0]}. Run one version on all.`);
    }
  };

  return async (name, [offset, packed], signal) => {
    // The sender has proved that it is a node of this cluster, so its calls are taken to have their types.
    const call = [name, ...(packing.unpack(packed, signal) as unknown[])] as LinkCall;
    const controlOffset = offset as number;
    if (call[0] === 'status') return packing.pack(await gateway.status());
    if (call[0] === 'streams') return packing.pack(await Reflect.apply(local.streams, undefined, call.slice(1)));
    if (call[0] === 'publish') return packing.pack(await publish(controlOffset, call[1], call[2], call[3]));
    await control.reach(controlOffset);
    return packing.pack(await answer(call, signal));
  };
}
