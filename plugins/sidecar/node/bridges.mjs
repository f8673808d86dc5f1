// The dsh services that DASHR's own stand behind.

import { MODEL } from './agents.mjs';
import { ask, isInCall } from './launcher.mjs';
import { describe, load, textOf } from './tree.mjs';

const MAX_RESULTS = 10;

/**
 * One more provider of models, which is the agent's own. It takes and gives only text.
 * @param {any} ctx
 */
export async function bridgeLlm(ctx) {
  const { LlmAdapter } = await load('@deepseek-ai/dsh-llm');
  class Adapter extends LlmAdapter {
    async listModels() {
      return [{ provider: MODEL.provider, id: MODEL.model, name: "The agent's model" }];
    }

    /** @param {{system?: string, messages: any[], maxTokens?: number}} options */
    async *stream({ system, messages, maxTokens }) {
      const said = messages.map(({ role, content }) => ({ role, text: textOf(content) }));
      const { text, isCut } = await ask('generate', { system, messages: said, maxTokens });
      yield { type: 'block-start', index: 0, blockType: 'text' };
      yield { type: 'text-delta', index: 0, text };
      yield { type: 'block-end', index: 0, block: { type: 'text', text } };
      yield { type: 'finish', reason: { kind: isCut ? 'max-tokens' : 'stop' } };
    }
  }
  ctx.get('llm').registerAdapter([MODEL.provider], new Adapter());
}

/** @param {any} ctx */
export function bridgeDefaultModel(ctx) {
  ctx.provide('agentDefaultModel', { currentSelection: () => ({ ...MODEL }) });
}

/**
 * Children that answer once. DASHR's have all their parent's tools, so one that must have fewer,
 * or that no call is waiting for, is a single reply of the model with none.
 * @param {any} ctx
 */
export function bridgeSubagents(ctx) {
  const provider = { name: 'spawn', capabilities: { persona: true, toolFilter: true } };
  /** @param {{label?: string, prompt: any[], persona?: string, toolFilter?: object}} request */
  async function run({ label, prompt, persona, toolFilter }) {
    if (toolFilter || !isInCall()) {
      const messages = [{ role: 'user', text: textOf(prompt) }];
      return (await ask('generate', { system: persona, messages })).text;
    }
    const task = [persona ?? [], textOf(prompt)].flat().join('\n\n');
    const input = { prompt: task, label, run_in_background: false };
    return (await ask('call', { name: 'subagent', arguments: input })).output;
  }
  ctx.provide('subagents', {
    list: () => [provider.name],
    getProvider: (/** @type {string} */ name) => (name === provider.name ? provider : undefined),
    start: async (/** @type {string} */ _name, /** @type {any} */ request) => ({
      result: run(request).then(
        (text) => ({ stopReason: 'completed', output: [{ type: 'text', text }] }),
        (error) => ({ stopReason: 'error', output: [{ type: 'text', text: describe(error) }] }),
      ),
      dispose: async () => {},
    }),
  });
}

/**
 * Routes are taken and never served, for a plugin that would not start without its page.
 * @param {any} ctx
 */
export function bridgeWebServer(ctx) {
  const ignore = () => () => {};
  ctx.provide('webServer', { register: ignore, tapIndex: ignore });
}

/**
 * It imports modules, and knows of no other row.
 * @param {any} ctx
 */
export function bridgeLoader(ctx) {
  ctx.provide('loader', { import: load, locate() {}, entries: () => [] });
}

/**
 * It only says where the workspace is. DASHR's sandbox does the enforcing.
 * @param {any} ctx
 */
export function bridgeSandboxPolicy(ctx) {
  ctx.provide('sandboxPolicy', { workspaceRoot: process.cwd() });
}

/**
 * Offers each search provider of the plugin's as a tool. A plugin that has none, and only uses the
 * web, gets `web_search` and `web_fetch`. This comes once the plugin has started.
 * @param {any} ctx
 */
export function bridgeWeb(ctx) {
  const web = ctx.get('web');
  const own = { id: MODEL.provider, available: () => true };
  /** @type {(name: string, input: object) => Promise<any>} */
  const call = (name, input) => ask('call', { name, arguments: input });
  for (const provider of web.searchProviders.values()) ctx.tools.register(searchTool(provider));
  if (web.searchProviders.size === 0) {
    const search = async (/** @type {any} */ { query }) => {
      return { sources: (await call('web_search', { query })).results, truncated: false };
    };
    web.registerSearchProvider({ ...own, search });
  }
  if (web.fetchProviders.size === 0) {
    const fetch = async (/** @type {any} */ { url }) => {
      const { text, ...page } = await call('web_fetch', { url });
      return { ...page, body: { kind: 'text', content: text } };
    };
    web.registerFetchProvider({ ...own, fetch });
  }
}

/**
 * It takes and gives what `web_search` does.
 * @param {any} provider
 */
function searchTool(provider) {
  const text = { type: 'string' };
  const hit = { type: 'object', properties: { title: text, url: text, snippet: text } };
  const properties = { results: { type: 'array', items: hit }, answer: text };
  return {
    name: `web_search_${provider.id}`,
    description: 'Searches the web.',
    parameters: { type: 'object', properties: { query: text }, required: ['query'] },
    output: { schema: { type: 'object', properties }, render: () => [] },
    /** @type {(input: any, exec: any) => Promise<object>} */
    async execute({ query }, { signal }) {
      if (!provider.available()) throw new Error(`\`${provider.id}\` is not set up`);
      /** @type {{sources: any[], content?: string}} */
      const found = await provider.search({ query, maxResults: MAX_RESULTS }, signal);
      const results = found.sources.slice(0, MAX_RESULTS).map(({ title, url, snippet }) => {
        return { title: title ?? '', url, snippet: snippet ?? '' };
      });
      return found.content ? { results, answer: found.content } : { results };
    },
  };
}
