// What fills the model's window, where it was compacted, and the messages as they first were.

import { get } from './api.js';
import { blank, failed, fill, h, loading, oneAtATime, whenChanged } from './dom.js';
import { ago, counted, dotted, rounded } from './format.js';
import { icon } from './icons.js';

/** @import { Session } from './session.js' */
/** @import { Original, Overview, View } from './types.js' */

const COLOURS = 6;
const PAUSE_MILLISECONDS = 1500;
const REASONS = new Map([
  ['pressure', 'The window was filling up'],
  ['overflow', 'The window was full'],
  ['demand', 'It was asked for'],
  ['imported', 'Before the import'],
]);

/**
 * @param {Session} session
 * @returns {View}
 */
export function contextView(session) {
  const [overview, hits] = [h('div', {}, loading()), h('div.hits', { 'aria-live': 'polite' })];
  const field = h('input', {
    type: 'search',
    placeholder: 'Search all that was said and done',
    'aria-label': 'Search the originals',
    maxlength: 2000,
  });
  const search = h(
    'section',
    { hidden: true },
    h('h3', {}, 'Originals'),
    h('label.search', {}, icon('search'), field),
    hits,
  );
  const [isNewRevision, isNew] = [whenChanged(), whenChanged()];

  const load = oneAtATime(async () => {
    try {
      /** @type {Overview} */
      const data = await get(`${session.route}/context`);
      search.hidden = !data.window;
      const none = blank(
        'context',
        'The window is empty',
        'Once the model has been asked something, this shows what it is sent.',
      );
      if (isNew(data)) fill(overview, ...(data.window ? [usage(data), compactions(data)] : [none]));
    } catch (error) {
      isNew();
      fill(overview, failed(error, load));
    }
    if (session.state?.status === 'running')
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
  });

  const find = oneAtATime(async () => {
    const q = field.value.trim();
    try {
      /** @type {Original[]} */
      const found = q ? await get(`${session.route}/originals`, { q }) : [];
      fill(
        hits,
        ...found.map((it) => hit(it, q)),
        q && !found.length && h('p.note', {}, 'No message has that text.'),
      );
    } catch (error) {
      fill(hits, failed(error, find));
    }
  });
  field.addEventListener('input', find);

  return {
    element: h('div.view.context', {}, overview, search),
    update() {
      if (session.state && isNewRevision(session.state.revision, session.state.status)) load();
    },
  };
}

/** @param {Overview} overview */
function usage({ tokens, window, shares }) {
  const colour = (/** @type {number} */ place) => `c${Math.min(place, COLOURS - 1)}`;
  const pieces = shares.map(([kind, size], place) => {
    const piece = h(`i.${colour(place)}`, { title: kind });
    piece.style.flexGrow = String(size);
    return piece;
  });
  const rows = shares.map(([kind, size], place) =>
    h(
      'li',
      {},
      h(`i.${colour(place)}`),
      h('span', {}, kind),
      h('span', {}, rounded(size)),
      h('small', {}, `${Math.round((100 * size) / Math.max(tokens, 1))}%`),
    ),
  );
  const percent = (100 * tokens) / window;
  return h(
    'section',
    {},
    h(
      'p.total',
      {},
      h('strong', {}, rounded(tokens)),
      ` of ${rounded(window)} tokens · ${percent < 1 ? 'under 1' : Math.round(percent)}% full`,
    ),
    h('div.bar', {}, ...pieces),
    h('ul.shares', {}, ...rows),
    h('p.note', {}, 'The parts are estimates.'),
  );
}

/** @param {Overview} overview */
function compactions({ compactions }) {
  const rows = compactions
    .toReversed()
    .map(({ time, reason, tokens, messages, summary }) =>
      h(
        'details.entry',
        {},
        h(
          'summary',
          {},
          h('span.name', {}, `${counted(messages, 'message')} became a summary`),
          h(
            'span.facts',
            {},
            dotted(REASONS.get(reason), `at ${rounded(tokens)} tokens`, ago(time)),
          ),
        ),
        h('pre', {}, summary),
      ),
    );
  return h(
    'section',
    {},
    h('h3', {}, 'Compactions'),
    ...rows,
    !rows.length && h('p.note', {}, 'None yet. The model still sees the whole conversation.'),
  );
}

/**
 * @param {Original} original
 * @param {string} typed
 */
function hit({ seq, kind, excerpt, text, isCompacted }, typed) {
  const words = typed
    .split(/\s+/)
    .map((word) =>
      word.replace(/[^\p{L}\p{N}_-]/gu, (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`),
    );
  const pattern = new RegExp(`(${words.join('\\s+')})`, 'iu');
  const marked = (/** @type {string} */ whole) =>
    whole.split(pattern).map((piece, place) => (place % 2 ? h('mark', {}, piece) : piece));
  const facts = h(
    'span.facts',
    {},
    dotted(kind[0].toUpperCase() + kind.slice(1), `event ${seq}`),
    isCompacted && h('span.tag', {}, 'compacted'),
  );
  return h(
    'details.entry',
    {},
    h('summary', {}, h('span.name', {}, ...marked(excerpt)), facts),
    h('pre', {}, ...marked(text)),
  );
}
