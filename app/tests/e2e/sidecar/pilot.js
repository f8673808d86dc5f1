// A dsh plugin that uses each service that DASHR stands behind.

import { defineTool } from '@deepseek-ai/dsh-tools';
// Its package.json does not name this one, which every install of dsh has.
import '@deepseek-ai/dsh-home-paths';

export const inject = [
  'agentDefaultModel', 'agents', 'commands', 'llm', 'skills', 'subagents', 'tools', 'web', 'webServer',
];

const text = (text) => [{ type: 'text', text }];

export function apply(ctx) {
  const tool = (ctx, name, execute) => {
    const output = { schema: { type: 'string' }, render: (_, value) => text(value) };
    const parameters = { input: { type: 'string', required: true } };
    ctx.tools.register(defineTool({ name, description: `Does ${name}.`, parameters, output, execute }));
  };
  ctx.webServer.register({ path: '/pilot' });
  ctx.skills.register({ name: 'mooring', description: 'Explains: "lines".', content: 'Bow first.', source: 'runtime' });
  ctx.web.registerSearchProvider({
    id: 'charts',
    available: () => true,
    search: async ({ query }) => ({ sources: [{ url: `https://charts.invalid/${query}` }] }),
  });

  tool(ctx, 'consult', async ({ input }) => {
    const request = { ...ctx.agentDefaultModel.currentSelection(), system: 'Be brief.' };
    let answer = '';
    for await (const chunk of ctx.llm.stream({ ...request, messages: [{ role: 'user', content: text(input) }] })) {
      if (chunk.type === 'text-delta') answer += chunk.text;
    }
    return `The model says: ${answer}`;
  });
  tool(ctx, 'delegate', async ({ input }, { agent }) => {
    const run = await ctx.subagents.start('spawn', { prompt: text(input), parent: agent });
    return `The child says: ${(await run.result).output[0].text}`;
  });
  tool(ctx, 'browse', async ({ input }) => (await ctx.web.fetch({ url: input })).body.content);
  ctx.on('agent/session-start', ({ agent }) => tool(agent.ctx, 'whoami', async () => agent.id));

  const remembered = [];
  ctx.on('agent/pre-step', async ({ agent }, next) => {
    const { messages } = await next();
    if (agent.session.header.origin || remembered.length === 0) return { kind: 'enter', messages };
    const source = { kind: 'plugin', plugin: 'pilot' };
    const recall = { id: 'recall', role: 'user', source, content: text(`You once said: ${remembered}`) };
    return { kind: 'enter', messages: [...messages, recall] };
  });
  ctx.on('agent/turn-stopping', ({ agent }) => {
    remembered.push(agent.session.deriveMessages().at(-1).content[0].text);
  });
  ctx.commands.register({
    name: 'hail',
    description: 'Hails the agent.',
    handler({ agent, rawInput }) {
      // So many are still on their way when the command ends.
      for (let blast = 1; blast <= 50; blast++) {
        agent.inject({ content: text(`Hailed by${rawInput}, blast ${blast}.`) });
      }
      return { kind: 'success', text: `${ctx.agents.roots().length} aboard` };
    },
  });
}
