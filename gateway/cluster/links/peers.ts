/** One link to each other node, opened when it is first needed and again after it has failed. */
import { existsSync, readFileSync } from 'node:fs';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { reasonOf } from '../../../storage/api/failures.js';
import type { NodeAddress } from '../../../storage/api/replication.js';
import type { Log } from '../../core/api/services.js';
import { linkLost, NodeLink } from './link.js';
import type { LinkKeys } from './link-protocol.js';

/** Besides the usual authorities, a node trusts its own certificate chain, which its peers often share. */
function trusting(ownChain: Buffer): SecureContext {
  const extraFile = process.env.NODE_EXTRA_CA_CERTS;
  const extra = extraFile && existsSync(extraFile) ? [readFileSync(extraFile)] : [];
  return createSecureContext({ ca: [...rootCertificates, ...extra, ownChain] });
}

export class Peers {
  readonly #keys: LinkKeys;
  readonly #log: Log;
  readonly #trust: SecureContext | undefined;
  readonly #links = new Map<string, { url: string; link: NodeLink }>();
  /** Nodes whose failure has been logged, until they answer again. */
  readonly #failing = new Set<string>();
  #closed = false;

  constructor(keys: LinkKeys, ownChain: Buffer | undefined, log: Log) {
    this.#keys = keys;
    this.#log = log;
    this.#trust = ownChain && trusting(ownChain);
  }

  /** `quiet` is for a routine check, which may well find that a node has been stopped. */
  async link(node: NodeAddress, { quiet = false } = {}): Promise<NodeLink> {
    if (this.#closed) throw linkLost();
    let entry = this.#links.get(node.id);
    try {
      if (!entry || entry.link.closed || entry.url !== node.url) {
        // A link that is already closing is left alone, since answers may still arrive on it.
        if (entry && !entry.link.closed) entry.link.close();
        entry = { url: node.url, link: new NodeLink(node, this.#keys, this.#trust) };
        this.#links.set(node.id, entry);
      }
      await entry.link.opened;
      this.#failing.delete(node.id);
      return entry.link;
    } catch (error) {
      if (quiet) throw linkLost();
      if (!this.#failing.has(node.id) && !this.#closed) {
        const message = 'Cannot link to a node. If it is running, check its --advertise and its admin key';
        this.#log.warn(message, { node: node.id, url: node.url, reason: reasonOf(error) });
      }
      this.#failing.add(node.id);
      throw linkLost();
    }
  }

  close(): void {
    this.#closed = true;
    for (const { link } of this.#links.values()) link.close();
  }
}
