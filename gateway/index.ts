/** The package's entry point: topicmux as a library. */

import { resolveConfig } from './server/config/config.js';
import type { ConfigOptions } from './server/config/settings.js';
import { type Gateway, type Injections, runGateway } from './server/gateway.js';

export { TopicmuxError } from '../sdk/protocol/errors.js';
export type { Gateway };

/** Each flag of `topicmux serve`, in camel case. The `TOPICMUX_*` variables are read only by the command. */
export interface GatewayOptions extends ConfigOptions, Injections {}

/** Resolves when the gateway is listening. Rejects with a `TopicmuxError` that says what to change if it cannot. */
export async function startGateway(options: GatewayOptions = {}): Promise<Gateway> {
  const { clock, disk, ...settings } = options;
  return runGateway(resolveConfig(settings), { clock, disk });
}
