// The top of the page: who is watched, what is wrong, the averages and the findings.

import {byId, el, fill} from './dom.js';
import * as format from './format.js';

const SEVERITIES = {problem: 'Problem', notice: 'Notice', resolved: 'Resolved'};

export const alertBox = (title, text, tone = 'problem') =>
  el(`p.alert.${tone}`, {}, el('b', {}, title), text);

export function drawStatus({database, pooler, log, history_error: historyError}) {
  document.title = `${database.label} – Cistern Insights`;
  const state = database.up ? 'Connected' : 'Not connected';
  fill(byId('target'),
    el(database.up ? 'i.dot.up' : 'i.dot', {role: 'img', 'aria-label': state, title: state}),
    database.label, database.version && el('span', {}, `PostgreSQL ${database.version}`));

  const outage = (name, source) => source && source.error && alertBox(
    `${name} since ${format.clock(source.since)}.`,
    `${source.error.replace(/\.$/, '')}. Sampling resumes by itself.`);
  fill(byId('alerts'),
    outage('The database cannot be sampled', database),
    outage('The pooler cannot be sampled', pooler),
    outage('The log cannot be read', log),
    historyError && alertBox('Samples cannot be saved.', historyError),
    log && log.problem && alertBox('The log is not understood.', log.problem, 'notice'),
    !database.sees_all_sessions && alertBox('Other roles\' sessions are hidden.',
      'Grant pg_monitor to the role in --db to see the whole load.', 'notice'));
}

export function drawSummary(data) {
  const mean = (name) => data.metrics[name].value;
  const tile = (title, value, remark, high) => el(high ? 'div.high' : 'div', {},
    el('h2', {}, title), el('b', {}, value), el('span.muted', {}, remark));
  const sampled = mean('seconds_sampled') > 0;
  const [load, cpus, limit] = [data.load.average, mean('cpus'), mean('max_connections')];
  fill(byId('summary'),
    tile('Average load', format.number(sampled ? load : null),
      cpus ? `on ${format.number(cpus)} CPUs` : 'sessions', cpus && load > cpus),
    tile('Commits', format.number(mean('xact_commit')), 'a second'),
    tile('Logins', format.number(mean('total_auth_attempts')), 'a second'),
    tile('Connections', format.number(mean('numbackends')), limit && `of ${format.number(limit)}`,
      limit && mean('numbackends') > 0.9 * limit),
    mean('pooler_waiting') !== null &&
      tile('Waiting in the pooler', format.number(mean('pooler_waiting')), 'clients'),
    mean('cache_hit_ratio') !== null &&
      tile('Cache hit ratio', format.percent(mean('cache_hit_ratio')), 'of disk reads'));
}

export function drawFindings(data) {
  const card = ({severity, title, evidence, advice}, tag = SEVERITIES[severity]) =>
    el(`article.finding.${severity}`, {},
      el('h2', {}, el('span.tag', {}, tag), title),
      evidence.length > 0 && el('ul', {}, evidence.map((line) => el('li', {}, line))),
      advice && el('p', {}, advice));
  const calm = data.findings.length === 0 && data.metrics.seconds_sampled.value >= 5;
  fill(byId('findings'), data.findings.map((finding) => card(finding)), calm && card({
    severity: 'resolved', evidence: [],
    title: 'No churn, full pool or slow reads in this period',
  }, 'No findings'));
}
