// The dsh services that work without the rest of dsh, or with DASHR in its place. Each is installed
// only for a plugin that injects it.

import * as bridges from './bridges.mjs';
import { dshHomePath } from './tree.mjs';

/**
 * @typedef {object} Provider
 * @property {string[]} packages What to mount.
 * @property {string} [events] How the names of the events that it sends begin.
 * @property {(ctx: any) => unknown} [bridge] What connects it to DASHR.
 * @property {string} [caveat] How it falls short of dsh's.
 * @property {boolean} [isLastResort] Whether only a plugin that cannot start without it gets it.
 */

/** @param {string[]} names */
const dsh = (...names) => names.map((name) => `@deepseek-ai/dsh-${name}`);

/** @type {Map<string, Provider>} */
export const providers = new Map([
  ['agentDefaultModel', { packages: [], bridge: bridges.bridgeDefaultModel }],
  [
    'attachments',
    {
      packages: dsh('attachment-local'),
      caveat: 'The pictures of a conversation are not among its `attachments`.',
    },
  ],
  ['commands', { packages: dsh('commands'), events: 'commands/' }],
  ['credentials', { packages: dsh('credentials-local'), events: 'credentials/' }],
  ['fs', { packages: dsh('fs-local'), events: 'fs/' }],
  ['llm', { packages: dsh('llm'), events: 'llm/', bridge: bridges.bridgeLlm }],
  ['loader', { packages: [], bridge: bridges.bridgeLoader }],
  ['sandboxPolicy', { packages: [], bridge: bridges.bridgeSandboxPolicy, isLastResort: true }],
  ['settings', { packages: dsh('settings-file'), events: 'settings/' }],
  ['shell', { packages: dsh('subprocess-local', 'bash-local') }],
  ['shellEnv', { packages: dsh('shell-env') }],
  ['skills', { packages: dsh('skill'), events: 'skills/' }],
  ['storage', { packages: dsh('storage', 'storage-json') }],
  [
    'storageDomain',
    { packages: dsh('storage', 'storage-json', 'storage-domain'), events: 'domain/' },
  ],
  [
    'subagents',
    {
      packages: [],
      bridge: bridges.bridgeSubagents,
      caveat: 'Its subagents answer once, and have no tools unless they may have all.',
    },
  ],
  ['subprocess', { packages: dsh('subprocess-local') }],
  ['timer', { packages: ['@deepseek-ai/cordis-plugin-timer'] }],
  ['web', { packages: dsh('web') }],
  [
    'webServer',
    {
      packages: [],
      bridge: bridges.bridgeWebServer,
      isLastResort: true,
      caveat: "Its pages in dsh's web UI are not served.",
    },
  ],
]);

/** @type {Record<string, object>} */
export const configs = {
  '@deepseek-ai/dsh-storage-json': { root: dshHomePath('storages') },
  '@deepseek-ai/dsh-storage-domain': { backend: 'json' },
};

/** @param {string[]} services */
export function packagesFor(services) {
  return [...new Set(services.flatMap((service) => providers.get(service)?.packages ?? []))];
}
