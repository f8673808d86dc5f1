// A Cordis root with dsh's tool and prompt registries, and one plugin in it.

import { setImmediate, setTimeout } from 'node:timers/promises';

import { AGENT_EVENTS, Agents, MODEL } from './agents.mjs';
import { bridgeWeb } from './bridges.mjs';
import { readBundle } from './bundle.mjs';
import { commandsOf, skillsOf } from './extras.mjs';
import { configs, packagesFor, providers } from './providers.mjs';
import { describe, Failure, listed, load, loadPlugin, textOf } from './tree.mjs';

/** @import {Context, Fiber} from '@deepseek-ai/cordis' */
/** @import {Caller} from './agents.mjs' */

/** A plugin may register its tools a moment after it has started, as when it connects first. */
const PATIENCE_MS = 1000;
const POLL_MS = 20;
/** Those of a plugin's start are enough to know it by. */
const MAX_LISTENERS = 1000;
const ALWAYS_SENT = ['internal/', 'system-prompt/', 'tools/', ...AGENT_EVENTS];
/** Stands for an agent where there is none yet. */
export const PROBE = { id: 'probe', cwd: process.cwd() };
/** dsh's error codes that have a counterpart. Any other is `FAILED`. */
const CODES = [
  { pattern: /^INVALID_ARGS$/, code: 'INVALID_ARGS' },
  { pattern: /NOT_FOUND$|^UNKNOWN_TOOL$/, code: 'NOT_FOUND' },
  { pattern: /DENIED$/, code: 'DENIED' },
];

export class Host {
  /** @type {Context} */
  ctx = /** @type {any} */ (undefined);
  /** @type {typeof import('@deepseek-ai/dsh-system-prompt')} */
  #prompts = /** @type {any} */ (undefined);
  /**
   * The tool registry without Cordis's proxy, which only tracks who registers, and is slow.
   * @type {Context['tools']}
   */
  #pipeline = /** @type {any} */ (undefined);
  agents = new Agents();
  /** @type {Set<string>} */
  #provided = new Set();
  /** @type {Fiber[]} The plugin's rows. */
  #rows = [];
  /** @type {Fiber[]} Those of them without which it is refused. */
  #mainRows = [];
  /** @type {{fiber: Fiber, event: string}[]} */
  #listeners = [];
  /** @type {string[]} */
  #ownServices = [];
  /** @type {string[]} The services that have been added for it. */
  services = [];

  async start() {
    const [cordis, tools, prompts] = await Promise.all(
      ['cordis', 'dsh-tools', 'dsh-system-prompt'].map((it) => load(`@deepseek-ai/${it}`)),
    );
    [this.ctx, this.#prompts] = [new cordis.Context(), prompts];
    this.ctx.logger.exporter({ export: ({ args }) => console.error(...args.map(describe)) });
    await this.ctx.plugin(prompts.default, { includeHarnessIdentity: false });
    await this.ctx.plugin(tools.default, {});
    await this.agents.start(this.ctx);
    this.#pipeline = Reflect.get(this.ctx.tools, cordis.symbols.original);
    this.ctx.systemPrompt.variable(
      'cwd',
      (it) => /** @type {any} */ (it).agent?.session.header.cwd,
    );
  }

  /** @param {string[]} services */
  async provide(services) {
    this.services.push(...services);
    for (const name of packagesFor(services).filter((it) => !this.#provided.has(it))) {
      this.#provided.add(name);
      await this.ctx.plugin(await loadPlugin(name), configs[name] ?? {});
    }
    for (const service of services) await providers.get(service)?.bridge?.(this.ctx);
    await this.#settle();
  }

  /**
   * @param {string} name
   * @param {Record<string, unknown>} config Laid over that of the package's first row.
   */
  async mount(name, config) {
    const { rows } = await readBundle(name);
    const listeners = this.#listeners;
    /** @this {Context} @param {string} event */
    function note(event) {
      const { fiber } = this;
      if (listeners.length < MAX_LISTENERS) listeners.push({ fiber, event: String(event) });
    }
    this.ctx.on('internal/listener', note, { global: true });
    this.#ownServices = rows.flatMap((row) => row.plugin.provide ?? []);
    this.#rows = rows.map((row, index) => {
      const merged = index === 0 ? { ...row.config, ...config } : row.config;
      const { fiber } = this.ctx.plugin(row.plugin, merged).ctx;
      // dsh's loader tells a plugin which row it is.
      return Object.assign(fiber, { entry: { options: { id: row.id, name: row.name } } });
    });
    this.#mainRows = rows[0].name === name ? this.#rows.slice(0, 1) : this.#rows;
    await this.#settle();
  }

  /** What is left to do once the plugin has all its services. */
  complete() {
    if (this.services.includes('web')) bridgeWeb(this.ctx);
  }

  /** Whether it is to be told of agents and their turns. */
  follows() {
    const injected = this.#fibers().flatMap((it) => (this.#owns(it) ? Object.keys(it.inject) : []));
    return this.events().heard.length > 0 || injected.some((it) => /^(agents|sessions)$/.test(it));
  }

  /** The providers of models that it has added, which DASHR does not offer. */
  models() {
    /** @type {{id: string}[]} */
    const all = this.ctx.get('llm')?.listProviders() ?? [];
    return all.map((it) => it.id).filter((it) => it !== MODEL.provider);
  }

  /** The services that its rows wait for, and those that only parts of them do. */
  missing() {
    /** @param {Fiber[]} fibers */
    const of = (fibers) => {
      const injected = new Set(fibers.flatMap((fiber) => Object.keys(fiber.inject)));
      return [...injected].filter((service) => this.ctx.get(service) === undefined);
    };
    // A service of the package's own is missing only because its row is waiting too.
    const own = this.#ownServices;
    const required = of(this.#mainRows).filter((service) => !own.includes(service));
    const all = of(this.#fibers().filter((fiber) => this.#owns(fiber)));
    return { required, optional: all.filter((it) => !required.includes(it) && !own.includes(it)) };
  }

  /** The events that it listens for: those that never come, those of agents, and those of calls. */
  events() {
    const own = this.#listeners.filter(({ fiber }) => this.#owns(fiber));
    const events = [...new Set(own.map(({ event }) => event))];
    const sent = ALWAYS_SENT.concat(this.services.flatMap((it) => providers.get(it)?.events ?? []));
    return {
      silent: events.filter((event) => !sent.some((start) => event.startsWith(start))),
      heard: events.filter((event) => AGENT_EVENTS.includes(event)),
      policy: events.filter((event) => event.startsWith('tools/') && event !== 'tools/change'),
    };
  }

  /** Why it cannot work here, if so. */
  async refusal() {
    const lacked = this.missing().required.filter((service) => !providers.has(service));
    const required = lacked.length > 0 ? lacked : this.missing().required;
    if (required.length > 0) {
      return `it needs the service${required.length > 1 ? 's' : ''} ${listed(required)}, which the sidecar lacks`;
    }
    for (let waited = 0; waited < PATIENCE_MS; waited += POLL_MS) {
      if (await this.#offersSomething()) return undefined;
      await setTimeout(POLL_MS);
    }
    if (this.models().length > 0) return 'it only adds models, which DASHR does not take from it';
    return 'it would load and do nothing, as it adds no tool, command, skill or prompt text';
  }

  /** Those of all agents, though one may have its own. */
  tools() {
    const tools = new Map();
    for (const scope of [undefined, ...this.agents.all()]) {
      for (const { name, description, parameters } of this.#pipeline.schemas(scope)) {
        const returns = this.#pipeline.get(name, scope)?.output.schema ?? {};
        if (!tools.has(name)) tools.set(name, { name, description, parameters, returns });
      }
    }
    return [...tools.values()];
  }

  /** @param {() => void} listener */
  onToolsChanged(listener) {
    let isDue = false;
    this.ctx.on('tools/change', () => {
      if (isDue) return;
      isDue = true;
      queueMicrotask(() => {
        isDue = false;
        listener();
      });
    });
  }

  /**
   * The texts that are not empty. One that needs a variable that is unknown here is left out.
   * @param {Caller} [caller]
   */
  async prompt(caller) {
    const agent = caller && this.agents.get(caller);
    const asker = /** @type {any} */ (agent ? { agent, scope: agent } : {});
    const assembly = await this.ctx.systemPrompt.assemble(asker);
    /** @param {{name: string, text: string}} part */
    const render = (part) => {
      try {
        return this.#prompts.renderPrompt({ ...assembly, sections: [part] }) || [];
      } catch {
        return [];
      }
    };
    return {
      sections: assembly.sections.flatMap(render),
      contexts: assembly.contexts.flatMap(render),
    };
  }

  /**
   * @param {string} id
   * @param {string} name
   * @param {unknown} input
   * @param {Caller} caller
   * @param {AbortSignal} signal
   */
  async call(id, name, input, caller, signal) {
    const [callId, agent] = [/** @type {any} */ (id), this.agents.get(caller)];
    const result = await this.#pipeline.execute({ callId, name, arguments: input, agent, signal });
    if (result.isError) {
      const known = CODES.find(({ pattern }) => pattern.test(result.error.info?.code ?? ''));
      throw new Failure(known?.code ?? 'FAILED', result.error.message);
    }
    return { value: result.value, text: textOf(result.content) };
  }

  /** Lets the plugin save its work. */
  async stop() {
    await this.agents.stop();
    await Promise.all(this.#rows.map((row) => row.dispose()));
    await this.ctx?.fiber.dispose();
  }

  async #offersSomething() {
    const { heard, policy } = this.events();
    // One that waits for tool calls, and has no tool, would wait for ever.
    if (this.tools().length > 0 || (heard.length > 0 && policy.length === 0)) return true;
    if (commandsOf(this.ctx).length + (await skillsOf(this.ctx)).length > 0) return true;
    const { sections, contexts } = await this.prompt(PROBE);
    return sections.length + contexts.length > 0;
  }

  #fibers() {
    return [...this.ctx.registry.values()].flatMap((runtime) => [...runtime.fibers]);
  }

  /**
   * @param {Fiber} fiber
   * @returns {boolean}
   */
  #owns(fiber) {
    if (!fiber.runtime) return false;
    return this.#rows.some((row) => row.uid === fiber.uid) || this.#owns(fiber.parent.fiber);
  }

  /** Waits until nothing is starting, and throws what any part of the plugin threw. */
  async #settle() {
    do {
      await Promise.allSettled(this.#fibers().map((fiber) => fiber.await()));
      await setImmediate();
    } while (this.#fibers().some((fiber) => fiber.inertia));
    await Promise.all(this.#fibers().map((fiber) => fiber.await()));
  }
}
