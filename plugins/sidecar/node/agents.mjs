// DASHR's agents as dsh's. Each one's session holds the requests and answers since it started.

import { ask } from './launcher.mjs';
import { describe, load, textOf } from './tree.mjs';

/** @import {Context} from '@deepseek-ai/cordis' */
/** @typedef {{id: string, cwd: string, parent?: string | null}} Caller */
/** @typedef {{agent: any, turn: number, detach: () => unknown, idle: (() => void)[]}} Mirror */

/** What dsh calls the agent's own model here. */
export const MODEL = { provider: 'dashr', model: 'current' };
/** The events of dsh's loop and sessions that are sent. */
export const AGENT_EVENTS = [
  ...['created', 'disposed', 'pre-step', 'session-start', 'status', 'turn-stopping'].map(
    (it) => `agent/${it}`,
  ),
  ...['created', 'disposed', 'event', 'flush'].map((it) => `session/${it}`),
];
const MAX_AGENTS = 512;
/** @type {Record<string, object>} */
const REASONS = {
  completed: { kind: 'completed' },
  interrupted: { kind: 'interrupted' },
  limit: { kind: 'blocked' },
};
const FAILED = { kind: 'error', error: { code: 'FAILED', message: 'The turn failed.' } };
const APPEND = { surfaceOp: 'append' };

export class Agents {
  /** @type {any} A context with the services that an agent's own has in dsh. */
  #ctx;
  /** @type {any} */
  #dsh;
  /** @type {Map<string, Mirror>} */
  #mirrors = new Map();

  /** @param {Context} ctx */
  async start(ctx) {
    const names = ['agent', 'session', 'llm', 'scope'];
    const [agent, session, llm, scope] = await Promise.all(
      names.map((it) => load(`@deepseek-ai/dsh-${it}`)),
    );
    this.#dsh = { ...agent, ...session, ...llm, ...scope };
    await ctx.plugin(session.default);
    await ctx.plugin(agent.default);
    await ctx.inject(['agents', 'sessions', 'systemPrompt', 'tools'], (inner) => {
      this.#ctx = inner;
    });
  }

  all() {
    return Array.from(this.#mirrors.values(), (it) => it.agent);
  }

  /**
   * A call from another folder gets a stand-in, since a session's folder is fixed.
   * @param {Caller} caller
   * @param {boolean} [isResumed]
   */
  get(caller, isResumed) {
    const { agent } = this.#mirror(caller, isResumed);
    if (agent.session.header.cwd === caller.cwd) return agent;
    agent.elsewhere ??= new Map();
    if (!agent.elsewhere.has(caller.cwd)) {
      const header = { ...agent.session.header, cwd: caller.cwd };
      const standIn = { ...agent, session: this.#dsh.Session.create(agent.id, undefined, header) };
      this.#dsh.bindScopeParent(standIn, agent);
      agent.elsewhere.set(caller.cwd, standIn);
    }
    return agent.elsewhere.get(caller.cwd);
  }

  /**
   * @param {Caller} caller
   * @param {string[]} texts What the turn begins with.
   * @param {AbortSignal} signal
   * @returns {Promise<string[]>} What the plugin adds to that.
   */
  async beginTurn(caller, texts, signal) {
    const mirror = this.#mirror(caller);
    const [{ agent }, turn] = [mirror, ++mirror.turn];
    this.#setStatus(mirror, 'running');
    agent.session.append('turn/start', { turn });
    const messages = texts.map((text) =>
      this.#dsh.createUserMessage({ content: [{ type: 'text', text }], source: { kind: 'user' } }),
    );
    const decision = await this.#events(agent).waterfall(
      'agent/pre-step',
      { messages, turn, step: 1, signal },
      async () => ({ kind: 'enter', messages }),
    );
    /** @type {any[]} */
    const entered = decision.messages ?? messages;
    agent.session.append('step/start', { turn, step: 1 });
    entered.forEach((message) => agent.session.append('user/message', message, APPEND));
    return entered.map((it) => textOf(it.content)).filter((it) => it && !texts.includes(it));
  }

  /**
   * @param {Caller} caller
   * @param {{status: string, text: string}} outcome
   * @param {AbortSignal} signal
   */
  async endTurn(caller, { status, text }, signal) {
    const mirror = this.#mirror(caller);
    const { agent, turn } = mirror;
    // After a restart, the turn's beginning is lost.
    if (agent.status !== 'running') return;
    try {
      if (text) {
        const content = [{ type: 'text', text }];
        const message = this.#dsh.createAssistantMessage({ content, source: MODEL });
        agent.session.append('assistant/message', { turn, step: 1, message }, APPEND);
      }
      agent.session.append('step/end', { turn, step: 1 });
      if (status === 'completed') {
        await this.#events(agent).serial('agent/turn-stopping', { turn, signal });
      }
    } finally {
      agent.session.append('turn/end', { turn, reason: REASONS[status] ?? FAILED });
      this.#setStatus(mirror, 'idle');
    }
  }

  async stop() {
    await Promise.allSettled(Array.from(this.#mirrors.values(), (it) => it.detach()));
    this.#mirrors.clear();
  }

  /**
   * @param {Caller} caller
   * @param {boolean} [isResumed]
   */
  #mirror({ id, cwd, parent }, isResumed) {
    const known = this.#mirrors.get(id);
    if (known) return known;
    const lineage = parent ? { parentSession: parent, origin: 'subagent' } : {};
    const session = this.#ctx.sessions.prepare(id, { meta: { cwd, ...lineage } });
    /** @param {string} delivery */
    const sender = (delivery) => (/** @type {any} */ message) => {
      const params = { agent: id, text: textOf(message.content), delivery };
      ask('send', params).catch((error) => console.error(describe(error)));
    };
    /** @type {any} */
    const agent = {
      id,
      session,
      options: { ...MODEL },
      status: 'idle',
      inject: sender('inject'),
      steer: sender('steer'),
      followup: sender('follow-up'),
      whenIdle: async () =>
        agent.status === 'idle' || new Promise((done) => mirror.idle.push(() => done(true))),
    };
    const scope = this.#dsh.createScope(this.#ctx, agent);
    agent.ctx = scope.ctx.extend({ agent });
    const owner = parent ? this.#mirrors.get(parent)?.agent : undefined;
    const undo = [agent.ctx.sessions.enter(session), this.#ctx.agents.enter(agent, owner)];
    const detach = () => (undo.toReversed().forEach((it) => it()), scope.dispose());
    /** @type {Mirror} */
    const mirror = { agent, turn: 0, detach, idle: [] };
    this.#mirrors.set(id, mirror);
    this.#ctx.sessions.announce(session);
    this.#ctx.agents.announce(agent);
    this.#events(agent).emit('agent/session-start', { source: isResumed ? 'resume' : 'startup' });
    if (this.#mirrors.size > MAX_AGENTS) {
      // The first is the root.
      const [, oldest] = this.#mirrors.values();
      this.#mirrors.delete(oldest.agent.id);
      oldest.detach();
    }
    return mirror;
  }

  /** @param {any} agent */
  #events(agent) {
    return this.#dsh.agentEvents(this.#ctx, agent);
  }

  /**
   * @param {Mirror} mirror
   * @param {string} status
   */
  #setStatus({ agent, idle }, status) {
    agent.status = status;
    this.#events(agent).emit('agent/status', { status });
    if (status === 'idle') idle.splice(0).forEach((wake) => wake());
  }
}
