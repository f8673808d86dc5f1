// The dsh services that work without the rest of dsh. Each is installed only for a plugin that
// injects it.

import { dshHomePath } from './tree.mjs';

/**
 * @typedef {object} Provider
 * @property {string[]} packages What to mount.
 * @property {string} [events] How the names of the events that it sends begin.
 * @property {boolean} [isInert] Whether it only lets a plugin load, as nothing here reads it.
 */

/** @param {string[]} names */
const dsh = (...names) => names.map((name) => `@deepseek-ai/dsh-${name}`);

/** @type {Map<string, Provider>} */
export const providers = new Map([
  ['commands', { packages: dsh('commands'), events: 'commands/', isInert: true }],
  ['credentials', { packages: dsh('credentials-local'), events: 'credentials/' }],
  ['fs', { packages: dsh('fs-local'), events: 'fs/' }],
  ['settings', { packages: dsh('settings-file'), events: 'settings/' }],
  ['shell', { packages: dsh('subprocess-local', 'bash-local') }],
  ['shellEnv', { packages: dsh('shell-env') }],
  ['skills', { packages: dsh('skill'), events: 'skills/', isInert: true }],
  ['storage', { packages: dsh('storage', 'storage-json') }],
  [
    'storageDomain',
    { packages: dsh('storage', 'storage-json', 'storage-domain'), events: 'domain/' },
  ],
  ['subprocess', { packages: dsh('subprocess-local') }],
  ['timer', { packages: ['@deepseek-ai/cordis-plugin-timer'] }],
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
