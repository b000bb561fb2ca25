/** Asking every node about what only it knows. A gateway that runs alone is its only node. */
import type { ConnectionInfo } from '../../../sdk/protocol/connections.js';

export interface ConnectionSearch {
  tenant: number;
  /** Whether to include those of the admin and metrics keys, which are the operator's and not the tenant's. */
  withOperators: boolean;
  subject?: string;
  id?: string;
  after?: string;
  limit: number;
}

/** Each takes and gives only data. */
export interface NodeQuestions {
  /** In the order of their ids. */
  listConnections(search: ConnectionSearch): Promise<ConnectionInfo[]>;
  /** Those that count toward the tenant's quota. */
  countConnections(tenant: number): Promise<number>;
  endConnection(tenant: number, id: string): Promise<void>;
  /** Stores the counts of the deliveries that the node has made so far, if it can. */
  storeDeliveries(): Promise<void>;
}

export type Question = keyof NodeQuestions;

export interface NodeAnswers<Name extends Question> {
  /** `node` is undefined outside a cluster. */
  answers: { node: string | undefined; answer: Awaited<ReturnType<NodeQuestions[Name]>> }[];
  /** The nodes that did not answer in time, if there were any. */
  unreachable: string[] | undefined;
}

export type AskNodes = <Name extends Question>(
  name: Name,
  ...args: Parameters<NodeQuestions[Name]>
) => Promise<NodeAnswers<Name>>;

export function answerQuestion(node: NodeQuestions, name: Question, args: unknown[]): Promise<unknown> {
  return Reflect.apply(node[name], node, args);
}

export function askAlone(node: NodeQuestions): AskNodes {
  return async (name, ...args) => {
    const answer = (await answerQuestion(node, name, args)) as never;
    return { answers: [{ node: undefined, answer }], unreachable: undefined };
  };
}
