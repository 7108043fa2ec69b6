"use strict";
// Every element is made here. Strings become text nodes, so nothing is ever parsed as HTML.
const drivebench = {};
(() => {
  function fill(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes ?? {})) {
      if (value === null || value === undefined) continue;
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (name === "style") {
        for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
      } else if (name.startsWith("aria-")) element.setAttribute(name, value);
      else if (value !== false) element.setAttribute(name, value === true ? "" : value);
    }
    return drivebench.replace(element, children);
  }

  /** Replace an element's children. Arrays are flattened; null, undefined and false are skipped. */
  drivebench.replace = (element, ...children) => {
    element.replaceChildren();
    for (const child of children.flat(Infinity)) {
      if (child !== null && child !== undefined && child !== false) element.append(child);
    }
    return element;
  };

  drivebench.h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

  drivebench.svg = (tag, attributes, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

  drivebench.shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

  /** `CONSTRAINS_LATERAL` as `constrains lateral`. */
  drivebench.words = (name) =>
    String(name ?? "")
      .replaceAll("_", " ")
      .toLowerCase();
})();
