// DOM helpers. Strings only ever become text nodes or attribute values, and are never parsed as HTML.

export const getElement = (id) => document.getElementById(id);

const flattenChildren = (children) => [children].flat(Infinity).filter(Boolean);

/** Create an element, as in `createElement("a.card", { href }, "text", child)`. Omit falsy children. */
export function createElement(selector, attributes = {}, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  element.classList.add(...classNames);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of flattenChildren(children)) element.append(child);
  return element;
}

/** Set custom properties through the CSSOM, because the Content-Security-Policy blocks style attributes. */
export function setCssVariables(element, variables) {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, value);
  return element;
}

const renderedDataByElement = new WeakMap();

/**
 * Replace the children of `element` with `createChildren(data)` if `data` has changed since the last call.
 * Skipping unchanged elements preserves the user's text selection and focus.
 */
export function renderIfChanged(element, data, createChildren) {
  const serializedData = JSON.stringify(data);
  if (renderedDataByElement.get(element) === serializedData) return;
  renderedDataByElement.set(element, serializedData);
  element.replaceChildren(...flattenChildren(createChildren(data)));
}

/** The children of `parent`, by key. A child element is reused for as long as its key is in the list. */
export class KeyedList {
  elements = new Map();

  constructor(parent, createChild) {
    this.parent = parent;
    this.createChild = createChild;
  }

  /** Add, remove and reorder children to match `keys`. */
  setKeys(keys) {
    const previousElements = this.elements;
    this.elements = new Map(keys.map((key) => [key, previousElements.get(key) ?? this.createChild(key)]));
    for (const [key, element] of previousElements) if (!this.elements.has(key)) element.remove();
    let nextChild = this.parent.firstChild;
    for (const element of this.elements.values()) {
      if (element === nextChild) nextChild = nextChild.nextSibling;
      else this.parent.insertBefore(element, nextChild);
    }
  }

  setCurrentKey(key) {
    this.parent.querySelector("[aria-current]")?.removeAttribute("aria-current");
    this.elements.get(key)?.setAttribute("aria-current", "true");
  }
}

/** Scroll `container` until `element` is visible. Unlike `scrollIntoView`, scroll no other ancestor. */
export function scrollToElement(container, element) {
  if (!element) return;
  const [outer, inner] = [container.getBoundingClientRect(), element.getBoundingClientRect()];
  if (inner.top >= outer.top && inner.bottom <= outer.bottom) return;
  container.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
}
