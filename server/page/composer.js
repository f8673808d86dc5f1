// Where the person writes a message, a slash command or a cell.

import { post } from './api.js';
import { fill, h, iconButton, whenChanged } from './dom.js';
import { Menu } from './menu.js';
import { attempt, toast } from './overlays.js';
import { settings } from './settings.js';

/** @import { Session } from './session.js' */
/** @import { Letter } from './types.js' */

const CELL = '/py ';

/**
 * Keeps what has been typed for a session until the tab is closed.
 * @param {string} key
 * @param {string} text
 */
export function saveDraft(key, text) {
  try {
    sessionStorage.setItem(`draft ${key}`, text);
  } catch {
    // It is too long to keep, and is still in the field.
  }
}

export class Composer {
  #key;
  #deliver;
  #session;
  #isCell = false;
  /** @type {File[]} */
  #files = [];
  #isNew = whenChanged();
  #field = h('textarea', { rows: 1 });
  #menu = new Menu(this.#field);
  #chips = h('div.chips');
  #controls = h('div.controls');
  #picker = h('input', { type: 'file', multiple: true, hidden: true });
  element = h(
    'div.composer',
    {},
    this.#menu.element,
    this.#chips,
    this.#field,
    this.#controls,
    this.#picker,
  );

  /**
   * @param {string} key
   * @param {(letter: Letter) => Promise<unknown>} deliver
   * @param {Session} [session]
   */
  constructor(key, deliver, session) {
    this.#key = key;
    this.#deliver = deliver;
    this.#session = session;
    this.#field.addEventListener(
      'keydown',
      (event) => this.#press(event) && event.preventDefault(),
    );
    this.#field.addEventListener('input', () => (this.#edited(), this.#suggestCommands()));
    this.#field.addEventListener('paste', (event) => {
      // A copy from a spreadsheet has a picture beside its text.
      if (event.clipboardData?.types.includes('text/plain')) return;
      this.#attach(event.clipboardData?.files);
    });
    this.#picker.addEventListener('change', () => {
      this.#attach(this.#picker.files);
      this.#picker.value = '';
    });
    this.restore({ text: sessionStorage.getItem(`draft ${key}`) ?? '' });
  }

  focus() {
    this.#field.focus();
  }

  /** Lets files be dropped anywhere on an element. @param {HTMLElement} area */
  takeDrops(area) {
    for (const type of /** @type {const} */ (['dragover', 'dragleave', 'drop'])) {
      area.addEventListener(type, (event) => {
        if (!event.dataTransfer?.types.includes('Files')) return;
        event.preventDefault();
        area.classList.toggle('dropping', type === 'dragover');
        if (type === 'drop') this.#attach(event.dataTransfer.files);
      });
    }
  }

  /** Sends a letter. One that fails comes back to the field. @param {Letter} letter */
  send(letter) {
    return attempt(() =>
      this.#deliver(letter).catch((error) => {
        // It was the person who called it off.
        if (error.message === 'cancelled') return;
        this.restore(letter);
        throw error;
      }),
    );
  }

  /** Puts a letter back, before whatever has been typed since. @param {Letter} letter */
  restore({ text, files = [] }) {
    if (!this.#field.value) this.#isCell = text.startsWith(CELL);
    const typed = this.#isCell && text.startsWith(CELL) ? text.slice(CELL.length) : text;
    this.#field.value = [typed, this.#field.value].filter(Boolean).join('\n');
    this.#files.push(...files);
    this.#edited();
    requestAnimationFrame(() => this.#edited());
  }

  update() {
    const state = this.#session?.state;
    const { model, effort, mode, context, isWorking, commands } = state ?? {};
    const hasKernel = !commands?.length || commands.some((it) => it.name === 'py');
    const canSend = Boolean(this.#field.value.trim() || (this.#files.length && !this.#isCell));
    const facts = [model, effort, mode, context, isWorking, hasKernel, canSend, this.#canStop()];
    if (
      !this.#isNew(
        facts,
        this.#isCell,
        this.#files.map((it) => it.name),
      )
    )
      return;
    if (this.#field.value.startsWith('/')) this.#suggestCommands();

    const prompt = isWorking
      ? 'Steer the agent while it works'
      : this.#session
        ? 'Write a message, or / for commands'
        : 'Describe a task, or ask about your data';
    this.#field.placeholder = this.#isCell ? 'Tab completes, Shift+Enter runs' : prompt;
    this.#field.ariaLabel = this.#isCell ? 'Python cell' : 'Message';
    this.#field.spellcheck = !this.#isCell;
    this.#field.autocapitalize = this.#isCell ? 'off' : 'sentences';
    this.element.classList.toggle('cell', this.#isCell);
    const chip = (/** @type {File} */ file) => {
      const drop = () => ((this.#files = this.#files.filter((it) => it !== file)), this.update());
      return h(
        'span.chip',
        {},
        h('span', {}, file.name),
        iconButton('close', `Remove ${file.name}`, drop),
      );
    };
    fill(this.#chips, ...this.#files.map(chip));
    const kind = (/** @type {string} */ label, /** @type {boolean} */ isCell) =>
      h(
        'button',
        {
          'aria-pressed': isCell === this.#isCell,
          title: 'Ctrl+. switches',
          onclick: () => this.#switchTo(isCell),
        },
        label,
      );
    const send = iconButton(
      this.#isCell ? 'run' : 'up',
      this.#isCell ? 'Run' : 'Send',
      () => this.#submit(),
      { disabled: !canSend },
    );
    send.classList.add('send');
    fill(
      this.#controls,
      hasKernel && h('div.segments', {}, kind('Message', false), kind('Python', true)),
      iconButton('attach', 'Attach files', () => this.#picker.click()),
      h('div.settings', {}, ...(this.#session ? settings(this.#session) : [])),
      this.#canStop() && iconButton('stop', 'Stop', () => this.#stop()),
      send,
    );
  }

  /** Acts on a key, and says whether it did. @param {KeyboardEvent} event */
  #press(event) {
    const { key, shiftKey, altKey } = event;
    const isControl = event.ctrlKey || event.metaKey;
    if (event.isComposing) return false;
    if (this.#menu.handle(event)) return true;
    const line = this.#beforeCursor().split('\n').at(-1) ?? '';
    const sends = this.#isCell ? shiftKey : !shiftKey && matchMedia('(hover: hover)').matches;
    if (key === 'Enter' && (sends || isControl)) this.#submit(altKey);
    else if (key === 'Enter' && this.#isCell)
      this.#type(`\n${/^ */.exec(line)?.[0]}${line.endsWith(':') ? '    ' : ''}`);
    else if (key === 'Tab' && !shiftKey && this.#isCell && /[\w.'"/]$/.test(line))
      attempt(() => this.#completeCode());
    else if (key === '.' && isControl) this.#switchTo(!this.#isCell);
    else if (key === 'Escape' && this.#canStop()) this.#stop();
    else return false;
    return true;
  }

  #submit(queue = false) {
    const typed = this.#field.value;
    const files = this.#isCell ? [] : this.#files.splice(0);
    if (!typed.trim() && !files.length) return;
    const text = this.#isCell ? CELL + typed : typed.trim().replace(/^!(?=\S)/, '/sh ');
    this.#field.value = '';
    this.#edited();
    this.send({ text, files, queue });
  }

  #canStop() {
    return Boolean(this.#session?.state?.isWorking || this.#session?.commands);
  }

  #stop() {
    attempt(() => post(`${this.#session?.route}/interrupt`));
  }

  /** @param {boolean} isCell */
  #switchTo(isCell) {
    this.#isCell = isCell;
    this.#edited();
    this.focus();
  }

  /** @param {FileList | null | undefined} files */
  #attach(files) {
    if (!files?.length) return;
    this.#files.push(...files);
    this.#switchTo(false);
  }

  #edited() {
    saveDraft(this.#key, (this.#isCell ? CELL : '') + this.#field.value);
    this.#field.style.height = 'auto';
    if (this.#field.value) this.#field.style.height = `${this.#field.scrollHeight}px`;
    this.#menu.offer([]);
    this.update();
  }

  #beforeCursor() {
    return this.#field.value.slice(0, this.#field.selectionStart);
  }

  /** Types a text over so many characters before the cursor. @param {string} text */
  #type(text, replaced = 0) {
    const { selectionStart, selectionEnd } = this.#field;
    this.#field.setRangeText(text, selectionStart - replaced, selectionEnd, 'end');
    this.#edited();
  }

  #suggestCommands() {
    const typed = /^\/(\S*)$/.exec(this.#field.value)?.[1];
    const session = this.#session;
    if (typed === undefined || this.#isCell || !session) return;
    // Only a live session knows its commands.
    if (!typed) attempt(() => session.resume());
    const commands = session.state?.commands.filter((it) => it.name.startsWith(typed)) ?? [];
    this.#menu.offer(
      commands.map(({ name, usage, description }) => {
        const take = () =>
          name === typed ? this.#submit() : this.#type(`/${name} `, typed.length + 1);
        return { label: `/${name}`, usage, note: description, take };
      }),
    );
  }

  async #completeCode() {
    const code = this.#beforeCursor();
    if (!this.#session) return;
    await this.#session.resume();
    /** @type {{ replaced: string, matches: string[] }} */
    const { replaced, matches } = await post(`${this.#session.route}/completions`, {
      text: CELL + code,
    });
    if (code !== this.#beforeCursor()) return;
    const suggestions = matches.map((label) => ({
      label,
      take: () => this.#type(label, replaced.length),
    }));
    if (suggestions.length === 1) suggestions[0].take();
    else if (suggestions.length) this.#menu.offer(suggestions);
    else toast('Nothing completes that.');
  }
}
