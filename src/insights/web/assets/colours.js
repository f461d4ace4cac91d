// A wait's colour depends on its name alone: the class gives the hue, and the event the shade.

const CLASS_HUES = {
  CPU: [152, 56], IO: [212, 76], Lock: [354, 66], LWLock: [24, 88], Client: [44, 86],
  IPC: [186, 62], Pooler: [262, 58], BufferPin: [322, 60], Timeout: [28, 24], Extension: [84, 50],
};
const SHADES = [55, 71, 38, 82, 46, 63, 30];

// The events that most often appear together are told apart on purpose.
const USUAL_SHADES = new Map(Object.entries({
  DataFileRead: 0, WALSync: 1, WalSync: 1, WALWrite: 2, WalWrite: 2, DataFileWrite: 3,
  transactionid: 0, tuple: 1, relation: 2, advisory: 3, ClientRead: 0, ClientWrite: 2,
  BufferContent: 1, CisternCacheRead: 6, WaitingForServer: 5,
}));

const PALETTE = ['#3d8be8', '#f0913a', '#35b37e', '#e0566a', '#9873e0', '#2db3c4', '#dcb52e',
  '#d871b8', '#8aa845', '#a67c5b'];
export const [BLUE, ORANGE, GREEN, RED, VIOLET, TEAL] = PALETTE;
export const REST = '#8b98aa';

function hash(text) {
  let value = 0;
  for (const character of text) value = (value * 31 + character.codePointAt(0)) % 1000003;
  return value;
}

export function waitColour(name) {
  const [waitClass, event] = name.split(':');
  const [hue, saturation] = CLASS_HUES[waitClass] || [215, 12];
  if (!event) return `hsl(${hue}, ${saturation}%, 45%)`;
  const shade = USUAL_SHADES.has(event) ? USUAL_SHADES.get(event) : hash(event) % SHADES.length;
  return `hsl(${hue}, ${saturation}%, ${SHADES[shade]}%)`;
}

/** Distinct colours for other names. Each gets the same one every time, unless two collide. */
export function nameColours(names) {
  const colours = new Map();
  const taken = new Set();
  for (const name of [...names].sort()) {
    let slot = hash(name) % PALETTE.length;
    while (taken.has(slot) && taken.size < PALETTE.length) slot = (slot + 1) % PALETTE.length;
    taken.add(slot);
    colours.set(name, PALETTE[slot]);
  }
  return colours;
}

export const themeColour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
