// The dependency graph: a card for each node, and an edge from each node to each of its dependents.

import { createBadge } from "./components.js";
import {
  KeyedList,
  createElement,
  getElement,
  renderIfChanged,
  scrollToElement,
  setCssVariables,
} from "./dom.js";
import { CARD_SIZE, buildEdgePath, computeLayout } from "./graph-layout.js";
import { enableArrowKeys, ensureTabStop } from "./keyboard.js";
import { buildLaneHash } from "./router.js";

// More edges than this are illegible, so only those of the hovered, focused or selected node are drawn.
const MAX_DRAWN_EDGES = 2000;

const container = setCssVariables(getElement("graph"), {
  "card-width": `${CARD_SIZE.width}px`,
  "card-height": `${CARD_SIZE.height}px`,
});
const cards = new KeyedList(getElement("cards"), (nodeId) =>
  createElement("a.card", { "data-node": nodeId, tabindex: -1 }),
);
let graph = { runId: null, nodes: [] };
let layoutCacheKey = null;
let positions = new Map();
let edges = [];
let selectedNodeId = null;

export function renderGraph(runId, nodes) {
  graph = { runId, nodes };
  updateLayout();
  for (const { id, title, state, reason, why: statusText } of nodes) {
    const card = cards.elements.get(id);
    renderIfChanged(card, [runId, title, state, reason, statusText], () => {
      card.href = buildLaneHash(runId, id);
      card.title = `${id}: ${title}\n${state}${reason ? ` (${reason})` : ""}. ${statusText}`;
      card.dataset.state = state;
      return [
        createElement("strong", {}, id),
        createBadge(state),
        createElement("span.title", {}, title),
        createElement("span.status-text", {}, statusText),
      ];
    });
  }
}

export function selectGraphNode(nodeId) {
  selectedNodeId = nodeId;
  renderGraph(graph.runId, graph.nodes); // Opening or closing the panel has changed the container's width.
  cards.setCurrentKey(nodeId);
  highlightEdges(nodeId);
}

export const scrollToGraphNode = (nodeId) => scrollToElement(container, cards.elements.get(nodeId));

function updateLayout() {
  const width = container.clientWidth;
  const cacheKey = JSON.stringify([width, graph.nodes.map((node) => [node.id, node.after])]);
  if (cacheKey === layoutCacheKey) return;
  layoutCacheKey = cacheKey;
  const layout = computeLayout(graph.nodes, width);
  positions = layout.positions;
  const focusedElement = document.activeElement;
  cards.setKeys([...positions.keys()]);
  // An element loses focus when it is moved in the DOM.
  if (focusedElement !== document.activeElement) focusedElement.focus({ preventScroll: true });
  for (const [nodeId, { x, y }] of positions) {
    setCssVariables(cards.elements.get(nodeId), { x: `${x}px`, y: `${y}px` });
  }
  setCssVariables(container, { "graph-height": `${layout.height}px` });
  edges = graph.nodes.flatMap(({ id, after }) =>
    after.filter((from) => positions.has(from)).map((from) => ({ from, to: id })),
  );
  drawEdges("all-edges", edges.length > MAX_DRAWN_EDGES ? [] : edges);
  ensureTabStop(cards.parent);
  cards.setCurrentKey(selectedNodeId);
  highlightEdges(selectedNodeId);
}

function drawEdges(pathElementId, visibleEdges) {
  const subpaths = visibleEdges.map(({ from, to }) => buildEdgePath(positions.get(from), positions.get(to)));
  getElement(pathElementId).setAttribute("d", subpaths.join(""));
}

function highlightEdges(nodeId) {
  drawEdges("highlighted-edges", edges.filter(({ from, to }) => from === nodeId || to === nodeId));
}

for (const eventType of ["pointerover", "focusin"]) {
  container.addEventListener(eventType, ({ target }) =>
    highlightEdges(target.closest(".card")?.dataset.node ?? selectedNodeId),
  );
}
container.addEventListener("pointerleave", () => highlightEdges(selectedNodeId));
enableArrowKeys(cards.parent);
const resizeObserver = new ResizeObserver(() =>
  requestAnimationFrame(() => renderGraph(graph.runId, graph.nodes)),
);
resizeObserver.observe(container);
