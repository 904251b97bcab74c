// The list of runs in the sidebar.

import { fetchJson, startPolling } from "./api.js";
import { createBadge } from "./components.js";
import { KeyedList, createElement, getElement, renderIfChanged } from "./dom.js";
import { formatTimestamp } from "./format.js";
import { buildRunHash } from "./router.js";

// The list is polled at a fixed interval, because the daemon has no long poll for new runs.
const POLL_INTERVAL_MS = 4000;

const list = new KeyedList(getElement("run-list"), (runId) =>
  createElement("li", {}, createElement("a", { href: buildRunHash(runId) })),
);
let currentRunId;

function renderRunItem({ run, plan, repo, state, landed: landedCount, nodes: nodeCount, started_at }) {
  const link = list.elements.get(run)?.firstChild;
  if (!link) return;
  link.title = `${repo}\n${formatTimestamp(started_at)}`;
  renderIfChanged(link, [plan, state, landedCount, nodeCount], () => [
    createElement("strong", {}, plan),
    createElement("code.muted", {}, run),
    createBadge(state),
    nodeCount > 0 && createElement("span.muted", {}, `${landedCount}/${nodeCount}`),
  ]);
}

/** Highlight the open run, and update its item from `board` without waiting for the next poll. */
export function setCurrentRun(board) {
  const landedCount = board.nodes.filter((node) => node.state === "landed").length;
  currentRunId = board.run;
  renderRunItem({ ...board, landed: landedCount, nodes: board.nodes.length });
  list.setCurrentKey(currentRunId);
}

/** Keep the list up to date, and call `onUpdate(runs)` after each poll. */
export function watchRunList(onUpdate) {
  const allRunsCheckbox = getElement("all-runs");
  let pollController;
  const restartPolling = () => {
    pollController?.abort();
    pollController = new AbortController();
    const { signal } = pollController;
    startPolling(signal, async () => {
      const { runs } = await fetchJson("runs", { all: allRunsCheckbox.checked }, signal);
      list.setKeys(runs.map(({ run }) => run));
      runs.forEach(renderRunItem);
      list.setCurrentKey(currentRunId);
      onUpdate(runs);
      return POLL_INTERVAL_MS;
    });
  };
  allRunsCheckbox.addEventListener("change", restartPolling);
  restartPolling();
}
