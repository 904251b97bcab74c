// The side panel: a node's status, findings, diff and agent output, or the agent output of the run itself.

import { watchActivity } from "./activity.js";
import { fetchJson, startPolling } from "./api.js";
import { createBadge, createMutedText, createNextActions } from "./components.js";
import { createDiffView } from "./diff.js";
import { createElement, getElement, renderIfChanged } from "./dom.js";
import { buildLaneHash } from "./router.js";

const panelElement = getElement("panel");

export class Panel {
  #pollController = new AbortController();
  #lastSnapshot = null;
  #previouslyFocusedElement = document.activeElement;
  #refreshNodeDetails;
  #refreshActivity;

  /** Open the panel for `nodeId`, or for the run itself if `nodeId` is `null`. */
  constructor(runId, nodeId) {
    const { signal } = this.#pollController;
    this.nodeId = nodeId;
    panelElement.hidden = false;
    panelElement.scrollTop = 0;
    panelElement.focus({ preventScroll: true });
    getElement("node-details").hidden = true;
    this.#refreshActivity = watchActivity(runId, nodeId, signal);
    if (nodeId === null) return;
    this.#refreshNodeDetails = startPolling(signal, () =>
      fetchJson("work", { run: runId, node: nodeId }, signal).then(renderNodeDetails),
    );
  }

  update(board) {
    const node = board.nodes.find(({ id }) => id === this.nodeId);
    const headingData = [board.run, node?.id, node?.title, node?.state, node?.after];
    renderIfChanged(getElement("panel-heading"), headingData, () => createHeading(board.run, node));
    const snapshot = JSON.stringify([node, board.state, board.settled]);
    if (snapshot === this.#lastSnapshot) return;
    if (this.#lastSnapshot) this.#refreshNodeDetails?.();
    this.#lastSnapshot = snapshot;
    this.#refreshActivity((node ?? board).state === "running");
  }

  close() {
    this.#pollController.abort();
    if (panelElement.contains(document.activeElement)) {
      this.#previouslyFocusedElement.focus({ preventScroll: true });
    }
    panelElement.hidden = true;
  }
}

function createHeading(runId, node) {
  const title = createElement("h2", { id: "panel-title" }, node?.id ?? "The run");
  if (!node) return [title, createMutedText("The latest agent call of the design or the close.")];
  const links = node.after.map((id) => [" ", createElement("a", { href: buildLaneHash(runId, id) }, id)]);
  return [
    title,
    createBadge(node.state),
    createElement("p", {}, node.title),
    links.length > 0 && createElement("p.muted.dependencies", {}, "After", links),
  ];
}

function renderNodeDetails({ run, node, state, story: explanation, next, reviews, diff }) {
  // The explanation consists of the status lines, an empty line, a heading and the history lines.
  const separatorIndex = explanation.includes("") ? explanation.indexOf("") : explanation.length;
  const statusLines = explanation.slice(0, separatorIndex);
  const historyLines = explanation.slice(separatorIndex + 2);
  const actions = state === "held" || state === "escalated" ? next : [];
  renderIfChanged(getElement("node-status"), [statusLines, actions], () => [
    statusLines.map((line) => createElement("p.pre-wrap", {}, line)),
    createNextActions(actions),
  ]);
  renderIfChanged(getElement("history"), historyLines, (lines) =>
    lines.map((line) => `${line.trim()}\n`).join(""),
  );
  renderIfChanged(getElement("findings"), reviews, createReviewList);
  renderIfChanged(getElement("diff"), [run, node, diff?.patch, diff?.problem], () => createDiffView(diff));
  getElement("node-details").hidden = false;
}

const createReviewList = (reviews) =>
  reviews.length ? reviews.map(createReview).reverse() : createMutedText("No review has ended yet.");

function createReview({ role, verdict, summary, findings }, index) {
  const badge =
    verdict === "verified" ? createBadge("landed", "verified") : createBadge("escalated", "needs changes");
  return createElement(
    "article.review",
    {},
    createElement("h3", {}, `Review ${index + 1}`, createElement("span.muted", {}, role), badge),
    !findings.some((finding) => finding.text === summary) && createElement("p.pre-wrap", {}, summary),
    findings.map(createFinding),
  );
}

const createFinding = ({ severity, file, line, text }) =>
  createElement(
    "div.finding",
    {},
    createElement("strong.severity", { "data-severity": severity }, severity),
    createElement("code", {}, line ? `${file}:${line}` : file),
    createElement("p.pre-wrap", {}, text),
  );
