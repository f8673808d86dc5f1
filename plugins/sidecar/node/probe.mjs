// Finds out what a plugin needs and what it offers, by mounting it.

import { setImmediate } from 'node:timers/promises';

import { lookedFor, readBundle } from './bundle.mjs';
import { commandsOf, skillsOf } from './extras.mjs';
import { PROBE } from './host.mjs';
import { packagesFor, providers } from './providers.mjs';
import { configSchema, sampleConfig } from './schema.mjs';
import { describe, isInstalled, listed, Missing } from './tree.mjs';

/** @import {Host} from './host.mjs' */

/**
 * With `install` in the answer, it must be asked again once those packages are there.
 * @param {Host} host
 * @param {string} name
 */
export async function probe(host, name) {
  const bundle = await readBundle(name).catch((error) => {
    if (!(error instanceof Missing)) throw error;
    return error;
  });
  if (bundle instanceof Missing) return { install: [bundle.packageName] };
  const { rows, patched } = bundle;
  const [schema, given] = [rows[0]?.plugin.Config, rows[0]?.config ?? {}];
  const sample = sampleConfig(schema, given);
  const notes = [];
  let refusal;
  await host.start();
  try {
    // It will not wait for a service that it only looks for.
    const install = await supply(host, (await lookedFor(name)).filter(isWelcome));
    if (install.length === 0) await host.mount(name, sample);
    for (let wanted; install.length === 0 && (wanted = toProvide(host)).length > 0;) {
      install.push(...(await supply(host, wanted)));
    }
    if (install.length > 0) return { install };
    host.complete();
    refusal = await host.refusal();
    // It may have tools for each agent.
    if (!refusal) host.agents.get(PROBE);
    await setImmediate();
  } catch (error) {
    const unset = Object.keys(sample);
    if (unset.length === 0) refusal = `it fails when it starts: ${describe(error)}`;
    else
      notes.push(
        `It could not be tried without real values for ${listed(unset)}: ${describe(error)}`,
      );
  }
  notes.push(...gaps(host, patched));
  const tools = host.tools().map((tool) => tool.name);
  return {
    refusal,
    notes,
    tools,
    commands: commandsOf(host.ctx).map((it) => it.name),
    skills: (await skillsOf(host.ctx)).map((it) => it.name),
    services: host.services,
    schema: configSchema(schema, given),
    sample,
  };
}

/**
 * Nothing is worth providing to a plugin that would go on waiting.
 * @param {Host} host
 */
function toProvide(host) {
  const { required, optional } = host.missing();
  if (required.some((service) => !providers.has(service))) return [];
  return [...required, ...optional.filter(isWelcome)].filter((it) => !host.services.includes(it));
}

/**
 * Whether a plugin that can do without it gets it.
 * @param {string} service
 */
function isWelcome(service) {
  return providers.has(service) && !providers.get(service)?.isLastResort;
}

/**
 * Provides services, or returns the packages that must be installed first.
 * @param {Host} host
 * @param {string[]} services
 */
async function supply(host, services) {
  const absent = packagesFor(services).filter((it) => !isInstalled(it));
  if (absent.length === 0) await host.provide(services);
  return absent;
}

/**
 * A sentence for each thing that the plugin asks for in vain.
 * @param {Host} host
 * @param {string[]} patched
 */
function gaps(host, patched) {
  const { silent, policy } = host.events();
  const caveats = host.services.flatMap((service) => providers.get(service)?.caveat ?? []);
  /** @type {[string[], (names: string) => string][]} */
  const kinds = [
    [
      host.missing().optional,
      (it) => `The part of it that needs ${it} stays off, as the sidecar lacks that.`,
    ],
    [silent, (it) => `It listens for ${it}, which the sidecar never sends.`],
    [policy, (it) => `It listens for ${it}, and hears only the calls of its own tools.`],
    [host.models(), (it) => `Its providers of models are not offered in DASHR: ${it}.`],
    [
      patched.filter((it) => it !== 'web'),
      (it) => `Its changes to dsh's own rows are ignored: ${it}.`,
    ],
  ];
  const notes = kinds
    .filter(([names]) => names.length > 0)
    .map(([names, say]) => say(listed(names)));
  return [...notes, ...caveats];
}
