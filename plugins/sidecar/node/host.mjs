// A Cordis root with dsh's tool and prompt registries, and one plugin in it.

import { setImmediate, setTimeout } from 'node:timers/promises';

import { readBundle } from './bundle.mjs';
import { configs, packagesFor, providers } from './providers.mjs';
import { describe, Failure, listed, load, loadPlugin } from './tree.mjs';

/** @import {Context, Fiber} from '@deepseek-ai/cordis' */
/** @typedef {{id: string, cwd: string}} Caller */

/** A plugin may register its tools a moment after it has started, as when it connects first. */
const PATIENCE_MS = 1000;
const POLL_MS = 20;
const MAX_AGENTS = 512;
const ALWAYS_SENT = ['internal/', 'system-prompt/', 'tools/'];
/** dsh's error codes that have a counterpart. Any other is `FAILED`. */
const CODES = [
  { pattern: /^INVALID_ARGS$/, code: 'INVALID_ARGS' },
  { pattern: /NOT_FOUND$|^UNKNOWN_TOOL$/, code: 'NOT_FOUND' },
  { pattern: /DENIED$/, code: 'DENIED' },
];

export class Host {
  /** @type {Context} */
  #ctx = /** @type {any} */ (undefined);
  /** @type {typeof import('@deepseek-ai/dsh-system-prompt')} */
  #prompts = /** @type {any} */ (undefined);
  /** @type {typeof import('@deepseek-ai/dsh-session')} */
  #sessions = /** @type {any} */ (undefined);
  /**
   * The tool registry without Cordis's proxy, which only tracks who registers, and is slow.
   * @type {Context['tools']}
   */
  #pipeline = /** @type {any} */ (undefined);
  /** @type {Map<string, any>} */
  #agents = new Map();
  /** @type {Set<string>} */
  #provided = new Set();
  /** @type {Fiber[]} The plugin's rows. */
  #rows = [];
  /** @type {{fiber: Fiber, event: string}[]} */
  #listeners = [];
  #unwatch = () => false;
  /** @type {string[]} */
  #ownServices = [];
  /** @type {string[]} The services that have been added for it. */
  services = [];

  async start() {
    const [cordis, tools, prompts, sessions] = await Promise.all(
      ['cordis', 'dsh-tools', 'dsh-system-prompt', 'dsh-session'].map((it) =>
        load(`@deepseek-ai/${it}`),
      ),
    );
    [this.#ctx, this.#prompts, this.#sessions] = [new cordis.Context(), prompts, sessions];
    this.#ctx.logger.exporter({ export: ({ args }) => console.error(...args.map(describe)) });
    await this.#ctx.plugin(prompts.default, { includeHarnessIdentity: false });
    await this.#ctx.plugin(tools.default, {});
    this.#pipeline = Reflect.get(this.#ctx.tools, cordis.symbols.original);
    this.#ctx.systemPrompt.variable(
      'cwd',
      (it) => /** @type {any} */ (it).agent?.session.header.cwd,
    );
  }

  /** @param {string[]} services */
  async provide(services) {
    this.services.push(...services);
    for (const name of packagesFor(services).filter((it) => !this.#provided.has(it))) {
      this.#provided.add(name);
      await this.#ctx.plugin(await loadPlugin(name), configs[name] ?? {});
    }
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
      listeners.push({ fiber: this.fiber, event: String(event) });
    }
    this.#unwatch = this.#ctx.on('internal/listener', note, { global: true });
    this.#ownServices = rows.flatMap((row) => row.plugin.provide ?? []);
    this.#rows = rows.map((row, index) => {
      const merged = index === 0 ? { ...row.config, ...config } : row.config;
      return this.#ctx.plugin(row.plugin, merged).ctx.fiber;
    });
    await this.#settle();
  }

  /** The services that its rows wait for, and those that only parts of them do. */
  missing() {
    /** @param {Fiber[]} fibers */
    const of = (fibers) => {
      const injected = new Set(fibers.flatMap((fiber) => Object.keys(fiber.inject)));
      return [...injected].filter((service) => this.#ctx.get(service) === undefined);
    };
    // A service of the package's own is missing only because its row is waiting too.
    const own = this.#ownServices;
    const required = of(this.#rows).filter((service) => !own.includes(service));
    const all = of(this.#fibers().filter((fiber) => this.#owns(fiber)));
    return { required, optional: all.filter((it) => !required.includes(it) && !own.includes(it)) };
  }

  /** The events that it listens for: those that never come, and those about tool calls. */
  events() {
    const own = this.#listeners.filter(({ fiber }) => this.#owns(fiber));
    const events = [...new Set(own.map(({ event }) => event))];
    const sent = ALWAYS_SENT.concat(this.services.flatMap((it) => providers.get(it)?.events ?? []));
    return {
      silent: events.filter((event) => !sent.some((start) => event.startsWith(start))),
      policy: events.filter((event) => /^(tools|fs)\//.test(event) && event !== 'tools/change'),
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
      if (await this.#offersSomething()) {
        this.#unwatch();
        return undefined;
      }
      await setTimeout(POLL_MS);
    }
    return 'it would load and do nothing, as it adds no tool and no prompt text';
  }

  tools() {
    return this.#ctx.tools.schemas().map(({ name, description, parameters }) => {
      const returns = this.#ctx.tools.get(name)?.output.schema ?? {};
      return { name, description, parameters, returns };
    });
  }

  /** @param {() => void} listener */
  onToolsChanged(listener) {
    let isDue = false;
    this.#ctx.on('tools/change', () => {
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
    const asker = /** @type {any} */ (caller ? { agent: this.#agent(caller) } : {});
    const assembly = await this.#ctx.systemPrompt.assemble(asker);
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
    const [callId, agent] = [/** @type {any} */ (id), this.#agent(caller)];
    const result = await this.#pipeline.execute({ callId, name, arguments: input, agent, signal });
    if (result.isError) {
      const known = CODES.find(({ pattern }) => pattern.test(result.error.info?.code ?? ''));
      throw new Failure(known?.code ?? 'FAILED', result.error.message);
    }
    const texts = result.content.map((block) =>
      block.type === 'text' ? block.text : `[${block.type}]`,
    );
    return { value: result.value, text: texts.join('\n') };
  }

  /** Lets the plugin save its work. */
  async stop() {
    await Promise.all(this.#rows.map((row) => row.dispose()));
    await this.#ctx?.fiber.dispose();
  }

  /**
   * What stands for one of DASHR's agents: an id, and a dsh session that starts empty.
   * @param {Caller} caller
   */
  #agent({ id, cwd }) {
    const key = `${id} ${cwd}`;
    if (!this.#agents.has(key)) {
      const header = /** @type {any} */ ({ version: 0, id, createdAt: Date.now(), cwd });
      const session = this.#sessions.Session.create(header.id, undefined, header);
      this.#agents.set(key, { id, session, options: {} });
    }
    const agent = this.#agents.get(key);
    if (this.#agents.size > MAX_AGENTS) this.#agents.delete([...this.#agents.keys()][0]);
    return agent;
  }

  async #offersSomething() {
    if (this.tools().length > 0) return true;
    const { sections, contexts } = await this.prompt({ id: 'probe', cwd: process.cwd() });
    return sections.length + contexts.length > 0;
  }

  #fibers() {
    return [...this.#ctx.registry.values()].flatMap((runtime) => [...runtime.fibers]);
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
