// The entry point. It polls the run that the route names, and opens the panel of the selected lane.

import { fetchJson, startPolling } from "./api.js";
import { getElement } from "./dom.js";
import { NodeFilter } from "./filter.js";
import { renderGraph, scrollToGraphNode, selectGraphNode } from "./graph.js";
import { renderOverview } from "./overview.js";
import { Panel } from "./panel.js";
import { buildRunHash, getRoute, replaceRunInRoute } from "./router.js";
import { setCurrentRun, watchRunList } from "./run-list.js";
import { hasEnded } from "./run-state.js";
import { renderTimeline, scrollToTimelineLane, selectTimelineLane } from "./timeline.js";

// A run opens scrolled to its first node in one of these states.
const INITIAL_SCROLL_STATES = ["running", "held", "escalated"];

const filter = new NodeFilter(renderLanes);
let pollController = null;
let watchedRun;
let board = null;
let panel = null;

// Journal rows written during the delay are batched into one update. A larger board costs the daemon more.
const getPollDelayMs = ({ nodes }) => 200 + nodes.length;

/** Show `message` as the empty state, or hide the empty state if `message` is empty. */
function setEmptyState(message) {
  getElement("empty-state").textContent = message;
  getElement("empty-state").hidden = !message;
  getElement("run").hidden = !board;
}

function renderLanes() {
  const visibleNodes = filter.selectNodes(board.nodes);
  filter.renderControls(board.nodes, visibleNodes.length);
  getElement("lanes").hidden = !board.nodes.length;
  renderGraph(board.run, visibleNodes);
  renderTimeline(board, visibleNodes);
}

function renderBoard() {
  setEmptyState("");
  document.title = `${board.plan}: ${board.state} · crwd`;
  setCurrentRun(board);
  renderOverview(board);
  renderLanes();
  syncSelection();
  panel?.update(board);
}

/** Switch the page to `run`, which is a run id, a plan id or `null`. */
function watchRun(run) {
  pollController?.abort();
  pollController = new AbortController();
  watchedRun = run;
  panel?.close();
  board = panel = null;
  filter.clear();
  selectLane(undefined);
  setEmptyState("");
  if (!run) return;
  const { signal } = pollController;
  const pollBoard = async () => {
    // Use the run id once it is known, because a plan id may later resolve to a newer run.
    const response = await fetchJson("board", { run: board?.run ?? run, since: board?.seq ?? 0 }, signal);
    const isFirstResponse = !board;
    board = { ...response, receivedAtMs: performance.now() };
    watchedRun = board.run;
    if (getRoute().run !== board.run) replaceRunInRoute(board.run);
    renderBoard();
    if (isFirstResponse && !panel) {
      scrollToLane(board.nodes.find((node) => INITIAL_SCROLL_STATES.includes(node.state))?.id);
    }
    if (!(hasEnded(board) && board.settled)) return getPollDelayMs(board);
  };
  startPolling(signal, pollBoard, setEmptyState);
}

/** Return the route's lane id: a node id, `null` for the run itself, or `undefined` if none is selected. */
function getSelectedLaneId() {
  const { nodeId, isRunSelected } = getRoute();
  if (isRunSelected) return null;
  return board.nodes.some((node) => node.id === nodeId) ? nodeId : undefined;
}

function syncSelection() {
  const laneId = getSelectedLaneId();
  if (panel?.nodeId === laneId) return;
  panel?.close();
  panel = laneId === undefined ? null : new Panel(board.run, laneId);
  panel?.update(board);
  selectLane(laneId);
  scrollToLane(laneId);
}

function selectLane(laneId) {
  selectGraphNode(laneId);
  selectTimelineLane(laneId);
}

function scrollToLane(laneId) {
  scrollToGraphNode(laneId);
  scrollToTimelineLane(laneId);
}

function handleRouteChange() {
  const { run } = getRoute();
  if (run !== watchedRun) watchRun(run);
  else if (board) syncSelection();
}

function closePanel() {
  if (panel) location.hash = buildRunHash(board.run);
}

/** If the route names no run, open the first live run, or else the first run. */
function openDefaultRun(runs) {
  if (getRoute().run) return;
  if (runs.length) location.replace(buildRunHash((runs.find((run) => !hasEnded(run)) ?? runs[0]).run));
  else setEmptyState("There are no runs yet. Start one with `crwctl run PLAN`.");
}

addEventListener("hashchange", handleRouteChange);
addEventListener("keydown", ({ key }) => key === "Escape" && closePanel());
getElement("close-panel").addEventListener("click", closePanel);
handleRouteChange();
watchRunList(openDefaultRun);
