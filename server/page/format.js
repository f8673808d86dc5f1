// Numbers, times and names, as the page writes them.

/** @import { Listed } from './types.js' */

const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });

/** Such as `12.3k`. @param {number} count */
export const rounded = (count) => COMPACT.format(count).replace('K', 'k');

/** Such as `1,204,331`. @param {number} count */
export const grouped = (count) => count.toLocaleString('en');

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;

/** The cost, or with no known price the tokens. @param {{ cost: number | null, tokens: number }} it */
export function spent({ cost, tokens }) {
  if (cost) return cost < 0.005 ? '<$0.01' : `$${cost.toFixed(2)}`;
  return tokens ? `${rounded(tokens)} tokens` : '';
}

/** @param {number} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return 'just now';
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString(undefined, { month: 'short', day: 'numeric' });
}

/** @param {Listed} session */
export const titleOf = (session) =>
  session.name || session.title || (session.damage ? 'Damaged session' : 'New session');

/** @param {string} path */
export const lastPart = (path) => path.split('/').findLast(Boolean) ?? '/';

/** The parts that are there, with dots between. @param {(string | false | undefined)[]} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(' · ');

export const STATUS_WORDS = {
  running: 'Working',
  idle: 'Idle',
  waiting: 'Needs you',
  ended: 'Ended',
};
