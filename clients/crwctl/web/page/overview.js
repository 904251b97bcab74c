// The run overview: the header, the notices (asks, stop reason and warnings) and the token usage.

import { createBadge, createMutedText, createNextActions } from "./components.js";
import { createElement, getElement, renderIfChanged, setCssVariables } from "./dom.js";
import { formatCount, formatNumber, formatTimestamp } from "./format.js";
import { buildLaneHash } from "./router.js";
import { hasEnded } from "./run-state.js";

export function renderOverview(board) {
  const renderSection = (elementId, fields, createChildren) =>
    renderIfChanged(getElement(elementId), fields.map((field) => board[field]), () => createChildren(board));
  renderSection("run-header", ["run", "state", "pull_request"], createHeader);
  const noticeFields = ["run", "state", "reason", "detail", "asks", "next", "warning_details"];
  renderSection("notices", noticeFields, createNotices);
  renderSection("tokens", ["tokens_by_role", "token_budget", "unmeasured_calls"], createTokenUsage);
}

function createHeader({ run, plan, milestone, goal, state, repo, target, started_at, pull_request }) {
  const targetLabel = target && [" → ", createElement("code", {}, target)];
  const metadata = [
    createElement("code", {}, run),
    milestone !== plan && !goal && `milestone ${milestone}`,
    createElement("span", { title: repo }, repo.split("/").at(-1), targetLabel),
    `started ${formatTimestamp(started_at)}`,
    pull_request && `pull request ${pull_request.url}`,
  ];
  return [
    createElement("h1", {}, plan),
    createBadge(state),
    createElement("ul.metadata.muted", {}, metadata.map((item) => item && createElement("li", {}, item))),
    goal && createElement("p.pre-wrap.goal", {}, goal),
  ];
}

const createNodeLink = (runId, nodeId) =>
  nodeId !== null && createElement("a", { href: buildLaneHash(runId, nodeId) }, nodeId);

const createNotice = (state, title, body) =>
  createElement("article.notice", { "data-state": state }, createElement("h2", {}, title), body);

const createNotices = (board) => [
  board.asks.map((ask) => createAskNotice(board, ask)),
  createStopNotice(board),
  createWarningsNotice(board),
];

function createAskNotice(board, { id, kind, node, text, next }) {
  const title = [
    `Open ask: ${kind.replaceAll("_", " ")}`,
    createElement("code.muted", {}, id),
    createNodeLink(board.run, node),
  ];
  const isExpired = kind === "design_question" && hasEnded(board);
  return createNotice("held", title, [
    createElement("p.pre-wrap", {}, text),
    isExpired
      ? createMutedText("The run has ended, so this ask cannot be answered.")
      : createNextActions(next),
  ]);
}

/** Create the notice for the run's stop reason, without the text and commands that an ask already shows. */
function createStopNotice({ state, reason, detail, asks, next }) {
  const askCommands = new Set(asks.flatMap((ask) => ask.next.map((action) => action.command)));
  const actions = next.filter((action) => !askCommands.has(action.command));
  const isDetailInAsk = asks.some((ask) => ask.text === detail);
  if (!reason || (isDetailInAsk && !actions.length)) return null;
  return createNotice(state, createElement("code", {}, reason), [
    !isDetailInAsk && createElement("p.pre-wrap", {}, detail),
    state !== "running" && createNextActions(actions),
  ]);
}

function createWarningsNotice({ run, warning_details: warnings }) {
  if (!warnings.length) return null;
  const createWarning = ({ reason, node, detail }) => {
    const reasonCode = createElement("code", {}, reason);
    return createElement("p.pre-wrap", {}, reasonCode, " ", createNodeLink(run, node), " ", detail);
  };
  const summary = createElement("summary", {}, formatCount(warnings.length, "warning"));
  return createElement("details.notice", {}, summary, warnings.map(createWarning));
}

function createTokenUsage({ tokens, tokens_by_role, token_budget, unmeasured_calls }) {
  const roleTotals = Object.entries(tokens_by_role).sort((a, b) => b[1] - a[1]);
  const maxTokenCount = roleTotals[0]?.[1] || 1;
  const createRow = ([role, tokenCount]) => {
    const bar = setCssVariables(createElement("div"), { fraction: tokenCount / maxTokenCount });
    return createElement(
      "tr",
      {},
      createElement("th", { scope: "row" }, role),
      createElement("td.token-count", {}, formatNumber(tokenCount)),
      createElement("td.token-bar", {}, bar),
    );
  };
  const suffix = unmeasured_calls ? `, and ${formatCount(unmeasured_calls, "call")} not measured` : "";
  const summary = `${formatNumber(tokens)} of a budget of ${formatNumber(token_budget)}${suffix}`;
  return [
    createElement("header", {}, createElement("h2", {}, "Tokens"), createElement("span.muted", {}, summary)),
    roleTotals.length > 0 && createElement("table", {}, roleTotals.map(createRow)),
  ];
}
