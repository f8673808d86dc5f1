// Server-sent events that come back by themselves. `EventSource` would not say why it failed.

import { Refusal, request } from './api.js';

/** @import { Frame } from './types.js' */

const RETRY_MILLISECONDS = 1000;

/**
 * Reads a stream until `signal` fires or the server refuses it for good.
 * @param {() => string} url Where to go on from now.
 * @param {(frame: Frame) => void} hear
 * @param {() => boolean} isAtWork Whether the session may ask something at any moment.
 * @param {AbortSignal} signal
 */
export async function follow(url, hear, isAtWork, signal) {
  // A browser has only six connections to a server, so a hidden tab gives up one that it can spare.
  const isSpare = () => document.hidden && !isAtWork();
  while (!signal.aborted) {
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    const wasSpare = isSpare();
    const reconsider = () => isSpare() !== wasSpare && attempt.abort();
    document.addEventListener('visibilitychange', reconsider, { signal: either });
    try {
      if (!wasSpare)
        await read(
          await request(url(), { signal: either }),
          (frame) => (hear(frame), reconsider()),
        );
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
