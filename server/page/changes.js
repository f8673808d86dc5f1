// How the session has changed the files, and the turns that it can go back to.

import { get } from './api.js';
import { blank, failed, fill, h, loading, oneAtATime, rendered, whenChanged } from './dom.js';
import { ago, counted, dotted } from './format.js';
import { icon } from './icons.js';

/** @import { Session } from './session.js' */
/** @import { Changes, View } from './types.js' */

/** While the agent works, the files are compared no more often than this. */
const PAUSE_MILLISECONDS = 1500;

/**
 * @param {Session} session
 * @returns {View}
 */
export function changesView(session) {
  const element = h('div.view.changes', {}, loading());
  const [isNewRevision, isNew] = [whenChanged(), whenChanged()];
  /** @type {number | undefined} */
  let turn;

  const load = oneAtATime(async () => {
    if (session.state?.status === 'ended') {
      isNew();
      return fill(element, session.asleep('Resume it to compare its files, or to rewind them.'));
    }
    try {
      const changes = await get(`${session.rootRoute}/changes`, { turn });
      if (isNew(changes, turn)) draw(changes);
    } catch (error) {
      isNew();
      fill(element, failed(error, load));
    }
    if (session.state?.status === 'running')
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
  });

  /** @param {Changes} changes */
  function draw({ isRecorded, count, files, turns }) {
    if (!turns.length) {
      return fill(
        element,
        blank(
          'changes',
          'Nothing has changed yet',
          'Each file that the agent changes is shown here, and any turn can be taken back.',
        ),
      );
    }
    const option = (/** @type {Changes['turns'][0]} */ { number }, /** @type {number} */ place) =>
      h(
        'option',
        { value: place ? number : '', selected: number === turn },
        place ? `Since turn ${number}` : 'In the whole session',
      );
    const range = h(
      'select',
      { 'aria-label': 'Changes since', 'data-key': 'range' },
      ...turns.map(option),
    );
    range.onchange = () => ((turn = Number(range.value) || undefined), load());
    const sum = (/** @type {'added' | 'removed'} */ side) =>
      files.reduce((all, it) => all + it[side], 0);
    const tally = h(
      'p.tally',
      {},
      h('strong', {}, `${counted(count, 'file')} changed`),
      h('ins', {}, `+${sum('added')}`),
      h('del', {}, `−${sum('removed')}`),
    );
    const none = h(
      'p.remark',
      {},
      isRecorded
        ? 'The files are as they were.'
        : 'No checkpoint was recorded, so the files cannot be compared.',
    );
    const rows = turns.toReversed().map(({ number, request, time }) => {
      const onclick = () => session.command(`/rewind ${number}`);
      const rewind = h(
        'button.plain',
        {
          onclick,
          'aria-label': `Rewind to before turn ${number}`,
          'data-key': `rewind ${number}`,
        },
        icon('rewind'),
        'Rewind',
      );
      return h(
        'li',
        {},
        h('span.name', {}, request),
        h('span.facts', {}, dotted(`Turn ${number}`, ago(time))),
        rewind,
      );
    });
    const undo =
      session.state?.commands.some((it) => it.name === 'undo') &&
      h(
        'button.quiet',
        { onclick: () => session.command('/undo'), 'data-key': 'undo' },
        'Undo the last cell',
      );
    fill(
      element,
      h(
        'section.notebook',
        {},
        h('header', {}, count ? tally : none, range),
        ...files.map((file) => rendered(file.html)),
        count > files.length &&
          h('p.remark', {}, `${counted(count - files.length, 'more file')} changed.`),
      ),
      h(
        'section',
        {},
        h('header', {}, h('h3', {}, 'Go back'), undo),
        h(
          'p.note',
          {},
          'Files, variables and conversation return to before a turn. You see what would change first.',
        ),
        h('ol.turns', {}, ...rows),
      ),
    );
  }

  return {
    element,
    update() {
      if (
        session.state &&
        isNewRevision(session.state.revision, session.state.status, session.commands)
      )
        load();
    },
  };
}
