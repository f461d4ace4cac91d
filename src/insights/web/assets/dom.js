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
    else if (name === 'onclick') node.onclick = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
  } else if (old.nodeType === Node.TEXT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const {name, value} of fresh.attributes) {
      if (old.getAttribute(name) === value) continue;
      if (name === 'style') old.style.cssText = value; // our policy refuses the attribute
      else old.setAttribute(name, value);
    }
    old.onclick = fresh.onclick;
    patchChildren(old, [...fresh.childNodes]);
  }
}

function patchChildren(node, fresh) {
  const old = [...node.childNodes];
  fresh.forEach((child, i) => i < old.length ? patch(old[i], child) : node.append(child));
  for (const child of old.slice(fresh.length)) child.remove();
}

/**
 * Gives a node these children, touching only what differs. So a selection, a click under way and a
 * screen reader's place outlast a refresh. The focus follows the control with the same data-key.
 */
export function fill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  patchChildren(node, [...el('div', {}, ...children).childNodes]);
  if (!key || document.activeElement.dataset.key === key) return;
  const again = [...node.querySelectorAll('[data-key]')].find((each) => each.dataset.key === key);
  if (again) again.focus({preventScroll: true});
}

export const button = (spec, key, onclick, ...children) =>
  el(`button.${spec}`, {'data-key': key, onclick}, ...children);

export const swatch = (colour) => el('span.swatch', {style: {background: colour}});

export const legendItem = (colour, name, value) =>
  el('li', {}, swatch(colour), el('span.name', {}, name), value && el('b', {}, value));

/** @param {Array<[string, string]>} choices each a value and its label */
export function segments(node, choices, chosen, choose) {
  fill(node, choices.map(([value, label]) => el('button', {
    'aria-pressed': value === chosen, 'data-key': value, onclick: () => choose(value),
  }, label)));
}

/**
 * On a phone a row becomes a block, in which each cell is labelled with its column's title.
 * @param {Array<{title: string, cell: Function, kind: ?string}>} columns
 */
export function table(columns, rows, rowAfter = () => null) {
  const cells = (tag, content) => columns.map((column) =>
    el(`${tag}.${column.kind || ''}`, {'data-label': column.title}, content(column)));
  return el('table', {},
    el('thead', {}, el('tr', {}, cells('th', (column) => column.title))),
    el('tbody', {}, rows.flatMap((row) => [
      el('tr', {}, cells('td', (column) => column.cell(row))), rowAfter(row)])));
}

export const numberColumn = (title, cell) => ({title, cell, kind: 'number'});
