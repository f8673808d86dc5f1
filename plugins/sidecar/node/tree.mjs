// The folder that npm installed: a plugin, with its own copy of Cordis and dsh.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const root = process.argv[2];

/**
 * Imports a module as a file in that folder would, which this file is not.
 * @param {string} name
 * @returns {Promise<any>}
 */
export async function load(name) {
  const importer = await import(pathToFileURL(join(root, 'import.mjs')).href);
  return importer.default(name);
}

/**
 * A module's plugin is its default export, or else the module itself.
 * @param {string} name
 */
export async function loadPlugin(name) {
  const module = await load(name);
  const plugin = module.default?.default ?? module.default ?? module;
  return [plugin, module].find((it) => typeof it === 'function' || typeof it.apply === 'function');
}

export const baseUrl = pathToFileURL(join(root, '/')).href;

/** @param {string} name */
export const folderOf = (name) => join(root, 'node_modules', name);

/** @param {string} name */
export const isInstalled = (name) => existsSync(folderOf(name));

/** @param {string[]} parts */
export const dshHomePath = (...parts) => join(process.env.DSH_HOME ?? '', ...parts);

/** @param {unknown} error */
export function describe(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.replaceAll(folderOf('/'), '');
}

/** @param {Iterable<string>} names */
export const listed = (names) => Array.from(names, (name) => `\`${name}\``).join(', ');

/** @param {{type: string, text?: string}[]} blocks */
export const textOf = (blocks) =>
  blocks.map((block) => (block.type === 'text' ? block.text : `[${block.type}]`)).join('\n');

/** An error with one of DASHR's codes. */
export class Failure extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** A package that every install of dsh has, and that a plugin therefore takes for granted. */
export class Missing extends Failure {
  /** @param {string} name */
  constructor(name) {
    super('CONFIG', `it needs the package \`${name}\`; add it again`);
    this.packageName = name;
  }
}
