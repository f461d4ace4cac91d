// Numbers and times as the page shows them. A value that is not known is a dash.

const known = (format) => (value) => value === null || value === undefined ? '–' : format(value);

export const number = known((value) => {
  if (value > 0 && value < 0.005) return '<0.01';
  const maximumFractionDigits = value < 10 ? 2 : value < 100 ? 1 : 0;
  return value.toLocaleString('en', {maximumFractionDigits});
});

export const compact = (value) =>
  value.toLocaleString('en', {notation: 'compact', maximumSignificantDigits: 3});

export const percent = known((share) =>
  share > 0 && share < 0.01 ? '<1%' : `${Math.round(share * 100)}%`);

export const milliseconds = known((ms) => {
  if (ms > 0 && ms < 0.1) return `${number(Math.round(ms * 1000))} µs`;
  return ms < 1000 ? `${number(ms)} ms` : duration(ms / 1000);
});

export function duration(seconds) {
  const units = [[86400, 'd'], [3600, 'h'], [60, 'min']];
  const [size, name] = units.find(([length]) => seconds >= length) || [1, 's'];
  return `${Math.round(seconds / size * 10) / 10} ${name}`;
}

const inLocale = (time, parts) =>
  new Date(time * 1000).toLocaleString([], {hourCycle: 'h23', ...parts});

export const day = (time) => inLocale(time, {month: 'short', day: 'numeric'});

export const clock = (time, seconds = true) =>
  inLocale(time, {hour: '2-digit', minute: '2-digit', second: seconds ? '2-digit' : undefined});

export function period(from, to) {
  const seconds = from % 60 !== 0 || to % 60 !== 0;
  const end = day(from) === day(to) ? '' : `${day(to)}, `;
  return `${day(from)}, ${clock(from, seconds)} – ${end}${clock(to, seconds)}`;
}

export const moment = (time) => `${day(time)}, ${clock(time)}`;

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? '' : 's'}`;

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  return `${number(size / 1024 ** power)} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

export const change = (value) =>
  Math.abs(value) < 0.005 ? '0' : `${value > 0 ? '+' : '−'}${number(Math.abs(value))}`;

/** Names that would look alike when cut to about `width` characters lose some of their start. */
export function tellApart(names, width) {
  const shared = (a, b) => {
    let length = 0;
    while (length < a.length && a[length] === b[length]) length++;
    return length;
  };
  return names.map((name) => {
    const same = Math.max(0, ...names.filter((other) => other !== name)
      .map((other) => shared(name, other)));
    if (name.length <= width || same < width * 0.6) return name;
    const word = name.lastIndexOf(' ', same - 4) + 1;
    return `${name.slice(0, width / 4)}… ${name.slice(Math.max(word, same - width / 4))}`;
  });
}
