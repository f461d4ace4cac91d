// The top of the page: who is watched, what is wrong, the averages and the findings.

import {button, byId, el, fill} from './dom.js';
import {addFilter} from './filters.js';
import * as format from './format.js';
import {changeView} from './view.js';

const SEVERITIES = {problem: 'Problem', notice: 'Notice', resolved: 'Resolved'};

export const alertBox = (title, text, tone = 'problem') =>
  el(`p.alert.${tone}`, {}, el('b', {}, title), text);

export const dot = (state) => el(`i.dot.${state === 'Connected' ? 'up' : ''}`,
  {role: 'img', 'aria-label': state, title: state});

function drawTarget(database, state) {
  fill(byId('target'), dot(state), el('b', {title: database.label}, database.label),
    database.version && el('span', {}, `PostgreSQL ${database.version}`));
}

/** Says that the page shows old data, or none. `data` is the last that came, if any. */
export function drawStale(data, why) {
  document.body.classList.add('stale');
  if (data) drawTarget(data.status.database, 'Stale');
  const title = data && `This page is stale: it shows ${format.clock(data.now)}.`;
  fill(byId('alerts'), alertBox(title || 'This view cannot be loaded.', why));
}

export function drawStatus({database, poolers, log, history_error: historyError}) {
  document.body.classList.remove('stale');
  document.title = `${database.label} – Cistern Insights`;
  drawTarget(database, database.up ? 'Connected' : 'Not connected');

  const outage = (name, source) => source && source.error && alertBox(
    `${name} since ${format.clock(source.since)}.`,
    `${source.error.replace(/\.$/, '')}. Sampling resumes by itself.`);
  fill(byId('alerts'),
    outage('The database cannot be sampled', database),
    poolers.map((pooler) => outage(`The pooler ${pooler.label} cannot be sampled`, pooler)),
    outage('The log cannot be read', log),
    historyError && alertBox('Samples cannot be saved.', historyError),
    log && log.problem && alertBox('The log is not understood.', log.problem, 'notice'),
    !database.sees_all_sessions && alertBox('Other roles\' sessions are hidden.',
      'Grant pg_monitor to the role in --db to see the whole load.', 'notice'));
}

export const tile = (title, value, remark, high) => el(high ? 'div.high' : 'div', {},
  el('h2', {}, title), el('b', {}, value), el('span.muted', {}, remark));

export function drawSummary(data) {
  const mean = (name) => data.metrics[name].value;
  const sampled = mean('seconds_sampled') > 0;
  const [load, cpus, limit] = [data.load.average, mean('cpus'), mean('max_connections')];
  let remark = cpus ? `on ${format.count(cpus, 'CPU')}` : 'sessions';
  if (data.load.before !== null) remark = `from ${format.number(data.load.before)}`;
  fill(byId('summary'),
    tile(data.filters.length > 0 ? 'Filtered load' : 'Average load',
      format.number(sampled ? load : null), remark, cpus && load > cpus),
    tile('Commits', format.number(mean('xact_commit')), 'a second'),
    tile('Logins', format.number(mean('total_auth_attempts')), 'a second'),
    tile('Connections', format.number(mean('numbackends')), limit && `of ${format.number(limit)}`,
      limit && mean('numbackends') > 0.9 * limit),
    mean('pooler_waiting') !== null &&
      tile('Waiting in the pooler', format.number(mean('pooler_waiting')), 'clients'),
    mean('replication_lag_seconds') !== null &&
      tile('Standby lag', format.duration(mean('replication_lag_seconds'))),
    mean('cache_hit_ratio') !== null &&
      tile('Cache hit ratio', format.percent(mean('cache_hit_ratio')), 'of disk reads'));
}

function showMoment(at) {
  changeView({at});
  byId('blocking').scrollIntoView({block: 'nearest'});
}

function card({severity, title, evidence, advice, command, at, statement}) {
  return el(`article.finding.${severity}`, {},
    el('h2', {}, el('span.tag', {}, SEVERITIES[severity]), title),
    el('ul', {}, evidence.map((line) => el('li', {}, line))),
    advice && el('p', {}, advice),
    command && el('pre.command', {}, command),
    at && severity !== 'problem' &&
      button('link', title, () => showMoment(at), 'Show who blocked whom'),
    statement && button('link', `${statement}`, () => addFilter('sql', '', statement),
      'Show its plans'));
}

export function drawFindings({findings, checked}) {
  const calm = findings.length === 0 && checked.length > 0;
  const list = new Intl.ListFormat('en-GB', {type: 'disjunction'}).format(checked);
  fill(byId('findings'), findings.map(card), calm && el('article.finding.resolved', {},
    el('h2', {}, el('span.tag', {}, 'No findings'), `No ${list} in what was sampled`)));
}
