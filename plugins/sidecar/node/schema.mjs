// A plugin's Schemastery config as JSON Schema, so that a preset can be checked without Node.

const MAX_DEPTH = 8;
/** @type {Record<string, unknown>} */
const PLACEHOLDERS = { string: 'placeholder', boolean: false, array: [], dict: {} };

/**
 * Whatever JSON Schema cannot say is left open, and Cordis checks it when the row is mounted.
 * @param {any} schema
 * @param {Record<string, unknown>} given The keys that the plugin's bundle sets.
 * @returns {Record<string, unknown>}
 */
export function configSchema(schema, given) {
  if (!isObject(schema)) return { type: 'object', properties: {} };
  const required = Object.keys(sampleConfig(schema, given));
  return { ...convert(schema, 0), required, additionalProperties: false };
}

/**
 * A made-up value for each key that must be set, with which the plugin can be tried.
 * @param {any} schema
 * @param {Record<string, unknown>} given
 * @returns {Record<string, unknown>}
 */
export function sampleConfig(schema, given) {
  const fields = Object.entries(isObject(schema) ? schema.dict : {});
  const unset = fields.filter(([key, field]) => field.meta.required && !(key in given));
  return Object.fromEntries(unset.map(([key, field]) => [key, sample(field)]));
}

/** @param {any} schema */
const isObject = (schema) => schema?.type === 'object' && Boolean(schema.dict);

/**
 * @param {any} schema
 * @returns {unknown}
 */
function sample(schema) {
  if (schema.type === 'const') return schema.value;
  if (schema.type === 'union') return sample(schema.list[0]);
  if (schema.type === 'number') return schema.meta.min ?? 1;
  return PLACEHOLDERS[schema.type] ?? sampleConfig(schema, {});
}

/**
 * @param {any} schema
 * @param {number} depth
 * @returns {Record<string, unknown>}
 */
function convert(schema, depth) {
  if (depth > MAX_DEPTH) return {};
  const { description } = schema.meta;
  const about = typeof description === 'string' ? { description } : {};
  /** @param {any} it */
  const inner = (it) => convert(it, depth + 1);
  switch (schema.type) {
    case 'string':
    case 'number':
    case 'boolean':
      return { ...about, type: schema.type };
    case 'array':
      return { ...about, type: 'array', items: inner(schema.inner) };
    case 'dict':
      return { ...about, type: 'object', additionalProperties: inner(schema.inner) };
    case 'object': {
      const fields = Object.entries(schema.dict).map(([key, field]) => [key, inner(field)]);
      return { ...about, type: 'object', properties: Object.fromEntries(fields) };
    }
    case 'union': {
      /** @type {any[]} */
      const choices = schema.list;
      const isEnum = choices.every((choice) => choice.type === 'const');
      return isEnum ? { ...about, enum: choices.map((choice) => choice.value) } : about;
    }
    default:
      return about;
  }
}
