// Building the page. Strings only ever become text nodes, so names and SQL cannot become markup.

export const byId = (id) => document.getElementById(id);

/**
 * @param {string} spec a tag with classes, as in 'td.number'
 * @param {Object} attributes also takes `style` as an object, and `onclick`
 * @param {...(Node|string|Array|false|null)} children
 */
export function el(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split('.');
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'style') Object.assign(node.style, value);
    else if (name === 'onclick') node.addEventListener('click', value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** Replaces a node's children. The focus returns to the control with the same data-key. */
export function fill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  const fresh = children.flat().filter(Boolean);
  const old = [...node.childNodes];
  // Leaving what has not changed keeps a selection, and spares screen readers a repeat.
  const same = (child, i) =>
    typeof child === 'string' ? child === old[i].nodeValue : child.isEqualNode(old[i]);
  if (fresh.length === old.length && fresh.every(same)) return;
  node.replaceChildren(...fresh);
  const again = [...node.querySelectorAll('[data-key]')].find((each) => each.dataset.key === key);
  if (again) again.focus({preventScroll: true});
}

export const swatch = (colour) => el('span.swatch', {style: {background: colour}});

export const legendItem = (colour, name, value) =>
  el('li', {title: name}, swatch(colour), el('span.name', {}, name), value && el('b', {}, value));

/** @param {Array<[string, string]>} choices each a value and its label */
export function segments(node, choices, chosen, choose) {
  fill(node, choices.map(([value, label]) => el('button', {
    'aria-pressed': value === chosen, 'data-key': value, onclick: () => choose(value),
  }, label)));
}

/** @param {Array<{title: string, cell: Function, kind: ?string}>} columns */
export function table(columns, rows, rowAfter = () => null) {
  const cells = (tag, content) =>
    columns.map((column) => el(`${tag}.${column.kind || ''}`, {}, content(column)));
  return el('table', {},
    el('thead', {}, el('tr', {}, cells('th', (column) => column.title))),
    el('tbody', {}, rows.flatMap((row) => [
      el('tr', {}, cells('td', (column) => column.cell(row))), rowAfter(row)])));
}
