// The page of one statement, shown while the view is filtered to it.

import {BLUE, GREEN, ORANGE, RED, TEAL, VIOLET} from './colours.js';
import {byId, el, fill} from './dom.js';
import {Figure} from './figure.js';
import {filterLink} from './filters.js';
import * as format from './format.js';
import {tile} from './summary.js';

const BLOCK_BYTES = 8192;
const SENDERS = [['wait', 'Waits'], ['user', 'Users'], ['application', 'Applications'],
  ['host', 'Hosts'], ['database', 'Databases'], ['tag', 'Tags']];

const FIGURES = [
  new Figure('statement-charts', 'Calls', [['calls_per_second', 'A second', GREEN]]),
  new Figure('statement-charts', 'Latency', [['mean_ms', 'Mean', VIOLET]],
    {unit: format.milliseconds}),
  new Figure('statement-charts', 'Blocks a call', [['blocks_hit_per_call', 'Hit', BLUE],
    ['blocks_read_per_call', 'Read', ORANGE], ['blocks_dirtied_per_call', 'Dirtied', TEAL],
    ['temp_blocks_per_call', 'Temporary', RED]]),
];

function tiles({calls, metrics}, hasBlocks) {
  const mean = (name) => metrics[name].value;
  return [
    tile('Calls', format.number(calls), `at ${format.number(mean('calls_per_second'))} a second`),
    tile('Latency', format.milliseconds(mean('mean_ms')), 'on average'),
    tile('Rows', format.number(mean('rows_per_call')), 'a call'),
    hasBlocks && [
      tile('Cache hits', format.percent(mean('hit_ratio')), 'in shared_buffers'),
      tile('Temporary files', format.bytes(mean('temp_blocks_per_call') * BLOCK_BYTES), 'a call')],
  ];
}

function senders(data, [dimension, title]) {
  const rows = (data.top[dimension] || []).filter(({load}) => load > 0)
    .sort((a, b) => b.load - a.load).slice(0, 5);
  return rows.length > 0 && el('div', {}, el('h3', {}, title), el('ul', {}, rows.map((row) =>
    el('li', {}, filterLink(dimension, row.name), format.percent(row.load / data.load.average)))));
}

function plans({plans: all}) {
  if (all.length === 0) {
    return el('p.muted', {}, 'Plans appear here if auto_explain writes them to the log of --log.');
  }
  return [el('h3', {}, 'Plans, from auto_explain'), all.map((plan) => el('div', {},
    el('p.muted', {}, `${format.milliseconds(plan.mean_ms)} on average over ` +
      `${format.count(plan.runs, 'logged run')}, `,
    format.period(plan.first_seen, plan.last_seen)),
    el('pre.plan', {}, plan.plan)))];
}

export function drawStatement(data) {
  const {statement} = data;
  byId('statement').hidden = statement === null;
  if (statement === null) return;
  const counted = statement.metrics.mean_ms.value !== null;
  fill(byId('statement-note'), counted
    ? 'Calls, latency and blocks come from pg_stat_statements, and are those of all its senders.'
    : 'pg_stat_statements counted no finished call of it in this period.');
  fill(byId('statement-text'), el('pre', {}, statement.name),
    statement.example && [el('p.muted', {}, 'For example'), el('pre', {}, statement.example)]);
  fill(byId('statement-figures'), counted && tiles(statement, data.unfilterable_until === null));
  byId('statement-charts').hidden = !counted;
  if (counted) FIGURES.forEach((each) => each.draw({...data, metrics: statement.metrics}, ''));
  fill(byId('statement-senders'), SENDERS.map((each) => senders(data, each)));
  fill(byId('statement-plans'), plans(statement));
}
