// Where a session is started.

import { get, post } from './api.js';
import { Composer } from './composer.js';
import { fill, h } from './dom.js';
import { icon } from './icons.js';
import { handOver } from './session.js';

/** @import { Sidebar } from './sidebar.js' */
/** @import { ServerInfo } from './types.js' */

/** @type {[Parameters<typeof icon>[0], string, string][]} */
const HINTS = [
  ['attach', 'Bring data', 'Drop in a file or a picture, or name one in the folder.'],
  ['run', 'Run your own cells', 'You and the agent share one Python namespace.'],
  ['sleep', 'Leave at any time', 'A session goes on when this page is closed.'],
];

/** @param {Sidebar} sidebar */
export function home(sidebar) {
  document.title = 'DASHR';
  const folder = h('input', {
    list: 'folders',
    'aria-label': 'Folder',
    spellcheck: 'false',
    autocapitalize: 'off',
  });
  const known = h('datalist', { id: 'folders' });
  folder.addEventListener('focus', () => {
    const folders = new Set(sidebar.sessions.map((session) => session.cwd));
    fill(known, ...[...folders].map((value) => h('option', { value })));
  });
  get('/server').then(
    (/** @type {ServerInfo} */ { cwd, home }) => {
      folder.value ||= home && cwd.startsWith(`${home}/`) ? `~${cwd.slice(home.length)}` : cwd;
    },
    // The banner says why, and an empty field means the same folder.
    () => {},
  );
  const composer = new Composer('new', async (letter) => {
    const { id } = await post('/sessions', { cwd: folder.value.trim() });
    handOver(id, letter);
    sidebar.refresh();
  });
  const hints = HINTS.map(([picture, title, text]) =>
    h('li', {}, icon(picture), h('strong', {}, title), text),
  );
  const element = h(
    'div.home',
    {},
    h('header', {}, sidebar.opener()),
    h(
      'div.start',
      {},
      h('h1', {}, 'What shall we work on?'),
      composer.element,
      h('label.folder', {}, icon('folder'), folder, known),
      h('ul.hints', {}, ...hints),
    ),
  );
  composer.takeDrops(element);
  return element;
}
