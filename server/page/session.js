// One agent's page: its notebook, the message that is being written, and a view beside them.

import { agentsView } from './agents.js';
import { address, post, upload } from './api.js';
import { changesView } from './changes.js';
import { Composer, saveDraft } from './composer.js';
import { contextView } from './context.js';
import { blank, fill, h, iconButton, rendered, sentence } from './dom.js';
import { Notebook } from './notebook.js';
import { attempt, toast } from './overlays.js';
import { Questions } from './questions.js';
import { follow } from './stream.js';
import { Toolbar } from './toolbar.js';
import { variablesView } from './variables.js';

/** @import { Sidebar } from './sidebar.js' */
/** @import { Agent, Frame, Letter, Sent, State, View } from './types.js' */

/** @type {Record<string, ((session: Session) => View) | undefined>} */
export const VIEWS = {
  notebook: undefined,
  variables: variablesView,
  agents: agentsView,
  changes: changesView,
  context: contextView,
};
const LARGE_BYTES = 20e6;
const PICTURES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];

/** The first message of a session whose page is about to open. @type {Letter | undefined} */
let handed;

/**
 * Opens a new session's page, which sends its first message.
 * @param {string} id
 * @param {Letter} letter
 */
export function handOver(id, letter) {
  handed = letter;
  location.hash = `#/${id}`;
}

export class Session {
  /** It is unknown until the stream has begun. @type {State | undefined} */
  state;
  /** @type {Agent[]} */
  agents = [];
  viewName = '';
  /** How many of the person's own commands are running. */
  commands = 0;
  /** @type {View | undefined} */
  #view;
  #closing = new AbortController();
  #panel = h('aside.panel');
  #result = h('div.result', { hidden: true });

  /**
   * @param {string} id
   * @param {Sidebar} sidebar
   */
  constructor(id, sidebar) {
    this.id = id;
    this.rootId = id.split('.')[0];
    this.route = `/sessions/${encodeURIComponent(id)}`;
    this.rootRoute = `/sessions/${encodeURIComponent(this.rootId)}`;
    this.sidebar = sidebar;
    this.toolbar = new Toolbar(this);
    this.notebook = new Notebook(this);
    this.questions = new Questions(this);
    /** @type {Composer} */
    this.composer = new Composer(id, (letter) => this.send(letter), this);
    const dock = h('div.dock', {}, this.#result, this.questions.element, this.composer.element);
    this.body = h('div.body', {}, this.notebook.element, dock, this.#panel);
    this.element = h('div.session', {}, this.toolbar.element, this.body);
    this.composer.takeDrops(this.element);

    const url = () => address(`${this.route}/notebook`, { from: this.notebook.resumesAt() });
    const isAtWork = () => this.commands > 0 || /running|waiting/.test(this.state?.status ?? '');
    follow(url, (frame) => this.#hear(frame), isAtWork, this.#closing.signal).catch((error) => {
      const start = h('a.plain', { href: '#/' }, 'Start a new session');
      this.body.replaceWith(
        blank('alert', 'This session cannot be opened', sentence(error), start),
      );
    });
    if (handed) this.composer.send(handed);
    handed = undefined;
  }

  close() {
    this.#closing.abort();
  }

  /** @param {string} name */
  show(name) {
    const make = Object.hasOwn(VIEWS, name) ? VIEWS[name] : undefined;
    if (name === this.viewName) return;
    this.viewName = make ? name : 'notebook';
    this.#view = make?.(this);
    this.body.dataset.view = this.viewName;
    const title = name.charAt(0).toUpperCase() + name.slice(1);
    const widen = iconButton(
      'expand',
      'Use the whole width',
      () => {
        widen.ariaPressed = String(this.body.classList.toggle('wide'));
      },
      { 'aria-pressed': this.body.classList.contains('wide') },
    );
    const close = iconButton('close', 'Close the view', () => (location.hash = `#/${this.id}`));
    this.#panel.ariaLabel = title;
    fill(this.#panel, h('header', {}, h('h2', {}, title), widen, close), this.#view?.element);
    this.#update();
  }

  /**
   * Sends a message or a slash command, and shows what comes of it.
   * @param {Letter} letter
   * @param {string} [to] The route of the agent that it is for.
   */
  async send({ text, files = [], queue }, to = this.route) {
    const [images, paths] = /** @type {[string[], string[]]} */ ([[], []]);
    for (const file of files) {
      if (file.size > LARGE_BYTES) toast(`Sending ${file.name}…`);
      const kept = await upload(this.route, file);
      if (PICTURES.includes(file.type)) images.push(kept.name);
      else paths.push(`Attached: ${kept.path}`);
    }
    const whole = [text, paths.join('\n')].filter(Boolean).join('\n\n') || 'See the picture.';
    const name = /^\/(\S+)/.exec(text)?.[1];
    this.#result.hidden = true;
    this.notebook.scrollToEnd();
    this.#count(name ? 1 : 0);
    /** @type {Sent} */
    const sent = await post(`${to}/messages`, { text: whole, images, queue }).finally(() =>
      this.#count(name ? -1 : 0),
    );
    this.sidebar.refresh();
    if (sent.draft && sent.next) saveDraft(sent.next, sent.draft);
    if (sent.next && !this.#closing.signal.aborted) location.hash = `#/${sent.next}`;
    // The notebook shows a program and its result.
    if (this.state?.commands.some((it) => it.name === name && it.runs)) return;
    if (sent.text.trim().includes('\n') && !sent.next) this.#showResult(text, sent.html);
    else if (sent.text.trim()) toast(sent.text);
  }

  /** Runs a slash command on the root agent. @param {string} text */
  command(text) {
    return attempt(() => this.send({ text }, this.rootRoute));
  }

  async resume() {
    if (this.state?.status === 'ended') await post(`${this.route}/resume`);
  }

  /** What stands in for a view that needs the session's process. @param {string} text */
  asleep(text) {
    const resume = h(
      'button.primary',
      { onclick: () => attempt(() => this.resume()) },
      'Resume the session',
    );
    return blank('sleep', 'This session has ended', text, resume);
  }

  /** @param {number} change */
  #count(change) {
    this.commands += change;
    this.#update();
  }

  /**
   * @param {string} command
   * @param {string} html
   */
  #showResult(command, html) {
    const close = iconButton('close', 'Dismiss', () => (this.#result.hidden = true));
    fill(this.#result, h('header', {}, h('code', {}, command), close), rendered(html));
    this.#result.hidden = false;
  }

  /** @param {Frame} frame */
  #hear({ type, data }) {
    if (type === 'parts') return this.notebook.add(data);
    if (type === 'draft') return this.notebook.showDraft(data);
    if (type === 'notice') return toast(data.text, data.isWarning);
    if (type === 'agents') this.agents = data;
    if (type === 'state') {
      if (this.state && this.state.status !== data.status) this.sidebar.refresh();
      this.state = data;
    }
    this.#update();
  }

  #update() {
    this.element.dataset.status = this.state?.status;
    for (const part of [this.toolbar, this.notebook, this.questions, this.composer, this.#view]) {
      part?.update();
    }
  }
}
