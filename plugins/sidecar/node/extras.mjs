// A plugin's slash commands and skills.

import { Failure } from './tree.mjs';

/**
 * @param {any} ctx
 * @param {any} [agent]
 */
export function commandsOf(ctx, agent) {
  /** @type {any[]} */
  const commands = ctx.get('commands')?.list(agent) ?? [];
  return commands.map(({ name, description, input }) => ({
    name,
    description,
    usage: input?.hint,
  }));
}

/**
 * @param {any} ctx
 * @param {any} agent
 * @param {string} line
 * @param {AbortSignal} signal
 * @returns {Promise<string>}
 */
export async function runCommand(ctx, agent, line, signal) {
  const { result } = await ctx.get('commands').execute(agent, line, [], signal);
  if (result.kind === 'error') throw new Failure('FAILED', result.text);
  return result.text ?? '';
}

/** @param {any} ctx */
export async function skillsOf(ctx) {
  const [skills, view] = [ctx.get('skills'), { cwd: process.cwd() }];
  const found = [];
  for (const { name } of (await skills?.list(view)) ?? []) {
    const skill = await skills.get(name, view);
    if (!skill) continue;
    const folder = skill.resourceBase?.path;
    const place = folder ? `This skill's files are in ${folder}, not beside it.\n\n` : '';
    found.push({ name, description: skill.description, content: place + skill.content });
  }
  return found;
}
