// The timeline: a track for each node's lane, and one for the run itself, whose lane id is `null`.
// CSS positions the bars from seconds since the run started, so a clock tick re-renders none of them.

import {
  KeyedList,
  createElement,
  getElement,
  renderIfChanged,
  scrollToElement,
  setCssVariables,
} from "./dom.js";
import { formatDuration } from "./format.js";
import { enableArrowKeys, ensureTabStop } from "./keyboard.js";
import { buildLaneHash } from "./router.js";
import { hasEnded } from "./run-state.js";

const KIND_BY_OP = { build: "build", check: "review", verify: "verify", land: "landing", hold: "hold" };
const OUTCOME_LABELS = { failed: "did not pass", held: "was held", stopped: "ended without a result" };
const TICK_INTERVALS_SECONDS = [
  0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10800, 21600,
];
const HALF_DAY_SECONDS = 43200;
const MIN_TICK_SPACING_PX = 72;
const MAX_ZOOM = 256;

const container = getElement("timeline");
const lanes = new KeyedList(getElement("timeline-lanes"), () => createElement("a.lane", { tabindex: -1 }));
let getElapsedSeconds = () => 0;
let selectedLaneId;
let zoom = 1;

export function renderTimeline(board, visibleNodes) {
  const spansByLane = groupSpansByLane(board.spans, new Set(visibleNodes.map((node) => node.id)));
  lanes.setKeys([...spansByLane.keys()]);
  for (const [laneId, lane] of lanes.elements) {
    renderIfChanged(lane, [board.run, spansByLane.get(laneId)], ([runId, spans]) => {
      lane.href = buildLaneHash(runId, laneId);
      return [createLaneLabel(laneId), createTrack(spans, board.started_at)];
    });
  }
  ensureTabStop(lanes.parent);
  lanes.setCurrentKey(selectedLaneId);
  // Extrapolate from the daemon's clock: through an SSH tunnel, the browser's clock is another machine's.
  const getDaemonTime = () => board.now + (performance.now() - board.receivedAtMs) / 1000;
  getElapsedSeconds = () => (hasEnded(board) ? board.changed_at : getDaemonTime()) - board.started_at;
  renderAxis();
}

export function selectTimelineLane(laneId) {
  selectedLaneId = laneId;
  lanes.setCurrentKey(laneId);
}

export const scrollToTimelineLane = (laneId) => scrollToElement(container, lanes.elements.get(laneId));

function groupSpansByLane(spans, visibleNodeIds) {
  const spansByLane = new Map([[null, []]]);
  for (const span of spans) {
    for (const laneId of span.nodes.length ? span.nodes.filter((id) => visibleNodeIds.has(id)) : [null]) {
      if (!spansByLane.has(laneId)) spansByLane.set(laneId, []);
      spansByLane.get(laneId).push(span);
    }
  }
  return spansByLane;
}

const createLaneLabel = (laneId) =>
  laneId === null
    ? createElement("em.lane-label", {}, "the run")
    : createElement("span.lane-label", { title: laneId }, laneId);

/** Put each span in the first free row. In a node's lane, background spans (`beside`) never use row 0. */
function createTrack(spans, runStartTime) {
  const rowEndTimes = [];
  const bars = spans.map((span) => {
    let rowIndex = span.beside && span.nodes.length ? 1 : 0;
    while (rowEndTimes[rowIndex] > span.start) rowIndex += 1;
    rowEndTimes[rowIndex] = span.end ?? Infinity;
    return setCssVariables(createBar(span, runStartTime), {
      "start-seconds": span.start - runStartTime,
      "end-seconds": span.end === null ? "var(--elapsed-seconds)" : span.end - runStartTime,
      "row-index": rowIndex,
    });
  });
  const track = createElement("div.track", {}, bars);
  return setCssVariables(track, { "row-count": Math.max(2, rowEndTimes.length) });
}

function createBar({ op, nodes, start, end, outcome, reason }, runStartTime) {
  const label = KIND_BY_OP[op] ?? op;
  const tooltipParts = [
    reason ? `${label} (${reason})` : label,
    nodes.length > 1 && `in a batch of ${nodes.length}`,
    `from ${formatDuration(start - runStartTime)}`,
    end === null ? "in progress" : `for ${formatDuration(end - start)}`,
    OUTCOME_LABELS[outcome],
  ];
  const title = tooltipParts.filter(Boolean).join(", ");
  const attributes = { title, "data-kind": KIND_BY_OP[op] ?? "other", "data-outcome": outcome ?? "open" };
  const text = createElement("span", {}, outcome === "failed" && "× ", label);
  return createElement("span.bar", attributes, text);
}

function renderAxis() {
  const ticks = getElement("ticks");
  const elapsedSeconds = Math.max(getElapsedSeconds(), 0.1);
  const axisWidth = Math.max(ticks.clientWidth, MIN_TICK_SPACING_PX);
  const minInterval = (elapsedSeconds * MIN_TICK_SPACING_PX) / axisWidth;
  const tickInterval =
    TICK_INTERVALS_SECONDS.find((interval) => interval >= minInterval) ??
    Math.ceil(minInterval / HALF_DAY_SECONDS) * HALF_DAY_SECONDS;
  // The axis grows by whole intervals, so the bars move only when a tick is added.
  const tickCount = Math.ceil(elapsedSeconds / tickInterval);
  setCssVariables(container, {
    "elapsed-seconds": elapsedSeconds,
    "axis-seconds": tickCount * tickInterval,
    "tick-count": tickCount,
  });
  const createTick = (_, index) => createElement("span", {}, formatDuration(index * tickInterval));
  renderIfChanged(ticks, [tickInterval, tickCount], () => Array.from({ length: tickCount }, createTick));
}

function scaleZoom(factor) {
  const centerFraction = (container.scrollLeft + container.clientWidth / 2) / container.scrollWidth;
  zoom = Math.min(Math.max(zoom * factor, 1), MAX_ZOOM);
  setCssVariables(container, { zoom });
  renderAxis();
  container.scrollLeft = centerFraction * container.scrollWidth - container.clientWidth / 2;
}

const createLegendItem = (attributes, label) =>
  createElement("li", {}, createElement("span.swatch", attributes), label);

getElement("legend").append(
  ...Object.values(KIND_BY_OP).map((kind) => createLegendItem({ "data-kind": kind }, kind)),
  createLegendItem({ "data-kind": "other" }, "other"),
  createLegendItem({ "data-kind": "other", "data-outcome": "failed" }, OUTCOME_LABELS.failed),
);
getElement("zoom-in").addEventListener("click", () => scaleZoom(2));
getElement("zoom-out").addEventListener("click", () => scaleZoom(1 / 2));
enableArrowKeys(lanes.parent);
setInterval(() => document.hidden || renderAxis(), 1000);
new ResizeObserver(() => requestAnimationFrame(renderAxis)).observe(container);
