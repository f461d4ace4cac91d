// The tables of what makes up the load.

import {withToken} from './api.js';
import {waitColour} from './colours.js';
import {button, byId, el, fill, legendItem, numberColumn, segments, table} from './dom.js';
import {filterLink} from './filters.js';
import * as format from './format.js';
import {emptyMessage} from './load.js';
import {DIMENSIONS, changeView, queryOf} from './view.js';

export const ROWS_FETCHED = 100;
const ROWS_AT_FIRST = 8;
const TITLES = {
  wait: ['Top waits', 'Wait event'], sql: ['Top SQL', 'Statement'], user: ['Top users', 'User'],
  host: ['Top hosts', 'Host'], application: ['Top applications', 'Application'],
  database: ['Top databases', 'Database'], tag: ['Top tags', 'Tag'],
};

const expanded = new Set();
let showsAll = false;

function waitBar(row, largest) {
  const label = row.waits.slice(0, 5)
    .map(({name, load}) => `${name} ${format.percent(load / row.load)}`).join(', ');
  return el('div.bar', {role: 'img', 'aria-label': label || 'No load', title: label},
    row.waits.map(({name, load}) =>
      el('span', {style: {width: `${load / largest * 100}%`, background: waitColour(name)}})));
}

function detail(row, dimension, width) {
  return el('tr.detail', {}, el('td', {colspan: width},
    dimension === 'sql' && el('pre', {}, row.name),
    row.example && [el('p.muted', {}, 'For example'), el('pre', {}, row.example)],
    el('ul.legend', {}, row.waits.slice(0, 12).map(({name, load}) =>
      legendItem(waitColour(name), filterLink('wait', name), format.percent(load / row.load))))));
}

function topNote(data, dimension) {
  const database = data.status.database;
  const order = data.load.before === null ? 'By load.' : 'By the change from the period before.';
  if (dimension === 'tag') return `${order} A statement counts under each of its tags.`;
  if (dimension !== 'sql') return order;
  if (data.filters.some((filter) => filter.dimension !== 'sql')) {
    return `${order} Calls cannot be filtered; click a statement to see all of its calls.`;
  }
  if (database.has_statements || data.top.sql.some((row) => row.calls)) {
    return `${order} Calls and latency come from pg_stat_statements.`;
  }
  if (!database.up) return order;
  return database.statements_problem
    ? `${order} pg_stat_statements cannot be read: ${database.statements_problem}`
    : `${order} For calls and latency, create the extension pg_stat_statements in this database.`;
}

function changeCell(row) {
  const change = row.load - row.load_before;
  const tone = Math.abs(change) < 0.005 ? '' : change > 0 ? 'rise' : 'fall';
  return el(`span.${tone}`, {}, format.change(change));
}

function topColumns(data, dimension, rows, toggle) {
  const labels = format.tellApart(rows.map(({name}) => name), innerWidth < 1200 ? 60 : 72);
  const largest = Math.max(...rows.map(({load}) => load));
  const name = (row) => el('div', {},
    el('button.opener', {
      'aria-expanded': expanded.has(row.name), 'aria-label': 'Details', 'data-key': row.name,
      onclick: () => toggle(row.name),
    }, '›'),
    filterLink(dimension, row.name, row.id, labels[rows.indexOf(row)]));
  return [
    {title: TITLES[dimension][1], kind: 'main', cell: name},
    {title: 'Load by wait', kind: 'waits', cell: (row) => waitBar(row, largest)},
    numberColumn('Sessions', (row) => format.number(row.load)),
    ...data.load.before === null
      ? [numberColumn('Share', (row) => format.percent(row.load / data.load.average || 0))]
      : [numberColumn('Before', (row) => format.number(row.load_before)),
        numberColumn('Change', changeCell)],
    ...rows.some((row) => row.calls) ? [
      numberColumn('Calls/s', (row) => format.number(row.calls_per_second)),
      numberColumn('Latency', (row) => format.milliseconds(row.mean_ms)),
      numberColumn('Rows/call', (row) => format.number(row.rows_per_call))] : [],
  ];
}

function nothingMessage(data, dimension) {
  return emptyMessage(data) || (dimension === 'tag'
    ? 'No statement had sqlcommenter tags, such as /*controller=\'orders\'*/.'
    : 'No statement ran in this period.');
}

export function drawTop(data, view) {
  const dimension = view.top;
  segments(byId('top-by'), DIMENSIONS, dimension, (top) => changeView({top}));
  fill(byId('top-title'), TITLES[dimension][0]);
  fill(byId('top-note'), topNote(data, dimension));
  byId('top-csv').href =
    withToken(`api/top.csv?${queryOf({...view, from: data.from, to: data.to, by: dimension})}`);

  const all = data.top[dimension] || [];
  if (all.length === 0) {
    fill(byId('top'), el('p.empty', {}, nothingMessage(data, dimension)));
    return;
  }
  const rows = showsAll ? all : all.slice(0, ROWS_AT_FIRST);
  const columns = topColumns(data, dimension, rows, (name) => {
    if (!expanded.delete(name)) expanded.add(name);
    drawTop(data, view);
  });
  const toggleAll = () => {
    showsAll = !showsAll;
    drawTop(data, view);
  };
  const total = data.row_counts[dimension];
  fill(byId('top'),
    table(columns, rows, (row) => expanded.has(row.name) && detail(row, dimension, columns.length)),
    all.length > ROWS_AT_FIRST && button('button.more', ' ', toggleAll,
      showsAll ? 'Show fewer' : `Show ${all.length - ROWS_AT_FIRST} more`),
    total > rows.length && el('span.muted', {}, ` ${rows.length} of ${format.number(total)}.`,
      showsAll && ' A filter finds the others, and CSV has up to 1,000.'));
}
