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

const POOLER_FIGURES = [
  new Figure('statement-pooler-charts', 'Percentiles',
    [['p50_ms', 'p50', GREEN], ['p95_ms', 'p95', ORANGE], ['p99_ms', 'p99', RED]],
    {unit: format.milliseconds}),
  new Figure('statement-pooler-charts', 'Wait for a server', [['mean_wait_ms', 'Mean', VIOLET]],
    {unit: format.milliseconds}),
  new Figure('statement-pooler-charts', 'Errors', [['errors_per_second', 'A second', RED]]),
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

function poolerTiles({calls, errors, metrics}) {
  const time = (name) => format.milliseconds(metrics[name].value);
  return [
    ['p50', 'p95', 'p99'].map((name) => tile(name, time(`${name}_ms`), '')),
    tile('Wait for a server', time('mean_wait_ms'), 'a call'),
    tile('Errors', format.number(errors), `in ${format.count(calls, 'call')}`, errors > 0),
  ];
}

function whyNotCounted({database, poolers}) {
  if (poolers.some((each) => each.has_queries)) {
    return 'The pooler counted no finished call of it in this period.';
  }
  return database.standby && poolers.length === 0
    ? 'A pooler\'s figures are on the page of the server that its --pooler follows.'
    : 'Percentiles, errors and the wait for a server need Cistern 0.2 or later as --pooler.';
}

function poolerNote({name, pooler}) {
  const codes = Object.entries(pooler.error_codes).sort((a, b) => b[1] - a[1])
    .map(([code, count]) => `${code} (${format.number(count)})`);
  return ['Percentiles are of the time at the server, rounded up by at most a fifth.',
    pooler.coarse && ' This far back, only whole ten minutes are kept.',
    name.endsWith('…') && ' The text is cut, so all statements that begin with it count.',
    codes.length > 0 && ` Errors by SQLSTATE: ${codes.join(', ')}.`];
}

function drawFromPooler(data) {
  const {pooler} = data.statement;
  fill(byId('statement-pooler-note'), el('h3', {}, 'At the pooler'),
    el('p.muted', {}, pooler ? poolerNote(data.statement) : whyNotCounted(data.status)));
  fill(byId('statement-pooler-figures'), pooler && poolerTiles(pooler));
  byId('statement-pooler-charts').hidden = pooler === null;
  if (pooler) POOLER_FIGURES.forEach((each) => each.draw({...data, metrics: pooler.metrics}, ''));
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
  drawFromPooler(data);
  fill(byId('statement-senders'), SENDERS.map((each) => senders(data, each)));
  fill(byId('statement-plans'), plans(statement));
}
