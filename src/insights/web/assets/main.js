// Fetches the view that the URL names, draws it, and keeps it fresh.

import {fetchJson} from './api.js';
import {drawBlocking} from './blocking.js';
import {drawCache} from './cache.js';
import {byId, fill, segments} from './dom.js';
import {drawFilters} from './filters.js';
import * as format from './format.js';
import {drawLoad} from './load.js';
import {drawChurn, drawPooler} from './panels.js';
import {drawServers} from './servers.js';
import {drawStatement} from './statement.js';
import {drawFindings, drawStale, drawStatus, drawSummary} from './summary.js';
import {isSelecting} from './time_chart.js';
import {ROWS_FETCHED, drawTop} from './top.js';
import {changeView, currentView, goLive, queryOf, zoomTo} from './view.js';

const RANGES = {'1m': 60, '5m': 300, '15m': 900, '1h': 3600, '6h': 21600, '24h': 86400,
  '7d': 604800, '30d': 2592000};
const STALE_AFTER = 4; // seconds past the time for new data

let shown = null; // what is on the screen: data, servers, the view of those, and when they came
let request = new AbortController();
let timer = 0;

function drawControls(view, data) {
  const kept = Math.max(data ? data.status.retention : 0, RANGES['7d']);
  const ranges = Object.keys(RANGES).filter((name) => RANGES[name] <= kept);
  const fitting = data && ranges.find((name) => RANGES[name] >= data.to - data.from - data.step);
  segments(byId('ranges'), ranges.map((name) => [name, name]),
    view.from ? null : view.last || fitting, (name) => goLive(name));
  if (!view.from && document.activeElement === byId('zoom')) {
    (byId('ranges').querySelector('[aria-pressed="true"]') || byId('ranges').firstChild).focus();
  }
  byId('zoom').hidden = !view.from;
  byId('compare').setAttribute('aria-pressed', view.compare === '1');
  fill(byId('zoom'), data ? `${format.period(data.from, data.to)} ✕` : 'Back to the live view');
}

function draw() {
  if (!shown) return;
  const {data, servers, view} = shown;
  drawControls(view, data);
  drawServers(servers, data);
  drawFilters(data, view);
  drawSummary(data);
  drawFindings(data);
  drawBlocking(data, view);
  drawStatement(data);
  drawChurn(data);
  drawLoad(data, view);
  drawTop(data, view);
  drawPooler(data);
  drawCache(data);
  fill(byId('footer'), `${format.period(data.from, data.to)}, in steps of ` +
    `${format.duration(data.step)}, ${Intl.DateTimeFormat().resolvedOptions().timeZone} time. ` +
    `History is kept for ${format.duration(data.status.retention)}.`);
}

async function refresh() {
  clearTimeout(timer);
  request.abort();
  const {signal} = request = new AbortController();
  const view = currentView();
  try {
    const data = await fetchJson(`api/overview?${queryOf({...view, rows: ROWS_FETCHED})}`, signal);
    const {servers} = data.server_count > 1 ? await fetchJson('api/servers', signal) : {};
    shown = {view, data, servers, came: performance.now()};
    drawStatus(data.status);
    draw();
  } catch (error) {
    if (signal.aborted) return;
    drawControls(view, null);
    drawStale(shown && shown.data, error.message);
  }
  refreshLater();
}

const refreshSeconds = () => shown ? Math.max(2, Math.min(shown.data.step / 4, 10)) : 2;

function refreshLater() {
  timer = setTimeout(() => document.hidden || isSelecting() ? refreshLater() : refresh(),
    refreshSeconds() * 1000);
}

/** Whatever keeps new data away, the page must not pass old data off as the present. */
function checkFreshness() {
  const overdue = shown && performance.now() - shown.came > (refreshSeconds() + STALE_AFTER) * 1000;
  if (!overdue || document.body.classList.contains('stale')) return;
  drawStale(shown.data, isSelecting()
    ? 'It waits while you mark a period.' : 'cistern-insights has not answered yet.');
}

/** Scales the period about its middle and shifts it by a share of its length. */
function move(scale, shift) {
  if (!shown) return;
  const {from, to, now} = shown.data;
  const length = (to - from) * scale;
  const end = Math.min((from + to + length) / 2 + shift * length, now);
  zoomTo(end - length, end);
}

const darkPreference = matchMedia('(prefers-color-scheme: dark)');

function applyTheme() {
  document.documentElement.dataset.theme =
    localStorage.getItem('theme') || (darkPreference.matches ? 'dark' : 'light');
  draw();
}

function switchTheme() {
  const dark = document.documentElement.dataset.theme !== 'dark';
  // Choosing the system's own theme goes back to following the system.
  if (dark === darkPreference.matches) localStorage.removeItem('theme');
  else localStorage.setItem('theme', dark ? 'dark' : 'light');
  applyTheme();
}

const showShortcuts = () => byId('shortcuts').showModal();

const SHORTCUTS = {
  '+': () => move(0.5, 0), '=': () => move(0.5, 0), '-': () => move(2, 0),
  '[': () => move(1, -0.5), ']': () => move(1, 0.5), 'Escape': () => goLive(),
  't': switchTheme, 'T': switchTheme, '?': showShortcuts,
};

document.addEventListener('keydown', (event) => {
  const taken = event.defaultPrevented || event.ctrlKey || event.metaKey || byId('shortcuts').open;
  if (!taken && SHORTCUTS[event.key]) SHORTCUTS[event.key]();
});
byId('zoom').addEventListener('click', () => goLive());
byId('compare').addEventListener('click',
  () => changeView({compare: currentView().compare === '1' ? '' : '1'}));
byId('theme').addEventListener('click', switchTheme);
byId('help').addEventListener('click', showShortcuts);
darkPreference.addEventListener('change', applyTheme);
window.addEventListener('popstate', refresh);
document.addEventListener('visibilitychange', () => document.hidden || refresh());

setInterval(checkFreshness, 1000);
applyTheme();
drawControls(currentView(), null);
refresh();
