// The tree of agents, and the branches among them side by side.

import { get, post } from './api.js';
import {
  blank,
  failed,
  fill,
  h,
  iconButton,
  loading,
  oneAtATime,
  rendered,
  whenChanged,
  withArrows,
} from './dom.js';
import { counted, dotted, spent } from './format.js';
import { icon } from './icons.js';
import { attempt } from './overlays.js';

/** @import { Session } from './session.js' */
/** @import { Agent, Branch, View } from './types.js' */

/**
 * @param {Session} session
 * @returns {View}
 */
export function agentsView(session) {
  const [tree, compared] = [withArrows(h('div.tree', {}, loading())), h('div.comparisons')];
  const [isNewTree, isNewRevision, isNewBranches] = [whenChanged(), whenChanged(), whenChanged()];

  /** @param {Agent} agent */
  function row(agent) {
    const { id, depth, label, activity, isRunning } = agent;
    const name = label || `Agent ${id.slice(session.rootId.length + 1)}`;
    const status = isRunning ? 'running' : 'ended';
    const link = h(
      'a.row',
      {
        href: `#/${id}${matchMedia('(min-width: 1100px)').matches ? '/agents' : ''}`,
        'aria-current': id === session.id,
        'data-key': id,
      },
      h(`span.dot.${status}`, { role: 'img', 'aria-label': isRunning ? 'Working' : 'Idle' }),
      h('span.name', {}, name),
      h('span.spent', {}, spent(agent)),
      h('span.facts', {}, activity.replaceAll('**', '')),
    );
    const stop = () => attempt(() => post(`/sessions/${id}/interrupt`));
    const element = h(
      'div.agent',
      {},
      link,
      isRunning && depth > 0 && iconButton('stop', `Stop ${name}`, stop),
    );
    element.style.setProperty('--depth', String(depth));
    return element;
  }

  const loadBranches = oneAtATime(async () => {
    try {
      /** @type {Branch[]} */
      const branches = await get(`${session.rootRoute}/branches`);
      const groups = [...Map.groupBy(branches, (it) => it.attempt?.group).values()].reverse();
      const newest = groups.find((it) => it[0].attempt);
      if (isNewBranches(branches))
        fill(compared, ...groups.map((it) => comparison(session, it, it === newest)));
    } catch (error) {
      isNewBranches();
      fill(compared, failed(error, loadBranches));
    }
  });

  function update() {
    const { state, agents, rootId } = session;
    if (!state) return;
    if (agents.length && isNewRevision(state.revision, state.status)) loadBranches();
    if (!isNewTree(agents, state.status)) return;
    if (!agents.length) {
      const text =
        'The agent can hand work to others. To compare several attempts at one task, write /try 3 and the task.';
      return fill(tree, blank('agents', 'No other agents yet', text));
    }
    const working = agents.filter((it) => it.isRunning).length;
    const activity = dotted(counted(agents.length, 'agent'), working > 0 && `${working} at work`);
    const root = {
      id: rootId,
      depth: 0,
      label: 'Main agent',
      activity,
      isRunning: state.status === 'running',
      tokens: 0,
      cost: null,
    };
    fill(tree, ...[root, ...agents].map(row));
  }

  return { element: h('div.view.agents', {}, tree, compared), update };
}

/**
 * Branches that were tried together, or all those that were not.
 * @param {Session} session
 * @param {Branch[]} branches
 * @param {boolean} isNewest Whether they are of the latest `/try`.
 */
function comparison(session, branches, isNewest) {
  branches.sort((a, b) => (a.attempt?.rank ?? 0) - (b.attempt?.rank ?? 0));
  const request = branches[0].attempt?.request;
  const isDecided = Boolean(request) && branches.some((it) => it.isMerged);

  /** @param {Branch} branch */
  function keep({ id, label, attempt: tried }) {
    // While `/try` waits for the choice, this is its answer.
    const question = session.state?.questions.find(
      ({ options }) =>
        tried && options.length === branches.length + 1 && options[tried.rank].includes(label),
    );
    if (question && tried && isNewest)
      session.questions.answer(question, question.options[tried.rank]);
    else session.command(`/branches keep ${id}`);
  }

  /** @param {Branch} branch */
  function column(branch) {
    const { id, label, files, isMerged, attempt: tried } = branch;
    const sum = (/** @type {'added' | 'removed'} */ side) =>
      files.reduce((all, it) => all + it[side], 0);
    const verdict =
      tried &&
      tried.passed !== null &&
      h(
        `span.verdict.${tried.passed ? 'good' : 'bad'}`,
        {},
        icon(tried.passed ? 'check' : 'close'),
        tried.passed ? 'Checks pass' : 'Checks fail',
      );
    const button = h(
      `button.${tried?.rank === 0 && !isDecided ? 'primary' : 'plain'}`,
      { onclick: () => keep(branch), 'aria-label': `Keep ${label || id}` },
      'Keep',
    );
    return h(
      `article.branch.${isMerged ? 'kept' : ''}`,
      { 'aria-label': label || id },
      h(
        'header',
        {},
        h('a', { href: `#/${id}` }, label || id),
        isMerged ? h('span.verdict.good', {}, icon('check'), 'Kept') : button,
      ),
      h(
        'p.tally',
        {},
        verdict,
        h('span', {}, counted(files.length, 'file')),
        h('ins', {}, `+${sum('added')}`),
        h('del', {}, `−${sum('removed')}`),
      ),
      tried && rendered(tried.answer, 'answer'),
      ...files.map((file) => rendered(file.html)),
      tried?.checks &&
        h(
          'details.aside',
          {},
          h('summary', {}, 'What the checks printed'),
          h('pre', {}, tried.checks),
        ),
    );
  }

  return h(
    'section.notebook',
    {},
    h('h3', {}, request ? 'Attempts' : 'Branches'),
    request && h('p.asked', {}, request),
    h('div.branches', {}, ...branches.map(column)),
  );
}
