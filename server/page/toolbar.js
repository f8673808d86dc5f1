// A session's name, its views, and what can be done with it as a whole.

import { address, get, post, remove } from './api.js';
import { fill, h, iconButton, whenChanged } from './dom.js';
import { STATUS_WORDS, dotted, lastPart, spent, titleOf } from './format.js';
import { icon } from './icons.js';
import { ask, popup, toast } from './overlays.js';

/** @import { Session } from './session.js' */
/** @import { Listed } from './types.js' */

const TABS = /** @type {const} */ (['notebook', 'variables', 'agents', 'changes', 'context']);
const EXPORTS = { html: 'a web page', ipynb: 'a Jupyter notebook', md: 'Markdown' };

export class Toolbar {
  #session;
  /** @type {Listed | undefined} */
  #listed;
  #isNew = whenChanged();
  #heading = h('div.heading');
  #tabs = h('nav.tabs', { 'aria-label': 'Views' });

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
    const more = iconButton('more', 'Session actions', () => this.#offerActions(more), {
      'aria-haspopup': 'menu',
    });
    this.element = h(
      'header.toolbar',
      {},
      session.sidebar.opener(),
      this.#heading,
      this.#tabs,
      more,
    );
    // An old session is not among those that the sidebar has.
    get(session.rootRoute).then(
      (listed) => ((this.#listed = listed), this.update()),
      () => {},
    );
  }

  update() {
    const { id, rootId, state, agents, sidebar, viewName } = this.#session;
    const listed = (this.#listed = sidebar.sessions.find((it) => it.id === rootId) ?? this.#listed);
    const child = agents.find((it) => it.id === id);
    const status = state?.status ?? listed?.status;
    const counts = { variables: state?.variables.length, agents: agents.length };
    if (!this.#isNew(listed, child, status, counts, viewName) || !this.element.isConnected) return;

    const title = listed ? titleOf(listed) : '';
    document.title = dotted(listed?.status === 'waiting' && STATUS_WORDS.waiting, title, 'DASHR');
    const facts = listed && dotted(lastPart(listed.cwd), spent(child ?? listed));
    const name = child
      ? h(
          'h1',
          {},
          h('a', { href: `#/${rootId}/agents`, 'data-key': 'root' }, title),
          icon('right'),
          h('span', {}, child.label || `Agent ${id.slice(rootId.length + 1)}`),
        )
      : h('h1', {}, h('span', {}, title));
    const standing =
      status &&
      h(
        `span.standing.${status}`,
        { role: 'status' },
        h(`span.dot.${status}`),
        STATUS_WORDS[status],
      );
    fill(this.#heading, name, h('p', { title: listed?.cwd }, standing, h('span', {}, facts)));

    const tab = (/** @type {(typeof TABS)[number]} */ view, /** @type {number} */ place) => {
      const label = view[0].toUpperCase() + view.slice(1);
      const count = view === 'variables' || view === 'agents' ? counts[view] : 0;
      const attributes = {
        href: `#/${id}/${view}`,
        'aria-label': label,
        title: `${label} (Alt+${place + 1})`,
        'aria-current': view === viewName,
        'data-key': view,
      };
      return h(
        'a',
        attributes,
        icon(view),
        h('span', {}, label),
        !!count && h('small', {}, String(count)),
      );
    };
    fill(this.#tabs, ...TABS.map(tab));
  }

  /** @param {Element} anchor */
  #offerActions(anchor) {
    const { rootId, rootRoute, state, sidebar } = this.#session;
    const rename = async () => {
      const name = await ask({
        title: 'Name this session',
        action: 'Rename',
        value: this.#listed?.name ?? '',
      });
      if (name?.trim()) await this.#session.command(`/name ${name}`);
    };
    const fork = async () => {
      location.hash = `#/${(await post(`${rootRoute}/fork`)).id}`;
      toast('This is a copy. The original is still in the list.');
      sidebar.refresh();
    };
    const exports = Object.entries(EXPORTS).map(([format, kind]) => ({
      label: `Export as ${kind}`,
      act: () => h('a', { href: address(`${rootRoute}/export`, { format }), download: '' }).click(),
    }));
    const end = { label: 'End the session', act: () => post(`${rootRoute}/stop`) };
    const erase = async () => {
      const text =
        'Its conversation, variables and checkpoints are deleted for good. The files in its folder stay.';
      if ((await ask({ title: 'Remove this session?', text, action: 'Remove' })) === undefined)
        return;
      // One that is damaged cannot be stopped, and one that is empty goes as it stops.
      await post(`${rootRoute}/stop`).catch(() => {});
      await remove(rootRoute).catch((error) => error.status === 404 || Promise.reject(error));
      location.hash = '#/';
      sidebar.forget(rootId);
    };
    popup(anchor.getBoundingClientRect(), 'Session actions', [
      { label: 'Rename', act: rename },
      { label: 'Fork', act: fork },
      ...exports,
      ...(state && state.status !== 'ended' ? [end] : []),
      { label: 'Remove', act: erase, isDanger: true },
    ]);
  }
}
