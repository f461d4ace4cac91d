// The panels of counters: connection churn and the poolers.

import {BLUE, GREEN, ORANGE, RED, VIOLET} from './colours.js';
import {byId, el, fill, numberColumn, table} from './dom.js';
import {Figure} from './figure.js';
import {filterLink, matchesFilters} from './filters.js';
import * as format from './format.js';

const MOST_POOLS = 25;

const commits = new Figure('churn-charts', 'xact_commit',
  [['xact_commit', 'Commits/s', GREEN]], {timeLabels: false});
const attempts = new Figure('churn-charts', 'total_auth_attempts',
  [['total_auth_attempts', 'Logins/s', ORANGE], ['failed_logins', 'Failed/s', RED]],
  {timeLabels: false});
const backends = new Figure('churn-charts', 'numbackends', [['numbackends', 'Connections', BLUE]]);

export function drawChurn(data) {
  commits.draw(data, 'From pg_stat_database.xact_commit');
  attempts.draw(data, data.metrics.failed_logins.value !== null
    ? 'From pg_stat_database.sessions, plus failed logins from the log'
    : 'From pg_stat_database.sessions. Without the log (--log), failed attempts cannot be counted');
  backends.draw(data, 'From pg_stat_database.numbackends');
}

const clients = new Figure('pooler-charts', 'Clients and servers', [
  ['pooler_waiting', 'Waiting', VIOLET], ['pooler_servers_active', 'Busy servers', GREEN]]);
const waits = new Figure('pooler-charts', 'Wait for a server', [
  ['pooler_longest_wait_ms', 'Oldest waiter', RED], ['pooler_mean_wait_ms', 'Mean', VIOLET],
], {unit: format.milliseconds});
const pins = new Figure('pooler-charts', 'Pins', [['pooler_pins', 'Pinned clients', ORANGE]]);

const text = (title, key) => ({title, cell: (row) => String(row[key])});
const user = {title: 'User', cell: (row) => filterLink('user', row.user)};
// Load goes by the server's name for a database, which may not be the pooler's.
const database =
  {title: 'Database', cell: (row) => filterLink('database', row.dbname, 0, row.database)};
const figure = (title, key, unit = format.number) => numberColumn(title, (row) => unit(row[key]));

function poolerTables(pooler, data) {
  const pools = [database, user, text('Mode', 'mode'),
    figure('Clients', 'clients'), figure('Waiting', 'waiting'),
    figure('Longest wait', 'longest_wait_ms', format.milliseconds),
    figure('Busy servers', 'servers_active'), figure('Idle servers', 'servers_idle'),
    ...pooler.has_pins ? [figure('Pins', 'pins')] : []];
  const pinned = [database, user, text('Client', 'address'),
    text('Application', 'application'), text('Reason', 'reason'), text('Digest', 'fingerprint'),
    figure('Pinned for', 'seconds', format.duration), figure('Server PID', 'server_pid', String)];
  const part = (title, columns, all) => {
    const rows = all.filter((row) => matchesFilters(data, {...row, database: row.dbname}));
    const cut = rows.length > MOST_POOLS ? `: ${MOST_POOLS} of ${rows.length}` : '';
    const where = data.status.poolers.length > 1 ? ` at ${pooler.label}` : '';
    return rows.length > 0 &&
      [el('h3', {}, title, where, cut), table(columns, rows.slice(0, MOST_POOLS))];
  };
  return [part('Pools now', pools, pooler.pools), part('Oldest pins now', pinned, pooler.pins)]
    .flat();
}

export function drawPooler(data) {
  const {pooler, poolers} = data.status;
  const shown = pooler !== null || data.metrics.pooler_waiting.value !== null;
  byId('pooler-charts').hidden = !shown;
  const names = poolers.map(({version, label}) => `${version || 'The pooler'} at ${label}`);
  fill(byId('pooler-note'), pooler
    ? `${names.join(', ')}. Waiting clients count as load above.`
    : 'Start with --pooler to see the waiting clients, wait times and pins of Cistern or ' +
      'PgBouncer.');
  fill(byId('pooler-tables'), poolers.map((each) => poolerTables(each, data)));
  if (!shown) return;
  const unsampled = 'Not sampled in this period.';
  clients.draw(data, 'From SHOW POOLS', unsampled);
  waits.draw(data, 'From SHOW POOLS and, for each transaction, SHOW STATS', unsampled);
  pins.draw(data, 'From SHOW PINS',
    pooler && pooler.up && !pooler.has_pins ? 'This pooler does not pin clients.' : unsampled);
}
