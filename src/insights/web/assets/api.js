// Asking cistern-insights, with the token of the link that opened the page.

const GIVE_UP_AFTER = 15000;

// The token leaves the address at once, so that a link to a view can be shared.
const query = new URLSearchParams(location.search);
if (query.has('token')) {
  localStorage.setItem('token', query.get('token'));
  query.delete('token');
  history.replaceState(null, '', query.toString() ? `?${query}` : location.pathname);
}

/** For a link, which cannot send a header. */
export function withToken(path) {
  const token = localStorage.getItem('token');
  return token ? `${path}&${new URLSearchParams({token})}` : path;
}

export async function fetchJson(path, signal) {
  // The page's own address may hold a password, which fetch() refuses.
  const url = new URL(path, location.origin + location.pathname);
  const token = localStorage.getItem('token');
  const response = await fetch(url, {
    headers: token ? {Authorization: `Bearer ${token}`} : {},
    signal: AbortSignal.any([signal, AbortSignal.timeout(GIVE_UP_AFTER)]),
  }).catch(() => {
    throw new Error('cistern-insights does not answer. This page keeps trying.');
  });
  if (response.status === 401) localStorage.removeItem('token');
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
