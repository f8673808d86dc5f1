// A dsh plugin that can be told to misbehave.

import { execSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';

import { defineTool } from '@deepseek-ai/dsh-tools';
import z from '@deepseek-ai/schemastery';

export const inject = ['tools', 'systemPrompt'];
export const Config = z.object({ port: z.string().required(), berths: z.number().min(1) });

export function apply(ctx, config) {
  const moored = [];
  const tool = (name, parameters, execute) => {
    const render = (_, value) => [{ type: 'text', text: `${name}: ${JSON.stringify(value)}` }];
    const output = { schema: { type: 'json' }, render };
    ctx.tools.register(defineTool({ name, description: `Does ${name}.`, parameters, output, execute }));
  };
  const text = { type: 'string', required: true };

  tool('moor', { ship: text }, async ({ ship }, { agent }) => {
    if (moored.length === config.berths) throw new Error('every berth is taken');
    moored.push(ship);
    return { port: config.port, moored, cwd: agent.session.header.cwd };
  });
  tool('pid', {}, async () => process.pid);
  tool('act', { how: text }, async ({ how }, { signal }) => {
    if (how === 'chatter') {
      console.log('{"id": 0}');
      execSync('printf half-a-line', { stdio: 'inherit' });
      return 'cut \ud83d';
    }
    if (how === 'nest') return JSON.parse('['.repeat(200) + ']'.repeat(200));
    if (how === 'grow') tool('late-tool', {}, async () => 'new');
    if (how === 'crash') await new Promise(() => setTimeout(() => undefined.anchor));
    if (how === 'wait') await new Promise((done) => signal.addEventListener('abort', done));
    if (how === 'spin') {
      writeFileSync('spinning', `${process.pid}`);
      for (;;);
    }
    return how;
  });

  ctx.systemPrompt.section({ name: 'port', order: 1, text: `This is the port of ${config.port}.` });
  ctx.systemPrompt.section({ name: 'ships', order: 2, text: () => moored.map((it) => `${it} is in.`).join(' ') });
  ctx.on('agent/request', () => {});
  ctx.inject(['webServer'], () => {});
  ctx.effect(() => () => writeFileSync('closed', moored.join()));
}
