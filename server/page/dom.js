// Building elements. A string is always text, except in `rendered`.

import { icon } from './icons.js';

/** @import { Child } from './types.js' */

/**
 * An element, such as `h('button.primary', { onclick }, 'Send')`.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag | `${Tag}.${string}`} name
 * @param {Record<string, unknown>} [attributes]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split('.');
  const element = document.createElement(/** @type {Tag} */ (tag));
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === 'function') {
      element.addEventListener(key.slice(2), /** @type {EventListener} */ (value));
    } else if (value !== undefined && (value !== false || key.startsWith('aria-'))) {
      element.setAttribute(key, String(value));
    }
  }
  element.append(...present(children));
  return element;
}

/**
 * Replaces an element's children. The keyboard's place survives in one with the same `data-key`.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const focused = document.activeElement;
  const key = focused instanceof HTMLElement && element.contains(focused) && focused.dataset.key;
  element.replaceChildren(...present(children));
  const again = key && element.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/**
 * HTML from the server's renderer, which has escaped whatever anybody else wrote.
 * @param {string} html
 * @param {string} [className]
 */
export function rendered(html, className = '') {
  const element = h(`div.${className}`);
  element.innerHTML = html;
  for (const link of element.querySelectorAll('a[href]')) {
    link.setAttribute('target', '_blank');
    link.setAttribute('rel', 'noreferrer');
  }
  for (const frame of element.querySelectorAll('iframe')) {
    frame.addEventListener('load', () => {
      const root = frame.contentDocument?.documentElement;
      const fit = () => root?.offsetHeight && (frame.style.height = `${root.offsetHeight}px`);
      if (root) new ResizeObserver(fit).observe(root);
    });
  }
  return element;
}

/**
 * A button that shows only a picture.
 * @param {Parameters<typeof icon>[0]} picture
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {Record<string, unknown>} [more]
 */
export function iconButton(picture, label, onclick, more = {}) {
  const attributes = { type: 'button', title: label, 'aria-label': label, 'data-key': label };
  return h('button.icon', { ...attributes, onclick, ...more }, icon(picture));
}

/**
 * What stands where there is nothing to show, or something went wrong.
 * @param {Parameters<typeof icon>[0]} picture
 * @param {string} title
 * @param {string} text
 * @param {Child[]} actions
 */
export function blank(picture, title, text, ...actions) {
  return h('div.blank', {}, icon(picture), h('h3', {}, title), h('p', {}, text), ...actions);
}

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export function failed(error, retry) {
  const again = h('button.plain', { onclick: retry }, 'Try again');
  return blank('alert', 'This cannot be shown', sentence(error), again);
}

export function loading() {
  return h('div.loading', { role: 'status', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'));
}

/** @param {unknown} error */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
}

/**
 * Has some work run once at a time. Calls that come meanwhile make it run once more.
 * @param {() => Promise<unknown>} work
 */
export function oneAtATime(work) {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}

/** A test of whether some data differs from the last that it was given. */
export function whenChanged() {
  let last = '';
  return (/** @type {unknown[]} */ ...data) => last !== (last = JSON.stringify(data));
}

/**
 * Lets the arrow keys move among an element's buttons, links and fields.
 * @param {HTMLElement} element
 */
export function withArrows(element) {
  element.addEventListener('keydown', (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const stops = [...element.querySelectorAll('a[href], button:enabled, input')];
    const next =
      step &&
      stops.at((stops.indexOf(/** @type {Element} */ (event.target)) + step) % stops.length);
    if (next instanceof HTMLElement) {
      event.preventDefault();
      next.focus();
    }
  });
  return element;
}
