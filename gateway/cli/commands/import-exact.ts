/** `topicmux import` of what `export --exact` wrote. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { type ImportState, importInParts, linesOf } from '../../../sdk/protocol/exact-export.js';
import { counted } from '../../codec/readable.js';
import type { Input } from '../client/input.js';
import { remark } from '../client/output.js';
import { showProgress } from '../client/progress.js';
import type { Session } from '../client/session.js';

export async function importExact(session: Session, input: Input, text: AsyncIterable<Buffer>): Promise<void> {
  const isFile = input.sizeBytes !== undefined;
  if (isFile) await check(input, text);
  let begun = false;
  try {
    const state = await importInParts(isFile ? input.text() : text, async (body, query) => {
      const request = { query, body: Buffer.from(body) };
      const answer = await session.remote.call<ImportState>('POST', '/v1/import', request);
      begun = true;
      showProgress(input.share, `${counted(answer.messages, 'message')} imported`);
      return answer;
    });
    await session.done(state, `The import is complete, with ${counted(state.messages, 'message')}.`);
    if (state.tenantSettingsSkipped && !session.json) {
      remark("The tenant's quotas and suspension were left as they were, since only the admin key sets them.");
    }
  } catch (thrown) {
    const outcome = begun ? 'The import is not complete. Import the same export again to go on.' : undefined;
    throw input.locate(explain(thrown), outcome);
  }
}

export async function abandonImport(session: Session): Promise<void> {
  const state = await session.remote.call<ImportState>('DELETE', '/v1/import');
  await session.done(state, 'The import was given up. Its topics remain, and the tenant takes writes again.');
}

/** A file is read through first, so that one which is not whole does not leave the tenant half filled. */
async function check(input: Input, text: AsyncIterable<Buffer>): Promise<void> {
  const damaged = (problem: string, line: number): TopicmuxError =>
    new TopicmuxError('invalid_request', `${problem}. Copy the export or make it again.`, { line });
  let line = 0;
  let ended = false;
  try {
    for await (const lines of linesOf(text)) {
      for (const json of lines) {
        line++;
        if (ended && json.trim() === '') continue;
        if (ended) throw damaged('This follows the end of the export', line);
        let parsed: { type?: string; lines?: number } | null;
        try {
          parsed = JSON.parse(json);
        } catch {
          throw damaged('It cannot be read, so the export is damaged or cut short', line);
        }
        ended = parsed?.type === 'end';
        if (ended && parsed?.lines !== line) throw damaged(`The export had ${parsed?.lines} lines, not ${line}`, line);
      }
      showProgress(input.share, `${counted(line, 'line')} checked`);
    }
    if (!ended) throw damaged('The export is cut short here: its last line is missing', line);
  } catch (error) {
    throw input.locate(explain(error), 'Nothing was imported.');
  }
}

/** `Input.locate` names the line itself. */
function explain(error: unknown): unknown {
  if ((error as NodeJS.ErrnoException).code === 'ERR_ENCODING_INVALID_ENCODED_DATA') {
    return new TopicmuxError('invalid_request', 'The export is not UTF-8, so it is damaged. Copy it or make it again.');
  }
  if (!(error instanceof TopicmuxError)) return error;
  return new TopicmuxError(error.code, error.message.replace(/^Line \d+: /, ''), {
    line: error.line,
    requestId: error.requestId,
  });
}
