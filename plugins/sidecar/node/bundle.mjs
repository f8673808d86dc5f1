// What a package asks dsh to mount: the rows of its bundle patch, or else just itself.

import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';

import { baseUrl, describe, dshHomePath, Failure, folderOf } from './tree.mjs';
import { isInstalled, load, loadPlugin, Missing } from './tree.mjs';

const LOOKUP = /[cC]tx\.get\(['"](\w+)['"]/g;
const NOT_THE_PLUGIN = /(^|\/)(client|node_modules|scripts|tests?)\b/;
const ABSENT = /^Cannot find (?:package|module) '(@deepseek-ai\/[\w.-]+)/;

/**
 * @typedef {object} Row
 * @property {string} id
 * @property {string} name
 * @property {any} plugin
 * @property {Record<string, unknown>} config
 */

/**
 * @param {string} name
 * @returns {Promise<{rows: Row[], patched: string[]}>} The row that takes the person's config
 *   is first. `patched` has the ids of dsh's own rows that the bundle would change.
 */
export async function readBundle(name) {
  const manifest = JSON.parse(await readText(name, 'package.json'));
  const file = manifest.dsh?.bundle?.patch;
  const patches = file ? await parse(await readText(name, file)) : [{ insert: [{ name }] }];
  const entries = flatten(patches.flatMap((patch) => patch.insert ?? []));
  // Where dsh would wait for a switch to be turned on, the person's row is that switch.
  if (entries.length === 0) entries.push({ name });
  entries.sort((a, b) => Number(b.name === name) - Number(a.name === name));
  const rows = [];
  for (const entry of entries) {
    const plugin = await importRow(entry.name);
    const { id = entry.name } = entry;
    rows.push({ id, name: entry.name, plugin, config: evaluate(entry.config ?? {}) });
  }
  return { rows, patched: patches.filter((patch) => !patch.insert).map((patch) => patch.id) };
}

/**
 * The services that its code asks for without injecting them, as with `ctx.get('fs')`.
 * @param {string} name
 */
export async function lookedFor(name) {
  const files = await readdir(folderOf(name), { recursive: true });
  const services = new Set();
  for (const file of files.filter((it) => /\.[cm]?js$/.test(it) && !NOT_THE_PLUGIN.test(it))) {
    const text = await readText(name, file).catch(() => '');
    for (const [, service] of text.matchAll(LOOKUP)) services.add(service);
  }
  return [...services].sort();
}

/** @param {string} name */
async function importRow(name) {
  const plugin = await loadPlugin(name).catch((error) => {
    const absent = ABSENT.exec(error?.message)?.[1];
    if (absent && !isInstalled(absent)) throw new Missing(absent);
    throw new Failure('CONFIG', `\`${name}\` cannot be imported: ${describe(error)}`);
  });
  if (plugin) return plugin;
  throw new Failure('CONFIG', `\`${name}\` is no dsh plugin, as it exports no \`apply\``);
}

/**
 * @param {string} name
 * @param {string} file
 */
async function readText(name, file) {
  return (await readFile(join(folderOf(name), file), 'utf8')).replace(/^\uFEFF/, '');
}

/**
 * A `!!js` expression becomes a function, so that only the ones in use are evaluated.
 * @param {string} text
 * @returns {Promise<any[]>}
 */
async function parse(text) {
  /** @type {typeof import('js-yaml')} */
  const yaml = await load('js-yaml');
  const names = { baseUrl, ctx: { get() {} }, dshHomePath };
  const expression = new yaml.Type('tag:yaml.org,2002:js', {
    kind: 'scalar',
    construct: (source) => () =>
      new Function(...Object.keys(names), `return (${source})`)(...Object.values(names)),
  });
  const patches = yaml.load(text, { schema: yaml.JSON_SCHEMA.extend(expression) }) ?? [];
  if (Array.isArray(patches)) return patches;
  throw new Failure('CONFIG', 'its bundle patch is not a list');
}

/**
 * @param {any[]} entries
 * @returns {any[]} The enabled ones, with groups opened.
 */
function flatten(entries) {
  const enabled = entries.filter((entry) => !isDisabled(entry));
  return enabled.flatMap((entry) => (entry.group ? flatten(entry.config ?? []) : [entry]));
}

/** @param {{disabled?: unknown}} entry */
function isDisabled(entry) {
  try {
    return Boolean(evaluate(entry.disabled));
  } catch {
    // It asks dsh's loader about switches in a profile, and here nobody has turned any off.
    return false;
  }
}

/**
 * @param {any} value
 * @returns {any}
 */
function evaluate(value) {
  if (typeof value === 'function') return value();
  if (Array.isArray(value)) return value.map(evaluate);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, it]) => [key, evaluate(it)]));
}
