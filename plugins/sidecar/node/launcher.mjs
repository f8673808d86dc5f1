// The way back to DASHR. `src/link.rs` has the protocol.

import { AsyncLocalStorage } from 'node:async_hooks';

import { Failure } from './tree.mjs';

/** @typedef {{agent: string, within?: number}} Occasion For whom, and in which request. */

// Whatever a plugin prints must stay out of the protocol.
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

/** @type {AsyncLocalStorage<Occasion>} */
const occasions = new AsyncLocalStorage();
/** @type {Map<number, (answer: any) => void>} */
const asked = new Map();
let nextId = 0;
/** @type {string | undefined} Work that a timer starts is done for whoever was seen last. */
let latestAgent;

/**
 * The first line end closes anything that a child process has left on our stdout. A lone
 * surrogate is valid in JavaScript, and is no UTF-8.
 * @param {object} message
 */
export function send(message) {
  const text = JSON.stringify(message, (_, it) =>
    typeof it === 'string' ? it.toWellFormed() : it,
  );
  write(`\n${text}\n`);
}

/**
 * @template T
 * @param {Occasion} occasion
 * @param {() => T} work
 */
export function during(occasion, work) {
  latestAgent = occasion.agent;
  return occasions.run(occasion, work);
}

/** Whether this is part of a call or a command that is still running. */
export const isInCall = () => occasions.getStore()?.within !== undefined;

/**
 * @param {string} method
 * @param {Record<string, unknown>} params
 * @returns {Promise<any>}
 */
export async function ask(method, params) {
  const { agent, within } = occasions.getStore() ?? { agent: latestAgent };
  if (!agent) throw new Failure('UNAVAILABLE', 'no agent is running yet');
  const id = nextId++;
  const answer = new Promise((resolve) => asked.set(id, resolve));
  send({ ask: id, within, method, params: { agent, ...params } });
  const { result, error } = await answer;
  if (error) throw new Failure(error.code, error.message);
  return result;
}

/** @param {{answer: number}} message */
export function hear(message) {
  asked.get(message.answer)?.(message);
  asked.delete(message.answer);
}
