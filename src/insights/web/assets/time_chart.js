// A chart over the view's time axis, drawn by Chart.js. All charts share one cursor.

import {themeColour} from './colours.js';
import {byId, el, fill, legendItem} from './dom.js';
import * as format from './format.js';
import {zoomTo} from './view.js';

const TICK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600,
  43200, 86400, 172800, 604800];
const charts = [];

/** Whether the user is marking a period, which new data would shift. */
export const isSelecting = () => charts.some((chart) => chart.anchor !== null);

function leaveCharts({target}) {
  for (const chart of charts) {
    if (chart.index !== null && !chart.root.contains(target)) chart.leave();
  }
}
document.addEventListener('pointerdown', leaveCharts, {capture: true});

/** The colours and type of a scale, in the present theme. */
export const scaleStyle = () => ({
  ticks: {color: themeColour('soft'), font: {size: 11, family: 'Inter, system-ui'}, padding: 6},
  grid: {color: themeColour('line'), drawBorder: false, drawTicks: false},
});

/** Round times on the browser's clock, about 90 pixels apart. */
function timeTicks(from, to, width) {
  const wanted = (to - from) / Math.max(2, width / 90);
  const step = TICK_STEPS.find((each) => each >= wanted) || Math.ceil(wanted / 604800) * 604800;
  const offset = -new Date(from * 1000).getTimezoneOffset() * 60;
  const ticks = [];
  for (let time = Math.ceil((from + offset) / step) * step - offset; time < to; time += step) {
    const midnight = (time + offset) % 86400 === 0 && step >= 3600;
    ticks.push({value: time, text: midnight ? format.day(time) : format.clock(time, step < 60)});
  }
  return ticks;
}

function dataset(series, times, stacked) {
  const data = series.values.map((y, i) => ({x: times[i], y}));
  if (stacked && !series.dashed) {
    return {type: 'bar', data, backgroundColor: series.colour, stack: 'load', order: 1,
      barPercentage: times.length > 160 ? 1 : 0.88, categoryPercentage: 1};
  }
  const isKnown = (i) => Number.isFinite(series.values[i]);
  return {
    type: 'line', data, stack: series.label, borderColor: series.colour, borderWidth: 1.6,
    borderDash: series.dashed ? [6, 4] : [], borderJoinStyle: 'round',
    fill: series.dashed ? false : 'origin', backgroundColor: `${series.colour}22`,
    pointBackgroundColor: series.colour,
    // A point with no neighbour has no line to show it.
    pointRadius: ({dataIndex: i}) => series.dashed || isKnown(i - 1) || isKnown(i + 1) ? 0 : 1.5,
  };
}

export class TimeChart {
  /**
   * @param {{stacked: ?boolean, timeLabels: ?boolean, unit: ?Function, top: ?number,
   *   pick: ?Function}} options `pick` gets the index of a step that is clicked
   */
  constructor(root, options) {
    this.root = root;
    this.options = {timeLabels: true, unit: format.number, ...options};
    this.index = null; // of the step under the cursor
    this.anchor = null; // of the step where a selection began
    this.cursor = el('div.cursor', {hidden: ''});
    this.selection = el('div.selection', {hidden: ''});
    this.message = el('p.empty');
    const canvas = el('canvas');
    root.append(canvas, this.cursor, this.selection, this.message);
    root.tabIndex = 0;
    root.setAttribute('role', 'group');
    this.chart = new Chart(canvas, {
      type: 'line',
      plugins: [{id: 'gaps', beforeDatasetsDraw: (chart) => this.shadeGaps(chart)}],
    });
    this.listen();
    charts.push(this);
  }

  /**
   * @param {{from: number, to: number, step: number, gaps: boolean[]}} axis
   * @param {Array<{label: string, colour: string, values: ?number[], dashed: ?boolean}>} series
   * @param {string} message shown over a chart that has nothing to show
   */
  draw(axis, series, message = '') {
    this.axis = axis;
    this.series = series;
    this.message.textContent = message;
    const times = axis.gaps.map((_, i) => axis.from + (i + 0.5) * axis.step);
    this.chart.data.datasets = series.map((each) => dataset(each, times, this.options.stacked));
    this.chart.options = {
      animation: false, maintainAspectRatio: false, events: [], scales: this.scales(),
      plugins: {legend: {display: false}, tooltip: {enabled: false}},
    };
    this.chart.update();
    if (this.index !== null) this.point(this.index);
  }

  scales() {
    const {stacked, timeLabels, unit, top} = this.options;
    const {from, to} = this.axis;
    const {ticks, grid} = scaleStyle();
    const idle = this.series.every(({values}) => values.every((value) => !value));
    return {
      x: {
        type: 'linear', min: from, max: to, offset: false, stacked,
        grid: {...grid, display: false},
        afterBuildTicks: (scale) => { scale.ticks = timeTicks(from, to, this.root.clientWidth); },
        // Every chart's plot starts and ends at the same place, whatever its labels.
        afterFit: (scale) => { scale.paddingLeft = scale.paddingRight = 0; },
        ticks: {...ticks, display: timeLabels, maxRotation: 0, autoSkip: false,
          callback: (_, i, all) => all[i].value > to - (to - from) * 28 / this.root.clientWidth
            ? '' : all[i].text},
      },
      y: {
        stacked, min: 0, max: top, suggestedMax: idle ? 1 : undefined, grid,
        afterFit: (scale) => { scale.width = 52; },
        ticks: {...ticks, maxTicksLimit: stacked ? 8 : 3,
          callback: unit === format.number ? format.compact : unit},
      },
    };
  }

  shadeGaps({ctx, chartArea}) {
    if (!this.axis) return;
    ctx.save();
    ctx.fillStyle = `${themeColour('problem')}1f`;
    ctx.beginPath();
    this.axis.gaps.forEach((gap, i) => {
      if (gap) ctx.rect(this.x(i), chartArea.top, this.x(i + 1) - this.x(i), chartArea.height);
    });
    ctx.fill();
    ctx.restore();
  }

  x(index) {
    const {left, width} = this.chart.chartArea;
    return left + width * index / this.axis.gaps.length;
  }

  indexAt(event) {
    const {left, width} = this.chart.chartArea;
    const share = (event.clientX - this.root.getBoundingClientRect().left - left) / width;
    return Math.floor(share * this.axis.gaps.length);
  }

  listen() {
    const on = (type, handle) =>
      this.root.addEventListener(type, (event) => this.axis && handle(event));
    on('pointerdown', (event) => {
      if (event.button !== 0) return;
      this.root.setPointerCapture(event.pointerId);
      this.point(this.indexAt(event));
      this.anchor = this.index;
    });
    on('pointermove', (event) => this.point(this.indexAt(event)));
    on('pointerup', () => this.finishSelection());
    // A finger leaves as it lifts, and its values must stay to be read.
    on('pointerleave', (event) => event.pointerType === 'touch' || this.leave());
    for (const type of ['pointercancel', 'blur']) on(type, () => this.leave());
    on('keydown', (event) => this.press(event));
  }

  press(event) {
    const last = this.axis.gaps.length - 1;
    const here = this.index === null ? last : this.index;
    const target = {ArrowLeft: here - 1, ArrowRight: here + 1, Home: 0, End: last}[event.key];
    if (target !== undefined && !event.altKey) {
      if (!event.shiftKey) this.anchor = null;
      else if (this.anchor === null) this.anchor = here;
      this.point(target);
    } else if (event.key === 'Enter') {
      this.finishSelection();
    } else if (event.key === 'Escape' && this.anchor !== null) {
      this.leave();
    } else {
      return;
    }
    event.preventDefault();
  }

  finishSelection() {
    const {anchor, index, axis} = this;
    this.anchor = null;
    if (anchor === null || anchor === index) {
      if (index !== null && this.options.pick) this.options.pick(index);
      return;
    }
    this.leave();
    zoomTo(axis.from + Math.min(anchor, index) * axis.step,
      axis.from + (Math.max(anchor, index) + 1) * axis.step);
  }

  point(index) {
    this.index = Math.max(0, Math.min(this.axis.gaps.length - 1, index));
    for (const chart of charts) chart.mark(this.index, this.anchor);
    this.describe();
  }

  leave() {
    this.index = this.anchor = null;
    for (const chart of charts) chart.mark(null, null);
    byId('tooltip').hidden = true;
  }

  mark(index, anchor) {
    const cover = (node, first, last) => {
      node.hidden = first === null || !this.axis || !this.chart.chartArea;
      if (node.hidden) return;
      const [left, right] = [this.x(Math.min(first, last)), this.x(Math.max(first, last) + 1)];
      const {top, height} = this.chart.chartArea;
      Object.assign(node.style,
        {left: `${left}px`, width: `${right - left}px`, top: `${top}px`, height: `${height}px`});
    };
    cover(this.cursor, index, index);
    cover(this.selection, anchor, index);
  }

  describe() {
    const {axis, index, options} = this;
    const start = axis.from + index * axis.step;
    const rows = this.series
      .filter(({dashed}) => !dashed)
      .filter(({values}) => options.stacked ? values[index] : values[index] !== null)
      .sort((a, b) => options.stacked ? b.values[index] - a.values[index] : 0)
      .map(({colour, label, values}) => legendItem(colour, label, options.unit(values[index])));
    const tooltip = byId('tooltip');
    fill(tooltip, el('p.muted', {}, format.period(start, start + axis.step)), el('ul', {}, rows),
      axis.gaps[index] && el('p', {}, 'Samples are missing here'));
    tooltip.hidden = false;

    const box = this.root.getBoundingClientRect();
    const right = box.left + this.x(index + 1) + 12;
    const fits = right + tooltip.offsetWidth < document.documentElement.clientWidth;
    const left = fits ? right : box.left + this.x(index) - 12 - tooltip.offsetWidth;
    const top = Math.min(box.top, window.innerHeight - tooltip.offsetHeight - 8);
    Object.assign(tooltip.style, {left: `${Math.max(4, left)}px`, top: `${Math.max(4, top)}px`});
  }
}
