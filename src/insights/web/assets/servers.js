// The list of servers, where there are several.

import {byId, el, fill, numberColumn, table} from './dom.js';
import * as format from './format.js';
import {dot} from './summary.js';
import {changeView, currentView} from './view.js';

function choose(server) {
  // A statement's id means nothing in another server's history.
  const filters = currentView().filters.filter(([name]) => name !== 'statement');
  changeView({server, filters, at: ''});
}

function role({up, standby, streaming}) {
  if (!up) return 'Not connected';
  if (!standby) return 'Primary';
  return streaming ? 'Standby' : 'Standby, not streaming';
}

function worstFinding({findings}) {
  const open = findings.filter(({severity}) => severity !== 'resolved');
  return open.length === 0 ? '–' : el(`span.tag.${open[0].severity}`, {title: open[0].title},
    open[0].title, open.length > 1 && `, and ${open.length - 1} more`);
}

export function drawServers(servers, data) {
  byId('servers').hidden = !servers;
  if (!servers) return;
  const name = ({label, status}) => el('div', {},
    dot(status.database.up ? 'Connected' : 'Not connected'),
    el('button.filter.link', {
      'aria-current': label === data.status.database.label, 'data-key': label,
      onclick: () => choose(label),
    }, label));
  const lag = ({up, lag_seconds: seconds}) =>
    up && seconds !== null ? format.duration(seconds) : '–';
  const poolers = (all) => all.length === 0
    ? '–' : `${all.filter(({up}) => up).length} of ${all.length} up`;
  fill(byId('server-table'), table([
    {title: 'Server', kind: 'main', cell: name},
    {title: 'Findings', cell: worstFinding},
    {title: 'Role', cell: ({status}) => role(status.database)},
    numberColumn('Load', ({load}) => format.number(load)),
    numberColumn('Lag', ({status}) => lag(status.database)),
    numberColumn('Share of reads', (server) => format.percent(server.read_share)),
    numberColumn('Poolers', ({status}) => poolers(status.poolers)),
  ], servers));
}
