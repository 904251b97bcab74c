// The state and text filters, which apply to both the graph and the timeline.

import { createBadge } from "./components.js";
import { KeyedList, createElement, getElement, renderIfChanged } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";

const NODE_STATES = ["running", "held", "escalated", "blocked", "pending", "landed", "reverted", "cancelled"];

export class NodeFilter {
  #selectedState = null;
  #buttons;

  constructor(onChange) {
    getElement("search").addEventListener("input", onChange);
    this.#buttons = new KeyedList(getElement("state-filters"), (state) => {
      const button = createElement("button", { "data-state": state });
      button.addEventListener("click", () => {
        this.#selectedState = this.#selectedState === state ? null : state;
        onChange();
      });
      return button;
    });
  }

  clear() {
    this.#selectedState = null;
    getElement("search").value = "";
  }

  selectNodes(nodes) {
    const searchText = getElement("search").value.trim().toLowerCase();
    const matchesState = (node) => [null, node.state].includes(this.#selectedState);
    const matchesText = (node) => `${node.id}\n${node.title}`.toLowerCase().includes(searchText);
    return nodes.filter((node) => matchesState(node) && matchesText(node));
  }

  renderControls(nodes, visibleCount) {
    const countNodes = (state) => nodes.filter((node) => node.state === state).length;
    this.#buttons.setKeys(NODE_STATES.filter((state) => state === this.#selectedState || countNodes(state)));
    for (const [state, button] of this.#buttons.elements) {
      button.setAttribute("aria-pressed", state === this.#selectedState);
      const label = `${formatNumber(countNodes(state))} ${state}`;
      renderIfChanged(button, label, () => createBadge(state, label));
    }
    const prefix = visibleCount < nodes.length ? `${formatNumber(visibleCount)} of ` : "";
    renderIfChanged(getElement("node-count"), prefix + formatCount(nodes.length, "node"), (text) => text);
  }
}
