// Narrowing the page to a user, a statement or any other name.

import {button, byId, el, fill} from './dom.js';
import * as format from './format.js';
import {changeView, currentView} from './view.js';

/** A statement goes by its id where it has one, as its text may be too long for an address. */
export function addFilter(dimension, name, id) {
  const added = dimension === 'tag' ? name.split('\n').map((tag) => ['tag', tag])
    : [dimension === 'sql' && id ? ['statement', String(id)] : [dimension, name]];
  const replaced = ([key, value]) => dimension === 'tag'
    ? added.some(([, tag]) => key === 'tag' && value === tag)
    : (key === 'statement' ? 'sql' : key) === dimension;
  changeView({filters: [...currentView().filters.filter((each) => !replaced(each)), ...added]});
  if (dimension === 'sql') scrollTo(0, 0);
}

/** A name that narrows the page when clicked. A drag over it only selects its text. */
export const filterLink = (dimension, name, id = 0, label = name) => name && el('button.filter', {
  title: name, 'data-key': `${dimension}=${name}`,
  onclick: ({currentTarget, detail}) => {
    const selecting = detail > 0 && !getSelection().isCollapsed &&
      currentTarget.contains(getSelection().anchorNode);
    if (!selecting) addFilter(dimension, name, id);
  },
}, dimension === 'sql' ? el('code', {}, label) : label);

/** Whether a row of the pooler's fits the filters on the fields that it has. */
export const matchesFilters = ({filters}, row) => ['user', 'database', 'application']
  .map((key) => [key, filters.filter(({dimension}) => dimension === key)])
  .every(([key, wanted]) =>
    !(key in row) || wanted.length === 0 || wanted.some(({name}) => name === row[key]));

function removeFilters(removed) {
  const filters = currentView().filters.filter((each) => !removed(each));
  byId('compare').focus({preventScroll: true});
  changeView({filters});
}

function chip({dimension, name, id}) {
  const isThis = ([key, value]) =>
    key === 'statement' ? Number(value) === id : key === dimension && value === name;
  return el('button.chip', {
    title: `Remove the filter ${name}`, 'data-key': `${dimension}=${name}`,
    onclick: () => removeFilters(isThis),
  }, dimension, el('b.name', {}, name), '✕');
}

export function drawFilters(data, view) {
  const filtered = data.filters.length > 0;
  const notice = (text) => el('p.alert.notice', {}, text);
  fill(byId('filters'), data.filters.map(chip),
    data.filters.length > 1 && button('link', 'all', () => removeFilters(() => true), 'Clear all'),
    filtered && el('span.muted', {}, 'Counters, such as commits, are still the whole server\'s.',
      data.load.estimated && ' This load is estimated from a sample; zoom in for exact figures.'),
    (filtered || view.by === 'tag' || view.top === 'tag') && data.unfilterable_until !== null &&
      notice(`History before ${format.moment(data.unfilterable_until)} was recorded by version ` +
        '0.1. It has no tags and cannot be filtered, so it is left out here.'),
    view.compare === '1' && data.load.before === null &&
      notice('The period before this one has no samples to compare with.'));
}
