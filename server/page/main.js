// The page: the list of sessions, and beside it whatever the address names.

import { Refusal } from './api.js';
import { fill, h } from './dom.js';
import { home } from './home.js';
import { icon } from './icons.js';
import { toasts } from './overlays.js';
import { Session, VIEWS } from './session.js';
import { Sidebar } from './sidebar.js';

const main = h('main');
const banner = h('div.banner', { role: 'alert', hidden: true });
const sidebar = new Sidebar(showConnection, () => session?.toolbar.update());
/** @type {Session | undefined} */
let session;

/** The address is `#/ID/VIEW`. */
function route() {
  const [, id = '', view = 'notebook'] = location.hash.split('/');
  sidebar.select(id);
  if (!session || session.id !== id) {
    session?.close();
    session = id ? new Session(id, sidebar) : undefined;
    fill(main, session?.element ?? home(sidebar));
    // On a phone, focus would cover half of the page with keys.
    if (matchMedia('(hover: hover)').matches) main.querySelector('textarea')?.focus();
  }
  session?.show(view);
}

/** @param {unknown} error Why the server did not answer, if it did not. */
function showConnection(error) {
  const isLockedOut = error instanceof Refusal && error.isLockedOut;
  const [title, advice] = isLockedOut
    ? [
        'The server was started anew.',
        'Open the address that dashr web printed. Your sessions are all there.',
      ]
    : [
        'Reconnecting to the server…',
        'Your sessions go on meanwhile. If dashr web has ended, run it again and open its new address.',
      ];
  banner.hidden = !error;
  if (error && !banner.textContent.startsWith(title)) {
    fill(banner, icon('alert'), h('p', {}, h('strong', {}, title), ` ${advice}`));
  }
}

addEventListener('keydown', (event) => {
  const view = Object.keys(VIEWS)[Number(event.code.replace('Digit', '')) - 1];
  // On some keyboards, Alt with a digit is how a character such as # is typed.
  const isPlain = event.altKey && !event.ctrlKey && /^[\dn]$/.test(event.key);
  if ((event.ctrlKey || event.metaKey) && event.key === 'k') sidebar.focusSearch();
  else if (isPlain && event.key === 'n') location.hash = '#/';
  else if (isPlain && view && session) location.hash = `#/${session.id}/${view}`;
  else return;
  event.preventDefault();
});
addEventListener('hashchange', route);

const skip = h(
  'button.skip',
  { onclick: () => main.querySelector('textarea')?.focus() },
  'Skip to the message',
);
document.body.append(
  skip,
  banner,
  h('div.shell', {}, sidebar.element, sidebar.scrim, main),
  toasts,
);
route();
