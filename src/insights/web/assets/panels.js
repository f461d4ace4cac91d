// The panels of counters: connection churn, the pooler and the tiered cache.

import {byId, el, fill, legendItem, table} from './dom.js';
import * as format from './format.js';
import {TimeChart} from './time_chart.js';

const [BLUE, ORANGE, GREEN, RED, VIOLET, TEAL] =
  ['#3d8be8', '#f0913a', '#35b37e', '#e0566a', '#9873e0', '#2db3c4'];

/** A small chart with its title, its legend and the source of its figures. */
class Figure {
  /** @param {Array<[string, string, string]>} lines each a metric, its label and its colour */
  constructor(parent, title, lines, options = {}) {
    this.lines = lines;
    this.legend = el('ul.legend');
    this.source = el('p');
    const plot = el('div.chart', {'aria-label': title});
    byId(parent).append(el('figure', {},
      el('figcaption', {}, el('h3', {}, title), this.legend, this.source), plot));
    this.chart = new TimeChart(plot, options);
  }

  draw(data, axis, source, whenEmpty = '') {
    const series = this.lines
      .map(([metric, name, colour]) => ({name, colour, ...data.metrics[metric]}))
      .filter(({value}) => value !== null);
    fill(this.source, source);
    fill(this.legend, series.map(({colour, name}) => legendItem(colour, name)));
    this.chart.draw(axis, series, series.length === 0 ? whenEmpty : '');
  }
}

const commits = new Figure('churn-charts', 'xact_commit',
  [['xact_commit', 'Commits/s', GREEN]], {timeLabels: false});
const attempts = new Figure('churn-charts', 'total_auth_attempts',
  [['total_auth_attempts', 'Logins/s', ORANGE], ['failed_logins', 'Failed/s', RED]],
  {timeLabels: false});
const backends = new Figure('churn-charts', 'numbackends', [['numbackends', 'Connections', BLUE]]);

export function drawChurn(data, axis) {
  commits.draw(data, axis, 'From pg_stat_database.xact_commit');
  attempts.draw(data, axis, data.metrics.failed_logins.value !== null
    ? 'From pg_stat_database.sessions, plus failed logins from the log'
    : 'From pg_stat_database.sessions. Without the log (--log), failed attempts cannot be counted');
  backends.draw(data, axis, 'From pg_stat_database.numbackends');
}

const clients = new Figure('pooler-charts', 'Clients and servers', [
  ['pooler_waiting', 'Waiting', VIOLET], ['pooler_servers_active', 'Busy servers', GREEN]]);
const waits = new Figure('pooler-charts', 'Wait for a server', [
  ['pooler_longest_wait_ms', 'Oldest waiter', RED], ['pooler_mean_wait_ms', 'Mean', VIOLET],
], {unit: format.milliseconds});
const pins = new Figure('pooler-charts', 'Pins', [['pooler_pins', 'Pinned clients', ORANGE]]);

const text = (title, key) => ({title, cell: (row) => String(row[key])});
const figure = (title, key, unit = format.number) =>
  ({title, kind: 'number', cell: (row) => unit(row[key])});

function poolerTables(pooler) {
  const pools = [text('Database', 'database'), text('User', 'user'), text('Mode', 'mode'),
    figure('Clients', 'clients'), figure('Waiting', 'waiting'),
    figure('Longest wait', 'longest_wait_ms', format.milliseconds),
    figure('Busy servers', 'servers_active'), figure('Idle servers', 'servers_idle'),
    ...pooler.has_pins ? [figure('Pins', 'pins')] : []];
  const pinned = [text('Database', 'database'), text('User', 'user'), text('Client', 'address'),
    text('Application', 'application'), text('Reason', 'reason'), text('Digest', 'fingerprint'),
    figure('Pinned for', 'seconds', format.duration), figure('Server PID', 'server_pid', String)];
  return [
    pooler.pools.length > 0 && [el('h3', {}, 'Pools now'), table(pools, pooler.pools.slice(0, 25))],
    pooler.pins.length > 0 && [el('h3', {}, 'Oldest pins now'), table(pinned, pooler.pins)],
  ].flat();
}

export function drawPooler(data, axis) {
  const pooler = data.status.pooler;
  const shown = pooler !== null || data.metrics.pooler_waiting.value !== null;
  byId('pooler-charts').hidden = !shown;
  fill(byId('pooler-note'), pooler
    ? `${pooler.version || 'The pooler'} at ${pooler.label}. Waiting clients count as load above.`
    : 'Start with --pooler to see the waiting clients, wait times and pins of Cistern or ' +
      'PgBouncer.');
  fill(byId('pooler-tables'), pooler && poolerTables(pooler));
  if (!shown) return;
  const unsampled = 'Not sampled in this period.';
  clients.draw(data, axis, 'From SHOW POOLS', unsampled);
  waits.draw(data, axis, 'From SHOW POOLS and, for each transaction, SHOW STATS', unsampled);
  pins.draw(data, axis, 'From SHOW PINS',
    pooler && pooler.up && !pooler.has_pins ? 'This pooler does not pin clients.' : unsampled);
}

const hitRatio = new Figure('cache-charts', 'Hit ratio', [['cache_hit_ratio', 'Hits', TEAL]],
  {unit: format.percent, top: 1});
const latency = new Figure('cache-charts', 'Read latency by tier', [
  ['cache_read_ms', 'NVMe cache', TEAL], ['storage_read_ms', 'Storage', ORANGE],
], {unit: format.milliseconds});

export function drawCache(data, axis) {
  const {has_cache: installed, cache_problem: problem} = data.status.database;
  const shown = installed || data.metrics.cache_hit_ratio.value !== null;
  byId('cache-charts').hidden = !shown;
  fill(byId('cache-note'), problem || (shown
    ? 'Pages that missed shared_buffers, from cistern_cache_stats.'
    : 'Where the extension cistern_cache is installed, its hit ratio and latency appear here.'));
  if (!shown) return;
  const idle = 'No page was read from disk in this period.';
  hitRatio.draw(data, axis, 'Of the reads that needed a disk', idle);
  latency.draw(data, axis, 'Mean time for a page. Storage includes the OS\'s own cache', idle);
}
