// The tiered cache: what it does, and what another size would do.

import {ORANGE, TEAL} from './colours.js';
import {byId, fill} from './dom.js';
import {Figure} from './figure.js';
import * as format from './format.js';
import {tile} from './summary.js';
import {scaleStyle} from './time_chart.js';

const hitRatio = new Figure('cache-charts', 'Hit ratio', [['cache_hit_ratio', 'Hits', TEAL]],
  {unit: format.percent, top: 1});
const latency = new Figure('cache-charts', 'Read latency by tier', [
  ['cache_read_ms', 'NVMe cache', TEAL], ['storage_read_ms', 'Storage', ORANGE],
], {unit: format.milliseconds});
const sizing = new Chart(byId('cache-curve'), {type: 'line'});

function describePoint({hit_ratio: ratio, time_saved_ms: saved}) {
  return `${format.percent(ratio)} hits` +
    (saved === null ? '' : `, ${format.milliseconds(saved)} saved`);
}

function drawCurve({curve, size, disk_reads: reads, seconds}) {
  const present = size > 0 ? curve.findIndex((point) => point.size >= size) : -1;
  fill(byId('cache-sizing-note'), 'What a cache of each size would have served of the ' +
    `${format.count(reads, 'disk read')} in the last ${format.duration(seconds)}.`,
  present >= 0 && ' The orange point is nearest the present size.');
  byId('cache-curve').setAttribute('aria-label',
    curve.map((point) => `${format.bytes(point.size)}: ${describePoint(point)}`).join('; '));
  sizing.data.labels = curve.map((point) => format.bytes(point.size));
  sizing.data.datasets = [{
    data: curve.map((point) => point.hit_ratio), borderColor: TEAL, borderWidth: 1.6,
    fill: 'origin', backgroundColor: `${TEAL}22`, clip: false,
    pointBackgroundColor: curve.map((_, i) => i === present ? ORANGE : TEAL),
    pointRadius: curve.map((_, i) => i === present ? 6 : 3), pointBorderWidth: 0,
  }];
  const {ticks, grid} = scaleStyle();
  sizing.options = {
    animation: false, maintainAspectRatio: false, interaction: {mode: 'index', intersect: false},
    scales: {
      x: {grid: {...grid, display: false}, ticks: {...ticks, maxRotation: 0}},
      y: {min: 0, max: 1, grid, ticks: {...ticks, stepSize: 0.25, callback: format.percent}},
    },
    plugins: {
      legend: {display: false},
      tooltip: {callbacks: {label: ({dataIndex}) => describePoint(curve[dataIndex])}},
    },
  };
  sizing.update();
}

function cacheNote({cache, cache_problem: problem}, shown) {
  if (problem) return `The cache is not at work: ${problem}.`;
  if (cache && !cache.has_sizing) {
    return 'Pages that missed shared_buffers. Version 1.1 of cistern_cache also tells the time ' +
      'saved, and what size to choose.';
  }
  return shown ? 'Pages that missed shared_buffers, from cistern_cache_stats.'
    : 'Where the extension cistern_cache is installed, its hit ratio and latency appear here.';
}

export function drawCache(data) {
  const {cache} = data.status.database;
  const working = cache !== null && cache.size > 0;
  const shown = working || data.metrics.cache_hit_ratio.value !== null;
  fill(byId('cache-note'), cacheNote(data.status.database, shown));
  const saved = working ? cache.time_saved_ms : null;
  fill(byId('cache-figures'), saved !== null && [
    tile('Size', format.bytes(cache.size)),
    tile(saved < 0 ? 'Read time lost' : 'Read time saved', format.milliseconds(Math.abs(saved)),
      `in the last ${format.duration(cache.seconds)}`, saved < 0)]);
  byId('cache-sizing').hidden = cache === null || cache.curve.length === 0;
  if (!byId('cache-sizing').hidden) drawCurve(cache);
  byId('cache-charts').hidden = !shown;
  if (!shown) return;
  hitRatio.draw(data, 'Of the reads that needed a disk', 'Hardly any read needed a disk.');
  latency.draw(data, 'Mean time for a page. Storage includes the OS\'s own cache',
    'No page was read in this period.');
}
