// The sidecar: one dsh plugin on Cordis, behind JSON Lines on stdio.
//
// In:  {id, method, params}
// Out: {id, result}, {id, error: {code, message}}, or {tools} when the list has changed.

import { createInterface } from 'node:readline';

import { Host } from './host.mjs';
import { probe } from './probe.mjs';
import { describe, Failure } from './tree.mjs';

const OLDEST_NODE = 20;

// Whatever a plugin prints must stay out of the protocol.
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

/**
 * The first line end closes anything that a child process has left on our stdout. A lone
 * surrogate is valid in JavaScript, and is no UTF-8.
 * @param {object} message
 */
function send(message) {
  const text = JSON.stringify(message, (_, it) =>
    typeof it === 'string' ? it.toWellFormed() : it,
  );
  write(`\n${text}\n`);
}

const host = new Host();
/** @type {Map<number, AbortController>} */
const running = new Map();

/** @type {Record<string, (params: any, id: number) => unknown>} */
const methods = {
  probe: ({ name }) => probe(host, name),

  async mount({ name, config, services }) {
    await host.start();
    await host.provide(services);
    await host.mount(name, config);
    const refusal = await host.refusal();
    if (refusal) throw new Failure('CONFIG', refusal);
    host.onToolsChanged(() => send({ tools: host.tools() }));
    send({ tools: host.tools() });
    // A section that cannot do without an agent reaches the model later, as a fact.
    return host.prompt().catch(() => ({ sections: [], contexts: [] }));
  },

  async call({ name, arguments: input, agent }, id) {
    const controller = new AbortController();
    running.set(id, controller);
    try {
      return await host.call(`call-${id}`, name, input, agent, controller.signal);
    } finally {
      running.delete(id);
    }
  },

  cancel: ({ id }) => running.get(id)?.abort(),

  prompt: (agent) => host.prompt(agent),
};

/** @param {string} line */
async function answer(line) {
  const { id, method, params } = JSON.parse(line);
  try {
    send({ id, result: (await methods[method](params, id)) ?? null });
  } catch (error) {
    const code = error instanceof Failure ? error.code : 'FAILED';
    send({ id, error: { code, message: describe(error) } });
  }
}

/** @param {unknown} error */
function die(error) {
  // Node's own report ends in a stack, and the launcher keeps only the last words.
  console.error(describe(error));
  process.exit(1);
}

if (Number.parseInt(process.versions.node) < OLDEST_NODE) {
  die(
    `Node ${process.versions.node} is too old; install ${OLDEST_NODE} or later, or set DASHR_NODE`,
  );
}
process.on('uncaughtException', die);
createInterface({ input: process.stdin })
  .on('line', answer)
  .on('close', () => host.stop().finally(() => process.exit()));
