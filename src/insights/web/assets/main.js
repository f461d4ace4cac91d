// Fetches the view that the URL names, draws it, and keeps it fresh.

import {byId, fill, segments} from './dom.js';
import * as format from './format.js';
import {drawLoad, drawTop} from './load.js';
import {drawCache, drawChurn, drawPooler} from './panels.js';
import {alertBox, drawFindings, drawStatus, drawSummary} from './summary.js';
import {isSelecting} from './time_chart.js';
import {currentView, goLive, queryOf, zoomTo} from './view.js';

const RANGES = {'1m': 60, '5m': 300, '15m': 900, '1h': 3600, '6h': 21600, '24h': 86400,
  '7d': 604800, '30d': 2592000};

let shown = null; // the data on the screen, and the view that it was fetched for
let request = new AbortController();
let timer = 0;

/** A step is a gap if most of its seconds lie within the history and were not sampled. */
function axisOf(data) {
  const {from, to, step, now, history_start: start} = data;
  const gaps = data.metrics.seconds_sampled.values.map((sampled, i) => {
    const begin = from + i * step;
    const expected = start === null ? 0 : Math.min(begin + step, now - 2) - Math.max(begin, start);
    return sampled < expected / 2;
  });
  return {from, to, step, gaps};
}

function drawControls(view, data) {
  const kept = Math.max(data ? data.status.retention : 0, RANGES['7d']);
  const ranges = Object.keys(RANGES).filter((name) => RANGES[name] <= kept);
  const fitting = data && ranges.find((name) => RANGES[name] >= data.to - data.from - data.step);
  segments(byId('ranges'), ranges.map((name) => [name, name]),
    view.from ? null : view.last || fitting, (name) => goLive(name));
  byId('zoom').hidden = !view.from;
  fill(byId('zoom'), data ? `${format.period(data.from, data.to)} ✕` : 'Back to the live view');
}

function draw() {
  if (!shown) return;
  const {data, view} = shown;
  const axis = axisOf(data);
  drawControls(view, data);
  drawSummary(data);
  drawFindings(data);
  drawChurn(data, axis);
  drawLoad(data, view, axis);
  drawTop(data, view);
  drawPooler(data, axis);
  drawCache(data, axis);
  fill(byId('footer'), `${format.period(data.from, data.to)}, in steps of ` +
    `${format.duration(data.step)}, ${Intl.DateTimeFormat().resolvedOptions().timeZone} time. ` +
    `History is kept for ${format.duration(data.status.retention)}.`);
}

async function fetchOverview(view, signal) {
  // The page's own address may hold a password, which fetch() refuses.
  const url = new URL(`api/overview?${queryOf(view)}`, location.origin + location.pathname);
  const response = await fetch(url, {signal}).catch(() => {
    throw new Error('cistern-insights does not answer. This page keeps trying.');
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function refresh() {
  clearTimeout(timer);
  request.abort();
  const {signal} = request = new AbortController();
  const view = currentView();
  try {
    shown = {view, data: await fetchOverview(view, signal)};
    document.body.classList.remove('stale');
    drawStatus(shown.data.status);
    draw();
  } catch (error) {
    if (signal.aborted) return;
    document.body.classList.add('stale');
    drawControls(view, null);
    fill(byId('alerts'), alertBox('This view cannot be loaded.', error.message));
  }
  refreshLater();
}

function refreshLater() {
  const seconds = shown ? Math.max(2, Math.min(shown.data.step / 4, 30)) : 2;
  timer = setTimeout(() => {
    const busy = document.hidden || isSelecting() || !getSelection().isCollapsed;
    if (busy) refreshLater();
    else refresh();
  }, seconds * 1000);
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
byId('theme').addEventListener('click', switchTheme);
byId('help').addEventListener('click', showShortcuts);
darkPreference.addEventListener('change', applyTheme);
window.addEventListener('popstate', refresh);
document.addEventListener('visibilitychange', () => document.hidden || refresh());

applyTheme();
drawControls(currentView(), null);
refresh();
