// A small chart with its title, its legend and the source of its figures.

import {byId, el, fill, legendItem} from './dom.js';
import {TimeChart} from './time_chart.js';

export class Figure {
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

  /** @param {Object} data an overview, or anything with its time axis and `metrics` */
  draw(data, source, whenEmpty = '') {
    const series = this.lines
      .map(([metric, label, colour]) => ({label, colour, ...data.metrics[metric]}))
      .filter(({value}) => value !== null);
    fill(this.source, source);
    fill(this.legend, series.map(({colour, label}) => legendItem(colour, label)));
    this.chart.draw(data, series, series.length === 0 ? whenEmpty : '');
  }
}
