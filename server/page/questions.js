// The questions that wait for the person.

import { post } from './api.js';
import { fill, h, iconButton, withArrows } from './dom.js';
import { SHORT_LIST, attempt, fits } from './overlays.js';

/** @import { Session } from './session.js' */
/** @import { Question } from './types.js' */

/** Options that add up to more characters than this are a list, and not a row of buttons. */
const ROW_CHARACTERS = 60;

export class Questions {
  #session;
  /** A card stays as it is while the person types in it. @type {Map<number, HTMLElement>} */
  #cards = new Map();
  element = h('div.questions');

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
  }

  update() {
    const { state, composer } = this.#session;
    const questions = state?.questions ?? [];
    for (const [id, card] of this.#cards) {
      if (questions.some((it) => it.id === id)) continue;
      if (card.contains(document.activeElement)) composer.focus();
      card.remove();
      this.#cards.delete(id);
    }
    for (const question of questions.filter((it) => !this.#cards.has(it.id))) {
      const card = this.element.appendChild(this.#card(question));
      this.#cards.set(question.id, card);
      // The card itself, so that no key which was meant for something else gives an answer.
      const typed = /** @type {HTMLInputElement | null} */ (document.activeElement)?.value;
      if (!typed) card.focus();
    }
  }

  /**
   * @param {Question} question
   * @param {string | null} answer
   */
  answer({ id }, answer) {
    return attempt(() => post(`${this.#session.route}/questions/${id}`, { answer }));
  }

  /** @param {Question} question */
  #card(question) {
    const { agent, text, detail, options, refusals, isOpenEnded } = question;
    const isList = options.join('').length > ROW_CHARACTERS;
    const button = (/** @type {string} */ option) => {
      const isMain =
        !isList && refusals.length > 0 && option === options[0] && !refusals.includes(option);
      const onclick = () => this.answer(question, option);
      return h(`button.${isMain ? 'primary' : 'plain'}`, { type: 'button', onclick }, option);
    };
    const choices = h(`div.options.${isList ? 'stacked' : ''}`, {}, ...options.map(button));
    const label = isOpenEnded ? 'Your answer' : 'Filter';
    const field = h('input', { placeholder: label, 'aria-label': label, required: isOpenEnded });
    const isLong = options.length > SHORT_LIST;
    if (isLong)
      field.oninput = () =>
        fill(choices, ...options.filter((it) => fits(it, field.value)).map(button));
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      if (isOpenEnded) this.answer(question, field.value);
      else choices.querySelector('button')?.click();
    };
    const asker = this.#session.agents.find((it) => it.id === agent);
    const dismiss = iconButton('close', 'Dismiss the question', () =>
      this.answer(question, refusals[0] ?? null),
    );
    return withArrows(
      h(
        'form.question',
        { tabindex: -1, 'aria-label': 'Question', onsubmit },
        h('h3', {}, asker && h('span.tag', {}, asker.label || asker.id), text),
        detail && h('pre', {}, detail),
        choices,
        (isOpenEnded || isLong) &&
          h('div.own', {}, field, isOpenEnded && h('button.primary', {}, 'Answer')),
        dismiss,
      ),
    );
  }
}
