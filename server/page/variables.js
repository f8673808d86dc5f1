// The kernel's variables, and a page of the one that the person looks into.

import { get } from './api.js';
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
import { counted, dotted, grouped } from './format.js';
import { icon } from './icons.js';

/** @import { Session } from './session.js' */
/** @import { Page, Table, Variable, View } from './types.js' */

const ROWS = 50;
const COLUMNS = 60;
/** These are listed after the data. */
const CODE = ['module', 'function', 'class', 'builtin_function_or_method'];
const NUMBER = /^(-?[\d.]+(e[-+]?\d+)?|nan|-?inf|None|<NA>)$/;

/**
 * @param {Session} session
 * @returns {View}
 */
export function variablesView(session) {
  const element = h('div.view.variables', {}, loading());
  const isNew = whenChanged();
  /** @type {View | undefined} */
  let inspector;

  /** @param {Variable} variable */
  function row({ name, kind, summary }) {
    const onclick = () => {
      inspector = inspect(session, name, () => {
        inspector = undefined;
        update();
        /** @type {HTMLElement | null} */ (
          element.querySelector(`[data-key="${CSS.escape(name)}"]`)
        )?.focus();
      });
      update();
      element.querySelector('button')?.focus();
    };
    const size = summary.replace(/^\d+( x \d+)+$/, (shape) =>
      shape.split(' x ').map(Number).map(grouped).join(' × '),
    );
    return h(
      'button.variable',
      { onclick, 'data-key': name },
      h('code', {}, name),
      h('span.kind', {}, kind),
      h('span.summary', {}, size),
      icon('right'),
    );
  }

  function update() {
    if (!session.state) return;
    const { status, variables } = session.state;
    const hasEnded = status === 'ended';
    if (!hasEnded) inspector?.update();
    if (!isNew(hasEnded, inspector ? null : variables)) return;
    if (hasEnded)
      return fill(element, session.asleep('Its variables are saved, and come back with it.'));
    if (inspector) return fill(element, inspector.element);
    if (!variables.length) {
      return fill(
        element,
        blank(
          'variables',
          'No variables yet',
          'Whatever your cells and the agent’s define is listed here.',
        ),
      );
    }
    const [data, code] = [false, true].map((isCode) =>
      variables.filter((it) => CODE.includes(it.kind) === isCode).map(row),
    );
    fill(
      element,
      withArrows(
        h(
          'div.list',
          {},
          ...data,
          code.length > 0 && h('h3', {}, 'Modules and functions'),
          ...code,
        ),
      ),
    );
  }

  return { element, update };
}

/**
 * @param {Session} session
 * @param {string} name
 * @param {() => void} leave
 * @returns {View}
 */
function inspect(session, name, leave) {
  /** The members that lead from the variable to what is shown. @type {Table['rows']} */
  let trail = [];
  /** @type {{ offset: number, column: number, sort?: number, descending?: boolean }} */
  let look = { offset: 0, column: 0 };
  /** @type {Page | undefined} */
  let shown;
  const [header, body, footer] = [h('header'), h('div.sheet', {}, loading()), h('footer')];
  const element = h('div.inspector', {}, header, body, footer);
  const [isNew, isNewPage] = [whenChanged(), whenChanged()];

  const load = oneAtATime(async () => {
    const path = trail.map((it) => it.position).join('.');
    const wanted = look;
    element.ariaBusy = 'true';
    try {
      /** @type {Page} */
      const page = await get(`${session.rootRoute}/variables/${encodeURIComponent(name)}`, {
        ...wanted,
        path,
        limit: ROWS,
      });
      if (wanted !== look) return;
      if (page.table && look.offset && !page.table.rows.length) return move({ offset: 0 });
      if (isNewPage(page, look, path)) draw((shown = page));
    } catch (error) {
      isNewPage();
      fill(body, failed(error, load));
    } finally {
      element.ariaBusy = 'false';
    }
  });

  /** @param {Partial<typeof look>} change */
  function move(change) {
    look = { ...look, ...change };
    load();
  }

  /** @param {Table['rows']} members */
  function follow(members) {
    [trail, shown, look] = [members, undefined, { offset: 0, column: 0 }];
    drawHeader();
    header.querySelector('button')?.focus();
    load();
  }

  function drawHeader() {
    const back = iconButton('left', 'Back', () =>
      trail.length ? follow(trail.slice(0, -1)) : leave(),
    );
    const { kind, table } = shown ?? {};
    const size = table
      ? dotted(counted(table.length, 'row'), !table.hasMembers && counted(table.width, 'column'))
      : '';
    fill(
      header,
      back,
      h('code', {}, [name, ...trail.map((it) => it.label)].join(' › ')),
      h('span', {}, dotted(kind, size)),
    );
  }

  /** @param {Page} page */
  function draw({ text, table }) {
    const { scrollLeft } = body;
    drawHeader();
    fill(body, text !== null && h('pre', {}, text), table && grid(table));
    body.scrollTo(scrollLeft, 0);
    fill(footer, ...(table ? pager(table) : []));
  }

  /** @param {Table} table */
  function grid({ columns, rows, isSortable, hasMembers }) {
    const classes = columns.map((_, at) =>
      rows.every((row) => NUMBER.test(row.cells[at])) ? 'numeric' : '',
    );
    const headings = columns.map(({ name, type }, at) => {
      const sort = look.column + at;
      const order = look.sort !== sort ? undefined : look.descending ? 'descending' : 'ascending';
      const onclick = () =>
        move({
          offset: 0,
          sort: order === 'descending' ? undefined : sort,
          descending: order === 'ascending',
        });
      const arrow = order && icon(order === 'ascending' ? 'up' : 'down');
      const button = h(
        'button',
        { onclick, disabled: !isSortable, 'data-key': `column ${sort}`, title: `Sort by ${name}` },
        h('span', {}, name, arrow),
        type && h('small', {}, type),
      );
      return h(`th.${classes[at]}`, { scope: 'col', 'aria-sort': order }, button);
    });
    const lines = rows.map((row) => {
      const label = hasMembers
        ? h(
            'button',
            { onclick: () => follow([...trail, row]), title: 'Look into it' },
            row.label || '""',
            icon('right'),
          )
        : row.label;
      return h(
        'tr',
        {},
        h('th', { scope: 'row' }, label),
        ...row.cells.map((cell, at) =>
          h(`td.${classes[at]}`, { title: cell.length > 30 && cell }, cell),
        ),
      );
    });
    return h(
      'table',
      {},
      h('thead', {}, h('tr', {}, h('td'), ...headings)),
      h('tbody', {}, ...lines),
    );
  }

  /** @param {Table} table */
  function pager({ length, width, rows }) {
    const { offset, column } = look;
    const last = Math.max(0, Math.ceil(length / ROWS) - 1) * ROWS;
    const turn = (
      /** @type {'first' | 'left' | 'right' | 'last'} */ picture,
      /** @type {string} */ label,
      /** @type {number} */ to,
    ) =>
      iconButton(picture, label, () => move({ offset: Math.max(0, Math.min(to, last)) }), {
        'aria-disabled': to <= offset ? offset === 0 || to === offset : offset >= last,
      });
    const jump = h('input', {
      value: grouped(offset + 1),
      inputmode: 'numeric',
      'aria-label': 'First row',
      'data-key': 'jump',
      size: grouped(length).length,
    });
    jump.onchange = () =>
      move({ offset: Math.max(0, Math.min(Number(jump.value.replace(/\D/g, '')), length) - 1) });
    const next = column + COLUMNS < width ? column + COLUMNS : 0;
    const sideways = h(
      'button.quiet',
      { onclick: () => move({ column: next }), 'data-key': 'columns' },
      `Columns ${column + 1}–${Math.min(column + COLUMNS, width)}`,
      icon('right'),
    );
    const pages = length > ROWS && [
      h('span', {}, jump, ` to ${grouped(offset + rows.length)} of ${grouped(length)}`),
      turn('first', 'First page', 0),
      turn('left', 'Previous page', offset - ROWS),
      turn('right', 'Next page', offset + ROWS),
      turn('last', 'Last page', last),
    ];
    return [width > COLUMNS && sideways, ...(pages || [])];
  }

  drawHeader();
  return {
    element,
    update() {
      // A kernel that is at work cannot be asked, so the page stays until it is free.
      const isBusy = session.state?.isWorking || session.commands > 0;
      if (!(isBusy && shown) && isNew(session.state?.revision)) load();
    },
  };
}
