// The list of ways in which what is being typed could go on.

import { fill, h } from './dom.js';

/** @typedef {{ label: string, usage?: string, note?: string, take: () => void }} Suggestion */

export class Menu {
  /** @type {Suggestion[]} */
  #suggestions = [];
  #chosen = 0;
  #field;
  element = h('ul.suggestions', {
    id: 'suggestions',
    role: 'listbox',
    'aria-label': 'Suggestions',
    hidden: true,
  });

  /** @param {HTMLElement} field */
  constructor(field) {
    this.#field = field;
    field.setAttribute('aria-controls', this.element.id);
    field.addEventListener('blur', () => this.offer([]));
    // A click must leave the focus in the field.
    this.element.addEventListener('mousedown', (event) => event.preventDefault());
  }

  /** @param {Suggestion[]} suggestions */
  offer(suggestions) {
    this.#suggestions = suggestions;
    this.element.hidden = !suggestions.length;
    const row = (/** @type {Suggestion} */ { label, usage, note }, /** @type {number} */ place) =>
      h(
        'li',
        { id: `suggestion-${place}`, role: 'option', onclick: () => this.#take(place) },
        h('code', {}, label, usage && h('small', {}, ` ${usage}`)),
        h('span', {}, note),
      );
    fill(this.element, ...suggestions.map(row));
    this.#choose(0);
  }

  /** Acts on a key if that is for the menu, and says whether it was. @param {KeyboardEvent} event */
  handle({ key, shiftKey }) {
    const count = this.#suggestions.length;
    if (!count || shiftKey) return false;
    if (key === 'ArrowDown') this.#choose((this.#chosen + 1) % count);
    else if (key === 'ArrowUp') this.#choose((this.#chosen + count - 1) % count);
    else if (key === 'Enter' || key === 'Tab') this.#take(this.#chosen);
    else if (key === 'Escape') this.offer([]);
    else return false;
    return true;
  }

  /** @param {number} place */
  #choose(place) {
    this.#chosen = place;
    [...this.element.children].forEach((row, at) => (row.ariaSelected = String(at === place)));
    const row = this.element.children.item(place);
    row?.scrollIntoView({ block: 'nearest' });
    this.#field.setAttribute('aria-activedescendant', row?.id ?? '');
  }

  /** @param {number} place */
  #take(place) {
    const { take } = this.#suggestions[place];
    this.offer([]);
    take();
  }
}
