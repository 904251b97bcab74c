// Small components that several views share.

import { createElement } from "./dom.js";

// A badge always has an icon and a label, so that colour is never the only indication of a state.
const ICON_BY_STATE = {
  pending: "○",
  running: "●",
  held: "‖",
  paused: "‖",
  landed: "✓",
  reverted: "↶",
  succeeded: "✓",
  escalated: "!",
  refused: "!",
  blocked: "⊘",
  stopped: "×",
  cancelled: "×",
};

export function createBadge(state, label = state) {
  const icon = createElement("span", { "aria-hidden": true }, ICON_BY_STATE[state]);
  return createElement("span.badge", { "data-state": state }, icon, label);
}

export const createMutedText = (text) => createElement("p.muted", {}, text);

/** Create a box that shows a shell command with a Copy button. */
export function createCommandBox(command) {
  const copyButton = createElement("button", { "aria-label": `Copy ${command}` }, "Copy");
  copyButton.addEventListener("click", async () => {
    await navigator.clipboard.writeText(command);
    copyButton.textContent = "Copied";
  });
  copyButton.addEventListener("blur", () => (copyButton.textContent = "Copy"));
  return createElement("div.command", {}, createElement("code", {}, command), copyButton);
}

export const createNextActions = (actions) =>
  actions.map(({ what: description, command }) =>
    createElement("div.next-action", {}, createMutedText(description), createCommandBox(command)),
  );
