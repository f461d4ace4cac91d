// Who blocks whom, at one moment.

import {RED} from './colours.js';
import {button, byId, el, fill, numberColumn, table} from './dom.js';
import {Figure} from './figure.js';
import {filterLink} from './filters.js';
import * as format from './format.js';
import {changeView} from './view.js';

const WAITERS_AT_FIRST = 5; // under each blocker
const DEEPEST_INDENT = 6;

let shown = null;
let showsAll = false;

const blocked = new Figure('blocking-chart', 'Blocked sessions',
  [['blocked_sessions', 'Waiting for a lock', RED]], {
    pick: (i) => changeView({at: shown.blocking.worst_moments[i] || shown.from + i * shown.step}),
  });

byId('blocking-reset').addEventListener('click', () => {
  byId('blocking-chart').querySelector('.chart').focus({preventScroll: true});
  changeView({at: ''});
});

/** Depth first. A session with several blockers stands under the first that reaches it. */
function treeRows(sessions) {
  const rows = [];
  const placed = new Set();
  const place = (session, depth, visible) => {
    if (placed.has(session.pid)) return;
    placed.add(session.pid);
    if (visible) rows.push({...session, depth});
    sessions.filter((each) => each.blocked_by.includes(session.pid)).forEach((each, i) =>
      place(each, depth + 1, visible && (showsAll || i < WAITERS_AT_FIRST)));
  };
  const roots = sessions.filter((each) => each.blocked_by.length === 0);
  // What no root reaches is in a deadlock, which the server is about to break.
  for (const session of [...roots, ...sessions]) place(session, 0, true);
  return rows;
}

function sessionCell({pid, depth, blocked_by: blockers, prepared_as: name, sql}) {
  const branch = depth > 0 && `${'  '.repeat(Math.min(depth, DEEPEST_INDENT) - 1)}└`;
  return el('div', {}, branch && el('span.branch', {}, branch),
    el(blockers.length === 0 ? 'b.culprit' : 'span', {}, pid > 0 ? String(pid) : name),
    blockers.length > 1 && el('span.muted', {}, `waits for ${blockers.join(', ')}`),
    filterLink('sql', sql));
}

function stateCell({blocked_by: blockers, wait, state, state_seconds: seconds}) {
  return [blockers.length > 0 ? filterLink('wait', wait) : state, `, ${format.duration(seconds)}`];
}

const link = (title, key) => ({title, kind: 'wide', cell: (row) => filterLink(key, row[key])});

const COLUMNS = [
  {title: 'Process and last statement', kind: 'main', cell: sessionCell},
  link('User', 'user'), link('Application', 'application'), link('Host', 'host'),
  {title: 'State', cell: stateCell},
  numberColumn('Transaction age',
    ({transaction_seconds: age}) => age === null ? '–' : format.duration(age)),
  numberColumn('Blocks', (row) => format.number(row.victims)),
];

function momentNote({blocking: {time}, now, to}, at) {
  if (time === null) {
    return at ? `Nobody was blocked at ${format.moment(Number(at))}.` : 'No wait lasted long.';
  }
  if (at) return `At ${format.moment(time)}.`;
  if (time >= now - 2) return 'Now.';
  const which = time >= to - 1 ? 'end' : 'worst moment';
  return `At ${format.moment(time)}, the ${which} of this period.`;
}

export function drawBlocking(data, view) {
  shown = data;
  const {sessions} = data.blocking;
  byId('blocking').hidden = sessions.length === 0 && !view.at;
  if (byId('blocking').hidden) return;
  byId('blocking-reset').hidden = !view.at;
  fill(byId('blocking-note'), momentNote(data, view.at));
  blocked.draw(data, 'Click a moment to see its tree');

  const rows = treeRows(sessions);
  const toggleAll = () => {
    showsAll = !showsAll;
    drawBlocking(data, view);
  };
  const cut = sessions.some(({victims}) => victims >= sessions.length);
  fill(byId('blocking-tree'), rows.length > 0 && table(COLUMNS, rows),
    (showsAll || rows.length < sessions.length) && button('button.more', ' ', toggleAll,
      showsAll ? 'Show fewer' : `Show ${sessions.length - rows.length} more`),
    cut && el('span.muted', {}, ` Only ${sessions.length} sessions are kept of each moment.`));
}
