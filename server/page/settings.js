// The root agent's mode, effort and model, and how full its window is.

import { get } from './api.js';
import { h } from './dom.js';
import { attempt, popup } from './overlays.js';

/** @import { Session } from './session.js' */

const MODES = new Map([
  ['work', 'Works freely'],
  ['ask', 'Asks first'],
  ['plan', 'Plans only'],
]);

/** @param {Session} session */
export function settings(session) {
  if (!session.state?.model || session.id !== session.rootId) return [];
  const { model, effort, efforts, mode, modes, context } = session.state;

  /**
   * A button whose menu runs a slash command.
   * @param {string} command
   * @param {string} now
   * @param {() => Promise<string[]>} choices
   * @param {(value: string) => string} word
   */
  function setting(command, now, choices, word) {
    const item = (/** @type {string} */ value) => ({
      label: word(value),
      isChosen: value === now,
      act: () => session.command(`/${command} ${value}`),
    });
    const offer = async () => {
      const place = button.getBoundingClientRect();
      popup(place, command, [...new Set([...(await choices()), now])].map(item));
    };
    const attributes = {
      title: `Change the ${command}`,
      'aria-haspopup': 'menu',
      'data-key': command,
    };
    const button = h(
      `button.quiet.${command}`,
      { ...attributes, onclick: () => attempt(offer) },
      h('span', {}, word(now)),
    );
    return button;
  }

  return [
    modes.length > 1 &&
      setting(
        'mode',
        mode,
        async () => modes,
        (it) => MODES.get(it) ?? it,
      ),
    setting(
      'effort',
      effort,
      async () => efforts,
      (it) => `${it[0].toUpperCase()}${it.slice(1)} effort`,
    ),
    setting(
      'model',
      model,
      () => get(`${session.route}/models`),
      (it) => it,
    ),
    context && gauge(session.id, Math.min(100, Math.round((100 * context[0]) / context[1]))),
  ];
}

/**
 * @param {string} id
 * @param {number} percent
 */
function gauge(id, percent) {
  const title = `${percent}% of the window is used`;
  const element = h('a.gauge', { href: `#/${id}/context`, 'aria-label': title, title });
  element.style.setProperty('--share', `${Math.max(percent, 8)}%`);
  return element;
}
