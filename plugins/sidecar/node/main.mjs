// The sidecar: one dsh plugin on Cordis, behind JSON Lines on stdio.

import { createInterface } from 'node:readline';
import { setImmediate } from 'node:timers/promises';

import { commandsOf, runCommand, skillsOf } from './extras.mjs';
import { Host } from './host.mjs';
import { during, hear, send } from './launcher.mjs';
import { probe } from './probe.mjs';
import { describe, Failure } from './tree.mjs';

const OLDEST_NODE = 20;
/** The requests within which a plugin may call DASHR's tools. */
const CALLS = ['call', 'command'];

const host = new Host();
/** @type {Map<number, AbortController>} */
const running = new Map();

/** @type {Record<string, (params: any, signal: AbortSignal, id: number) => unknown>} */
const methods = {
  probe: ({ name }) => probe(host, name),

  async mount({ name, config, services }) {
    await host.start();
    await host.provide(services);
    await host.mount(name, config);
    host.complete();
    const refusal = await host.refusal();
    if (refusal) throw new Failure('CONFIG', refusal);
    host.onToolsChanged(() => send({ tools: host.tools() }));
    send({ tools: host.tools() });
    // A section that cannot do without an agent reaches the model later, as a fact.
    const texts = await host.prompt().catch(() => ({}));
    const [commands, skills] = [commandsOf(host.ctx), await skillsOf(host.ctx)];
    return { ...texts, commands, skills, follows: host.follows() };
  },

  call: ({ name, arguments: input, agent }, signal, id) =>
    host.call(`call-${id}`, name, input, agent, signal),

  command: ({ name, arguments: input, agent }, signal) =>
    runCommand(host.ctx, host.agents.get(agent), `/${name} ${input}`.trimEnd(), signal),

  async started({ agent, resumed }) {
    host.agents.get(agent, resumed);
    // The tools that it adds for this agent are announced before the answer.
    await setImmediate();
  },

  turn: ({ agent, texts }, signal) => host.agents.beginTurn(agent, texts, signal),

  ended: ({ agent, ...outcome }, signal) => host.agents.endTurn(agent, outcome, signal),

  cancel: ({ id }) => running.get(id)?.abort(),

  prompt: (agent) => host.prompt(agent),
};

/** @param {string} line */
async function answer(line) {
  const message = JSON.parse(line);
  if ('answer' in message) return hear(message);
  const { id, method, params } = message;
  const controller = new AbortController();
  const work = () => methods[method](params, controller.signal, id);
  const occasion = { agent: params.agent?.id, within: CALLS.includes(method) ? id : undefined };
  running.set(id, controller);
  try {
    send({ id, result: (await (occasion.agent ? during(occasion, work) : work())) ?? null });
  } catch (error) {
    const code = error instanceof Failure ? error.code : 'FAILED';
    send({ id, error: { code, message: describe(error) } });
  } finally {
    running.delete(id);
    occasion.within = undefined;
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
