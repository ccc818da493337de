// Every node is made here, and text only ever becomes a text node. The page's
// policy makes the browser refuse innerHTML and its kin.

const svgTags = new Set(["svg", "path", "rect"]);
const handlers = ["onclick", "oninput", "onchange", "onkeydown", "onpointermove", "onpointerleave"];

const present = (children) => children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);

// h makes an element from "tag.class.class", its attributes and its children.
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (handlers.includes(name)) element[name] = value;
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

// patch gives an element new children, but keeps the nodes that are alike, so
// that a refresh disturbs neither the focus nor a selection.
export function patch(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const existing = [...parent.childNodes];
  wanted.forEach((next, i) => (existing[i] ? morph(existing[i], next) : parent.append(next)));
  existing.slice(wanted.length).forEach((node) => node.remove());
}

export function morph(node, next) {
  if (node.nodeName !== next.nodeName) {
    node.replaceWith(next);
  } else if (node instanceof Text) {
    if (node.data !== next.data) node.data = next.data;
  } else {
    for (const { name } of [...node.attributes]) if (!next.hasAttribute(name)) node.removeAttribute(name);
    for (const { name, value } of next.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    for (const name of handlers) if (node[name] !== next[name]) node[name] = next[name];
    patch(node, [...next.childNodes]);
  }
}

export const byId = (id) => document.getElementById(id);
