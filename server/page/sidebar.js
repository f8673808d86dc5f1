// The sessions of all projects. Asking for them again and again also tells if the server is there.

import { Refusal, get } from './api.js';
import {
  blank,
  failed,
  fill,
  h,
  iconButton,
  loading,
  oneAtATime,
  whenChanged,
  withArrows,
} from './dom.js';
import { STATUS_WORDS, ago, dotted, lastPart, spent, titleOf } from './format.js';
import { icon } from './icons.js';

/** @import { Listed } from './types.js' */

const POLL_MILLISECONDS = 2500;
/** A hidden tab still has to say in its title that a question waits. */
const HIDDEN_POLLS = 4;
const PAGE = 60;

export class Sidebar {
  /** The newest, whatever is searched for. @type {Listed[]} */
  sessions = [];
  /** @type {Listed[] | undefined} */
  #found;
  #limit = PAGE;
  #selected = '';
  #isNew = whenChanged();
  #list = h('div.sessions', {}, loading());
  #search = h('input', {
    type: 'search',
    placeholder: 'Search sessions',
    'aria-label': 'Search sessions',
    'aria-keyshortcuts': 'Control+K',
    maxlength: 2000,
  });
  scrim = h('div.scrim', { onclick: () => this.#setOpen(false) });

  /**
   * @param {(error: unknown) => void} onConnection
   * @param {() => void} onList
   */
  constructor(onConnection, onList) {
    const brand = h(
      'a.brand',
      { href: '#/' },
      h('img', { src: '/page/icon.svg', alt: '' }),
      'DASHR',
    );
    const start = h('a.plain', { href: '#/' }, icon('plus'), 'New');
    const browse = withArrows(
      h('div.browse', {}, h('label.search', {}, icon('search'), this.#search), this.#list),
    );
    this.element = h(
      'nav.sidebar',
      { 'aria-label': 'Sessions' },
      h('header', {}, brand, start),
      browse,
    );
    this.element.addEventListener(
      'keydown',
      (event) => event.key === 'Escape' && this.#setOpen(false),
    );
    this.element.addEventListener('click', ({ target }) => {
      if (target instanceof Element && target.closest('a')) this.#setOpen(false);
    });
    this.refresh = oneAtATime(async () => {
      try {
        this.sessions = await get('/sessions', { limit: this.#limit });
        onConnection(undefined);
        onList();
        this.#draw();
      } catch (error) {
        const isAway = error instanceof Refusal && (!error.status || error.isLockedOut);
        if (isAway) onConnection(error);
        else this.#fail(error, this.refresh);
      }
    });
    this.#search.addEventListener('input', this.#find);
    let polls = 0;
    setInterval(
      () => (!document.hidden || ++polls % HIDDEN_POLLS === 0) && this.refresh(),
      POLL_MILLISECONDS,
    );
    this.refresh();
  }

  /** @param {string} id */
  select(id) {
    this.#selected = id.split('.')[0];
    this.#draw();
  }

  /** @param {string} id A session that has been deleted. */
  forget(id) {
    this.#found = this.#found?.filter((it) => it.id !== id);
    this.refresh();
  }

  focusSearch() {
    this.#setOpen(true);
    this.#search.select();
  }

  /** The button that shows the list where there is no room for it. */
  opener() {
    const button = iconButton('menu', 'Sessions', () => {
      this.#setOpen(true);
      this.element.querySelector('a')?.focus();
    });
    button.classList.add('opener');
    return button;
  }

  /** @param {boolean} isOpen */
  #setOpen(isOpen) {
    this.element.classList.toggle('open', isOpen);
  }

  #find = oneAtATime(async () => {
    const q = this.#search.value.trim();
    try {
      this.#found = q ? await get('/sessions', { q, limit: this.#limit }) : undefined;
      this.#draw();
    } catch (error) {
      this.#fail(error, this.#find);
    }
  });

  /**
   * @param {unknown} error
   * @param {() => unknown} retry
   */
  #fail(error, retry) {
    this.#isNew();
    fill(this.#list, failed(error, retry));
  }

  #draw() {
    const fresh = (/** @type {Listed} */ it) => ({
      ...it,
      ...this.sessions.find(({ id }) => id === it.id),
      excerpt: it.excerpt,
    });
    const shown = this.#found?.map(fresh) ?? this.sessions;
    if (
      !this.#isNew(
        shown,
        !this.#found,
        this.#selected,
        shown.map((it) => ago(it.updated)),
      )
    )
      return;
    const projects = Map.groupBy(shown, (session) => session.cwd);
    const groups = [...projects].map(([cwd, sessions]) =>
      h(
        'section',
        {},
        h('h2', { title: cwd }, icon('folder'), h('span', {}, lastPart(cwd))),
        ...sessions.map((it) => this.#row(it)),
      ),
    );
    const more = () => ((this.#limit += PAGE), this.refresh(), this.#find());
    const none = this.#found
      ? blank('search', 'Nothing found', 'No name, folder or message has that text.')
      : blank('notebook', 'No sessions yet', 'Those of every project will be listed here.');
    fill(
      this.#list,
      ...groups,
      !shown.length && none,
      shown.length >= this.#limit &&
        h('button.quiet', { onclick: more, 'data-key': 'more' }, 'Show older sessions'),
    );
  }

  /** @param {Listed} session */
  #row(session) {
    const { id, status, excerpt, updated } = session;
    const isActive = status === 'running' || status === 'waiting';
    return h(
      `a.row.${status}`,
      { href: `#/${id}`, 'data-key': id, 'aria-current': id === this.#selected },
      h(`span.dot.${status}`, {
        role: 'img',
        'aria-label': STATUS_WORDS[status],
        title: STATUS_WORDS[status],
      }),
      h('span.name', {}, titleOf(session)),
      h('span.facts', {}, dotted(isActive ? STATUS_WORDS[status] : ago(updated), spent(session))),
      excerpt && excerpt !== titleOf(session) && h('span.excerpt', {}, excerpt),
    );
  }
}
