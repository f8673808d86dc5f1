// The conversation. The server renders its parts; this keeps them in order and in view.

import { get, remove } from './api.js';
import { blank, fill, h, iconButton, loading, oneAtATime, rendered, whenChanged } from './dom.js';
import { attempt } from './overlays.js';

/** @import { Session } from './session.js' */
/** @import { Draft, Part, Range } from './types.js' */

/** Within this many pixels of the end, the notebook follows what is added. */
const NEAR_END = 40;

export class Notebook {
  #session;
  /** In order. @type {(Part & { element: HTMLElement })[]} */
  #parts = [];
  /** The seq from which on the parts are known. @type {number | undefined} */
  #start;
  #isFollowing = true;
  #isNew = whenChanged();
  #list = h('div.parts', { role: 'log', 'aria-label': 'Conversation' });
  #blank = h('div', {}, loading());
  #reply = h('div.draft');
  #outputs = h('div.output.live');
  #tail = h('div.tail');
  #earlier = h(
    'button.quiet.earlier',
    { hidden: true, onclick: () => this.#loadEarlier() },
    'Show earlier steps',
  );
  #toEnd = iconButton('down', 'Go to the end', () => this.scrollToEnd(), { hidden: true });
  #sheet = h(
    'div.sheet.notebook',
    {},
    this.#blank,
    this.#earlier,
    this.#list,
    this.#reply,
    this.#tail,
  );
  #scroller = h(
    'div.scroller',
    { tabindex: 0, role: 'region', 'aria-label': 'Notebook' },
    this.#sheet,
  );
  element = h('div.conversation', {}, this.#scroller, this.#toEnd);

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
    let lastTop = 0;
    this.#scroller.addEventListener('scroll', () => {
      const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
      if (scrollHeight - scrollTop - clientHeight < NEAR_END) this.#isFollowing = true;
      else if (scrollTop < lastTop) this.#isFollowing = false;
      lastTop = scrollTop;
      this.#toEnd.hidden = this.#isFollowing;
    });
    // What the person unfolds should stay where it is.
    this.#list.addEventListener('click', ({ target }) => {
      const details = target instanceof Element && target.closest('summary')?.parentElement;
      if (details && !details.hasAttribute('open') && !session.state?.isWorking)
        this.#isFollowing = false;
    });
    const resized = new ResizeObserver(() => this.#isFollowing && this.scrollToEnd());
    [this.#sheet, this.#scroller].forEach((element) => resized.observe(element));
    const options = { root: this.#scroller, rootMargin: '800px' };
    const near = new IntersectionObserver(
      (seen) => seen.at(-1)?.isIntersecting && this.#loadEarlier(),
      options,
    );
    near.observe(this.#earlier);
  }

  /** The seq from which a new stream has to send parts. */
  resumesAt() {
    return (this.#parts.find((it) => it.isOpen) ?? this.#parts.at(-1))?.seq ?? this.#start;
  }

  /** @param {Range} range */
  add({ start, parts }) {
    this.#start = Math.min(start, this.#start ?? start);
    this.#earlier.hidden = this.#start === 0;
    parts.forEach((part) => this.#put(part));
    this.#placeOutputs();
    this.update();
    if (this.#isFollowing) this.scrollToEnd();
  }

  /** @param {Draft} draft */
  showDraft({ reply, outputs }) {
    fill(this.#reply, reply && rendered(reply));
    fill(
      this.#outputs,
      ...outputs.flatMap(([title, html]) => [title && h('small', {}, title), rendered(html)]),
    );
    this.#placeOutputs();
  }

  update() {
    const { state, route, commands } = this.#session;
    const { unread = [], todos = [], isWorking, status } = state ?? {};
    const isEmpty = !this.#parts.length && !unread.length && !isWorking && !commands;
    const isBusy =
      (isWorking || commands > 0) && status !== 'waiting' && !this.#parts.at(-1)?.isOpen;
    if (this.#start === undefined || !this.#isNew(unread, todos, isBusy, isEmpty)) return;
    fill(
      this.#blank,
      isEmpty &&
        blank('notebook', 'An empty notebook', 'Ask for something, or run a cell of your own.'),
    );
    const waiting = unread.map(([seq, text]) => {
      const withdraw = async () => {
        await remove(`${route}/messages/${seq}`);
        this.#session.composer.restore({ text });
      };
      const back = h('button.quiet', { onclick: () => attempt(withdraw) }, 'Take back');
      return h('div.unread', {}, h('div.request', {}, text), h('small', {}, 'Not read yet', back));
    });
    const items = todos.map(([standing, text]) => h('li', { 'data-status': standing }, text));
    const isOpen = todos.some(([standing]) => standing !== 'completed');
    const working = h(
      'div.working',
      { role: 'img', 'aria-label': 'Working' },
      h('i'),
      h('i'),
      h('i'),
    );
    fill(
      this.#tail,
      isBusy && working,
      isOpen && h('ul.todos', { 'aria-label': 'Plan' }, ...items),
      ...waiting,
    );
  }

  scrollToEnd() {
    this.#isFollowing = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  /** Adds a part, or replaces the one with its key. @param {Part} part */
  #put(part) {
    const order = (/** @type {Part} */ it) => it.seq - part.seq || it.place - part.place;
    const at = this.#parts.findLastIndex((it) => order(it) < 0) + 1;
    const next = this.#parts.at(at);
    const known = next && order(next) === 0 ? next : undefined;
    if (known?.html === part.html) return;
    const element = rendered(part.html, 'part');
    this.#list.insertBefore(element, next?.element ?? null);
    known?.element.remove();
    this.#parts.splice(at, known ? 1 : 0, { ...part, element });
  }

  /** Running output goes in the cell that prints it. A job's has no cell. */
  #placeOutputs() {
    const run = this.#parts.findLast((it) => it.isOpen)?.element.firstElementChild;
    if (!run) this.#tail.before(this.#outputs);
    else if (this.#outputs.parentElement !== run) run.append(this.#outputs);
  }

  #loadEarlier = oneAtATime(() =>
    attempt(async () => {
      if (!this.#start) return;
      const range = await get(`${this.#session.route}/notebook/earlier`, { before: this.#start });
      const anchor = this.#parts.at(0)?.element;
      const top = () => anchor?.getBoundingClientRect().top ?? 0;
      const before = top();
      this.add(range);
      if (!this.#isFollowing) this.#scroller.scrollTop += top() - before;
    }),
  );
}
