// What lies over the page: toasts, menus and dialogs.

import { fill, h, iconButton, sentence, withArrows } from './dom.js';
import { icon } from './icons.js';

/** @typedef {{ label: string, act: () => unknown, isChosen?: boolean, isDanger?: boolean }} Item */

const TOAST_MILLISECONDS = 5000;
const MAX_TOASTS = 3;
/** A longer list gets a field that filters it. */
export const SHORT_LIST = 9;

export const toasts = h('div.toasts', { 'aria-live': 'polite' });

/**
 * A warning stays until it is dismissed. Other news gives way to the next.
 * @param {string} text
 */
export function toast(text, isWarning = false) {
  const element = h('div.toast', { role: isWarning ? 'alert' : undefined }, h('span', {}, text));
  element.append(iconButton('close', 'Dismiss', () => element.remove()));
  const all = [...toasts.children].filter(
    (other) => other.role === 'alert' && other.textContent !== text,
  );
  fill(toasts, ...all.slice(1 - MAX_TOASTS), element);
  if (!isWarning) setTimeout(() => element.remove(), TOAST_MILLISECONDS);
}

/** Does what the person asked for, and tells them if it fails. @param {() => unknown} act */
export async function attempt(act) {
  try {
    await act();
  } catch (error) {
    toast(sentence(error), true);
  }
}

/** @param {HTMLDialogElement} dialog */
function open(dialog) {
  dialog.addEventListener('close', () => dialog.remove());
  dialog.addEventListener('click', (event) => event.target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * A menu beside a button.
 * @param {DOMRect} place The button's.
 * @param {string} label
 * @param {Item[]} items
 */
export function popup({ left, top, bottom }, label, items) {
  const list = h('div.items', { role: 'menu', 'aria-label': label });
  const filter = h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter' });
  const body = withArrows(h('div', {}, items.length > SHORT_LIST && filter, list));
  const dialog = h('dialog.popup', { 'aria-label': label }, body);
  const button = (/** @type {Item} */ item) => {
    const onclick = () => (dialog.close(), attempt(item.act));
    const name = h('span', {}, item.label);
    return h(
      `button.${item.isDanger ? 'danger' : ''}`,
      { role: 'menuitem', onclick },
      name,
      item.isChosen && icon('check'),
    );
  };
  const draw = () => fill(list, ...items.filter((it) => fits(it.label, filter.value)).map(button));
  filter.addEventListener('input', draw);
  filter.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter') return;
    event.preventDefault();
    list.querySelector('button')?.click();
  });
  draw();
  open(dialog);
  dialog.style.left = `${Math.max(8, Math.min(left, innerWidth - dialog.offsetWidth - 8))}px`;
  if (top > innerHeight / 2) dialog.style.bottom = `${innerHeight - top + 6}px`;
  else dialog.style.top = `${bottom + 6}px`;
}

/**
 * Whether a text has each of the words that were typed.
 * @param {string} text
 * @param {string} typed
 */
export function fits(text, typed) {
  return typed
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.toLowerCase().includes(word));
}

/**
 * Asks for consent, or with `value` for a line of text. It gives nothing if the person declines.
 * @param {{ title: string, text?: string, action: string, value?: string }} question
 * @returns {Promise<string | undefined>}
 */
export function ask({ title, text, action, value }) {
  const field = h('input', { value, 'aria-label': title, required: true });
  return new Promise((resolve) => {
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      resolve(field.value);
      dialog.close();
    };
    const cancel = h('button.plain', { type: 'button', onclick: () => dialog.close() }, 'Cancel');
    const accept = h(`button.primary.${value === undefined ? 'danger' : ''}`, {}, action);
    const form = h(
      'form',
      { onsubmit },
      h('h2', {}, title),
      text && h('p', {}, text),
      value !== undefined && field,
      h('footer', {}, cancel, accept),
    );
    const dialog = h(
      'dialog.modal',
      { 'aria-label': title, onclose: () => resolve(undefined) },
      form,
    );
    open(dialog);
    field.select();
  });
}
