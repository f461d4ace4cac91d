// The load chart.

import {REST, nameColours, themeColour, waitColour} from './colours.js';
import {byId, el, fill, legendItem, segments} from './dom.js';
import {filterLink} from './filters.js';
import * as format from './format.js';
import {TimeChart} from './time_chart.js';
import {DIMENSIONS, changeView} from './view.js';

const LEGEND_WIDTH = 40; // in characters

const chart = new TimeChart(byId('load-chart'), {stacked: true});

export function emptyMessage(data) {
  if (data.load.series.length > 0) return '';
  if (data.metrics.seconds_sampled.value > 0) {
    return data.filters.length > 0
      ? 'No load in this period matches the filters.' : 'No session was active in this period.';
  }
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
  const labels = format.tellApart(named.map(({name}) => name.replaceAll('\n', ', ')), LEGEND_WIDTH);
  return [
    ...named.map((series, i) => ({...series, label: labels[i], colour: colourOf(series.name)})),
    ...data.load.series.filter(({name}) => name === null)
      .map((series) => ({...series, label: 'All others', colour: REST})),
  ];
}

export function drawLoad(data, view) {
  segments(byId('stack-by'), DIMENSIONS, view.by, (by) => changeView({by}));
  const stack = stackOf(data, view.by);
  const cpus = data.metrics.cpus;
  const line = cpus.value === null ? [] : [{
    label: 'CPUs', colour: themeColour('ink'), dashed: true,
    values: cpus.values.map((value) => value || cpus.value),
  }];
  chart.draw(data, [...stack, ...line], emptyMessage(data));
  fill(byId('load-legend'),
    stack.map(({colour, name, id, label}) =>
      legendItem(colour, name === null ? label : filterLink(view.by, name, id, label))),
    line.length > 0 &&
      el('li', {}, el('span.swatch.dashed'), format.count(cpus.value, 'CPU')),
    line.length === 0 && stack.length > 0 &&
      el('li.muted', {}, 'Start with --cpus to draw the server\'s CPU count'),
    data.gaps.includes(true) && legendItem(`${themeColour('problem')}33`, 'Not sampled'));
}
