// The load chart, and the tables of what makes it up.

import {REST, nameColours, themeColour, waitColour} from './colours.js';
import {byId, el, fill, legendItem, segments, table} from './dom.js';
import * as format from './format.js';
import {TimeChart} from './time_chart.js';
import {DIMENSIONS, changeView, queryOf} from './view.js';

const ROWS_AT_FIRST = 8;
const TITLES = {
  wait: ['Top waits', 'Wait event'], sql: ['Top SQL', 'Statement'], user: ['Top users', 'User'],
  host: ['Top hosts', 'Host'], application: ['Top applications', 'Application'],
  database: ['Top databases', 'Database'],
};

const chart = new TimeChart(byId('load-chart'), {stacked: true});
const expanded = new Set();
let showsAll = false;

function emptyMessage(data) {
  if (data.load.series.length > 0) return '';
  if (data.metrics.seconds_sampled.value > 0) return 'No session was active in this period.';
  if (data.history_start === null) return 'Waiting for the first sample.';
  return `Nothing was sampled in this period. History starts on ${format.day(data.history_start)}` +
    ` at ${format.clock(data.history_start)}.`;
}

function stackOf(data, dimension) {
  const named = data.load.series.filter(({name}) => name !== null);
  const colours = nameColours(named.map(({name}) => name));
  const colourOf = dimension === 'wait' ? waitColour : (name) => colours.get(name);
  // A fixed order keeps the layers from trading places between refreshes. CPU is at the bottom,
  // to be read against its line.
  const rank = ({name}) => name === 'CPU' ? '' : name;
  named.sort((a, b) => rank(a).localeCompare(rank(b)));
  return [
    ...named.map((series) => ({...series, colour: colourOf(series.name)})),
    ...data.load.series.filter(({name}) => name === null)
      .map((series) => ({...series, name: 'All others', colour: REST})),
  ];
}

export function drawLoad(data, view, axis) {
  segments(byId('stack-by'), DIMENSIONS, view.by, (by) => changeView({by}));
  const stack = stackOf(data, view.by);
  const cpus = data.metrics.cpus;
  const line = cpus.value === null ? [] : [{
    name: 'CPUs', colour: themeColour('ink'), dashed: true,
    values: cpus.values.map((value) => value || cpus.value),
  }];
  chart.draw(axis, [...stack, ...line], emptyMessage(data));
  fill(byId('load-legend'),
    stack.map(({colour, name}) => legendItem(colour, name)),
    line.length > 0 &&
      el('li', {}, el('span.swatch.dashed'), `${format.number(cpus.value)} CPUs`),
    line.length === 0 && stack.length > 0 &&
      el('li.muted', {}, 'Start with --cpus to draw the server\'s CPU count'),
    axis.gaps.includes(true) && legendItem(`${themeColour('problem')}33`, 'Not sampled'));
}

function waitBar(row, largest) {
  const label = row.waits.slice(0, 5)
    .map(({name, load}) => `${name} ${format.percent(load / row.load)}`).join(', ');
  return el('div.bar', {role: 'img', 'aria-label': label, title: label},
    row.waits.map(({name, load}) =>
      el('span', {style: {width: `${load / largest * 100}%`, background: waitColour(name)}})));
}

function detail(row, dimension, width) {
  return el('tr.detail', {}, el('td', {colspan: width},
    dimension === 'sql' && el('pre', {}, row.name),
    row.example && [el('p.muted', {}, 'For example'), el('pre', {}, row.example)],
    el('ul.legend', {}, row.waits.slice(0, 12).map(({name, load}) =>
      legendItem(waitColour(name), name, format.percent(load / row.load))))));
}

function topNote(data, dimension) {
  const database = data.status.database;
  if (dimension !== 'sql') return 'By load, with the waits that make it up.';
  if (database.has_statements || data.top.sql.some((row) => row.calls)) {
    return 'By load. Calls and latency come from pg_stat_statements.';
  }
  if (!database.up) return 'By load.';
  return database.statements_problem
    ? `By load. pg_stat_statements cannot be read: ${database.statements_problem}`
    : 'By load. For calls and latency, create the extension pg_stat_statements in this database.';
}

function topColumns(data, dimension, toggle) {
  const rows = data.top[dimension];
  const figure = (title, cell) => ({title, cell, kind: 'number'});
  const name = (row) => el('button', {
    'aria-expanded': expanded.has(row.name), 'data-key': row.name, onclick: () => toggle(row.name),
  }, el(dimension === 'sql' ? 'code' : 'span', {}, row.name));
  const columns = [
    {title: TITLES[dimension][1], kind: 'main', cell: name},
    {title: 'Load by wait', cell: (row) => waitBar(row, rows[0].load)},
    figure('Sessions', (row) => format.number(row.load)),
    figure('Share', (row) => format.percent(row.load / data.load.average || 0)),
  ];
  if (!rows.some((row) => row.calls)) return columns;
  return [...columns,
    figure('Calls/s', (row) => format.number(row.calls_per_second)),
    figure('Latency', (row) => format.milliseconds(row.mean_ms)),
    figure('Rows/call', (row) => format.number(row.rows_per_call))];
}

// A button that did not change outlives its refresh, so it must redraw from the newest data.
let redrawTop = () => {};

export function drawTop(data, view) {
  redrawTop = () => drawTop(data, view);
  const dimension = view.top;
  segments(byId('top-by'), DIMENSIONS, dimension, (top) => changeView({top}));
  fill(byId('top-title'), TITLES[dimension][0]);
  fill(byId('top-note'), topNote(data, dimension));
  byId('top-csv').href = `api/top.csv?${queryOf({from: data.from, to: data.to, by: dimension})}`;

  const rows = data.top[dimension];
  if (rows.length === 0) {
    fill(byId('top'), el('p.empty', {}, emptyMessage(data) || 'No statement ran in this period.'));
    return;
  }
  const columns = topColumns(data, dimension, (name) => {
    if (!expanded.delete(name)) expanded.add(name);
    redrawTop();
  });
  const toggleAll = () => {
    showsAll = !showsAll;
    redrawTop();
  };
  fill(byId('top'),
    table(columns, showsAll ? rows : rows.slice(0, ROWS_AT_FIRST),
      (row) => expanded.has(row.name) && detail(row, dimension, columns.length)),
    rows.length > ROWS_AT_FIRST && el('button.button.more', {'data-key': ' ', onclick: toggleAll},
      showsAll ? 'Show fewer' : `Show ${rows.length - ROWS_AT_FIRST} more`));
}
