// What is being looked at. It lives in the URL, so that links and the Back button work.

export const DIMENSIONS = [['wait', 'Waits'], ['sql', 'SQL'], ['user', 'Users'], ['host', 'Hosts'],
  ['application', 'Applications'], ['database', 'Databases']];

const DEFAULTS = {last: '', from: '', to: '', by: 'wait', top: 'sql'};
const SHORTEST_ZOOM = 10;

export function currentView() {
  const query = new URLSearchParams(location.search);
  const view = Object.fromEntries(
    Object.entries(DEFAULTS).map(([name, value]) => [name, query.get(name) || value]));
  for (const name of ['by', 'top']) {
    if (!DIMENSIONS.some(([value]) => value === view[name])) view[name] = DEFAULTS[name];
  }
  return view;
}

export function queryOf(view) {
  return new URLSearchParams(
    Object.entries(view).filter(([name, value]) => value !== DEFAULTS[name])).toString();
}

export function changeView(changes) {
  const query = queryOf({...currentView(), ...changes});
  if (query === queryOf(currentView())) return;
  history.pushState(null, '', query ? `?${query}` : location.pathname);
  window.dispatchEvent(new Event('popstate'));
}

export function zoomTo(from, to) {
  const margin = Math.max(0, SHORTEST_ZOOM - (to - from)) / 2;
  changeView({from: Math.max(0, Math.floor(from - margin)), to: Math.ceil(to + margin)});
}

export const goLive = (last = currentView().last) => changeView({last, from: '', to: ''});
