// The live agent output of a node, or of the run itself.

import { fetchJson, startPolling } from "./api.js";
import { createElement, getElement } from "./dom.js";

const MAX_LOG_ELEMENTS = 3000;
const POLL_DELAY_MS = 250;
const AUTOSCROLL_TOLERANCE_PX = 8;

/**
 * Stream the agent output of `nodeId` (`null` for the run itself) into the panel until `signal` aborts.
 * Returns `refresh(isRunning)`, to be called after each state change. Long polling lasts while `isRunning`.
 */
export function watchActivity(runId, nodeId, signal) {
  const log = getElement("activity");
  log.replaceChildren();
  // A node's log starts at its first call. A run may have thousands of calls, so its log starts at the last.
  let cursor = nodeId === null ? null : {};
  let currentCall = null;
  let shouldWait = false;

  function appendEntries(entries) {
    const isAtBottom = log.scrollTop + log.clientHeight >= log.scrollHeight - AUTOSCROLL_TOLERANCE_PX;
    for (const { call, backend, text } of entries) {
      if (call !== currentCall) log.append(createElement("h3", {}, `${call} (${backend})`));
      log.append(createElement("p.pre-wrap", {}, text));
      currentCall = call;
    }
    while (log.childElementCount > MAX_LOG_ELEMENTS) log.firstChild.remove();
    if (isAtBottom) log.scrollTop = log.scrollHeight;
  }

  const resumePolling = startPolling(signal, async () => {
    const query = { run: runId, node: nodeId, cursor: JSON.stringify(cursor), wait: shouldWait };
    const page = await fetchJson("activity", query, signal);
    cursor = page.cursor;
    appendEntries(page.entries);
    if (page.more) return 0;
    if (shouldWait && !page.ended) return POLL_DELAY_MS;
  });
  return (isRunning) => {
    shouldWait = isRunning;
    resumePolling();
  };
}
