/**
 * `topicmux serve`. It runs the same gateway as `startGateway`, and adds only what belongs to a process: flags and
 * variables, signals, the heap's growth, SQLite's temporary folder and the greeting.
 */
import { resolve as absolutePath } from 'node:path';
import { type Command, Option } from 'commander';
import { systemClock } from '../../storage/api/clock.js';
import { resolveConfig } from '../server/config/config.js';
import { type ConfigOptions, flagOf, SETTING_NAMES, SETTINGS, variableOf } from '../server/config/settings.js';
import { boolean } from '../server/config/values.js';
import type { Gateway } from '../server/gateway.js';
import { steerHeapGrowth } from './heap-growth.js';

const STOP_SIGNALS = ['SIGTERM', 'SIGINT'];
/** The other commands read these, often in the same shell. */
const CLIENT_VARIABLES = ['TOPICMUX_URL', 'TOPICMUX_KEY', 'TOPICMUX_TENANT'];

export function addServeCommand(program: Command): void {
  const command = program.command('serve').description('run the gateway').action(serve);
  for (const name of SETTING_NAMES) {
    const { kind, fallback, help } = SETTINGS[name];
    const value = kind === boolean ? `[${kind.placeholder}]` : `<${kind.placeholder}>`;
    command.addOption(
      new Option(`${flagOf(name)} ${value}`, fallback === undefined ? help : `${help} (default: ${fallback})`),
    );
    if (kind === boolean) command.addOption(new Option(`--no${flagOf(name).slice(1)}`).hideHelp());
  }
  command.addHelpText('after', '\nEvery flag is also a variable: --segment-size is TOPICMUX_SEGMENT_SIZE.');
}

async function serve(flags: ConfigOptions): Promise<void> {
  // A flag overrides its variable. An empty variable counts as unset, since container templates often leave one empty.
  const given = SETTING_NAMES.map((name) => [name, flags[name] ?? (process.env[variableOf(name)] || undefined)]);
  const config = resolveConfig(Object.fromEntries(given), (name) =>
    flags[name] === undefined && process.env[variableOf(name)] ? variableOf(name) : flagOf(name),
  );
  const variables = unknownVariables();
  if (variables.length > 0) {
    const message = 'Ignoring variables that name no setting. Check their spelling against "topicmux serve --help"';
    const { createLog } = await import('../server/log.js');
    createLog(config.logLevel, systemClock).warn(message, { variables });
  }
  // Listening from now on makes a signal that arrives during recovery a clean stop too.
  const stopped = nextStopSignal();
  steerHeapGrowth(config);
  // Loaded here, so that the other commands start without the server.
  const { runGateway } = await import('../server/gateway.js');
  const gateway = await runGateway(config);
  process.stdout.write(greeting(gateway));
  await stopped;
  await gateway.close();
}

/** These get a warning and no error, because container runtimes add their own, such as TOPICMUX_SERVICE_HOST. */
function unknownVariables(): string[] {
  const known = [...SETTING_NAMES.map(variableOf), ...CLIENT_VARIABLES];
  return Object.keys(process.env).filter((name) => /^topicmux_/i.test(name) && !known.includes(name));
}

/** Later signals are ignored: under `npm start` one Ctrl-C arrives twice. The drain has a timeout of its own. */
function nextStopSignal(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of STOP_SIGNALS) process.on(signal, () => resolve());
  });
}

function shellWord(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

function greeting({ url, kafkaAddress, adminKeyFile }: Gateway): string {
  const key = adminKeyFile === undefined ? '$TOPICMUX_ADMIN_KEY' : `$(cat ${shellWord(absolutePath(adminKeyFile))})`;
  const curl = `curl -H "Authorization: Bearer ${key}"`;
  const messages = `${url}/v1/topics/hello/messages`;
  return [
    `topicmux is listening on ${url}`,
    `The console is at ${url}/console`,
    ...(kafkaAddress ? [`Kafka clients connect to ${kafkaAddress}`] : []),
    '',
    'Publish a first message, then read it back:',
    `  ${curl} -d 'Hello, world' ${messages}`,
    `  ${curl} ${messages}`,
    '',
  ].join('\n');
}
