// Server-sent events that come back by themselves. `EventSource` would not say why it failed.

import { Refusal, request } from './api.js';

/** @import { Frame } from './types.js' */

const RETRY_MILLISECONDS = 1000;

/**
 * Reads a stream until `signal` fires or the server refuses it for good.
 * @param {() => string} url Where to go on from now.
 * @param {(frame: Frame) => void} hear
 * @param {AbortSignal} signal
 */
export async function follow(url, hear, signal) {
  while (!signal.aborted) {
    // A browser has only six connections to a server, so a tab that nobody sees gives up its own.
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    document.addEventListener('visibilitychange', () => attempt.abort(), { signal: either });
    try {
      if (!document.hidden) await read(await request(url(), { signal: either }), hear);
    } catch (error) {
      if (error instanceof Refusal && error.status && !error.isLockedOut) throw error;
      if (!(error instanceof Refusal) && !either.aborted) console.warn(error);
    }
    if (!either.aborted) {
      await new Promise((resolve) => {
        setTimeout(resolve, RETRY_MILLISECONDS);
        either.addEventListener('abort', resolve);
      });
    }
    attempt.abort();
  }
}

/**
 * @param {Response} response
 * @param {(frame: Frame) => void} hear
 */
async function read(response, hear) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (let piece; (piece = (await reader?.read())?.value) !== undefined;) {
    const lines = piece.split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? '';
    for (const line of lines) {
      if (line.startsWith('data:')) hear(JSON.parse(line.slice('data:'.length)));
    }
  }
}
