// What is being looked at. It lives in the URL, so that links and the Back button work.

export const DIMENSIONS = [['wait', 'Waits'], ['sql', 'SQL'], ['user', 'Users'], ['host', 'Hosts'],
  ['application', 'Applications'], ['database', 'Databases'], ['tag', 'Tags']];

const DEFAULTS = {
  server: '', last: '', from: '', to: '', by: 'wait', top: 'sql', compare: '', at: '',
};
const SHORTEST_ZOOM = 10;

const isDimension = (name) => DIMENSIONS.some(([value]) => value === name);

/** Its `filters` are pairs of a parameter and a value. */
export function currentView() {
  const query = new URLSearchParams(location.search);
  const view = Object.fromEntries(
    Object.entries(DEFAULTS).map(([name, value]) => [name, query.get(name) || value]));
  for (const name of ['by', 'top']) {
    if (!isDimension(view[name])) view[name] = DEFAULTS[name];
  }
  view.filters = [...query].filter(([name]) => name === 'statement' || isDimension(name));
  return view;
}

export function queryOf({filters, ...view}) {
  const settings = Object.entries(view).filter(([name, value]) => value !== DEFAULTS[name]);
  return new URLSearchParams([...settings, ...filters]).toString();
}

export function changeView(changes) {
  const query = queryOf({...currentView(), ...changes});
  if (query === queryOf(currentView())) return;
  history.pushState(null, '', query ? `?${query}` : location.pathname);
  window.dispatchEvent(new Event('popstate'));
}

export function zoomTo(from, to) {
  const margin = Math.max(0, SHORTEST_ZOOM - (to - from)) / 2;
  changeView({from: Math.max(0, Math.floor(from - margin)), to: Math.ceil(to + margin), at: ''});
}

export const goLive = (last = currentView().last) => changeView({last, from: '', to: '', at: ''});
