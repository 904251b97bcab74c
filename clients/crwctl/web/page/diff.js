// The diff viewer. A file's lines are rendered only when the file is first expanded.

import { createCommandBox, createMutedText } from "./components.js";
import { createElement } from "./dom.js";
import { formatCount } from "./format.js";

const MAX_INITIALLY_EXPANDED_LINES = 600;
const FILE_HEADER_PREFIX = "diff --git ";
const HUNK_HEADER_PATTERN = /^@@ -\d+(?:,\d+)? \+(\d+)/;
const CLASS_BY_PREFIX = new Map([["+", "added"], ["-", "removed"], ["@", "hunk"], ["\\", "hunk"]]);
// Control and bidirectional characters, which could hide code or display it out of execution order.
const CONTROL_CHARACTER_PATTERN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

const escapeControlCharacters = (text) =>
  text.replace(CONTROL_CHARACTER_PATTERN, (character) => `‹U+${character.charCodeAt(0).toString(16)}›`);

function parsePatch(patch) {
  const files = [];
  for (const line of patch.split("\n").slice(0, -1)) {
    const file = files.at(-1);
    if (line.startsWith(FILE_HEADER_PREFIX)) {
      files.push({ paths: line.slice(FILE_HEADER_PREFIX.length), extendedHeaders: [], lines: [] });
    } else if (file.lines.length || HUNK_HEADER_PATTERN.test(line)) {
      file.lines.push(line);
    } else if (!/^(index|---|\+\+\+) /.test(line)) {
      file.extendedHeaders.push(line);
    }
  }
  return files;
}

/** Return the file's path, or `OLD → NEW` for a rename. Except in a rename, `paths` is `a/PATH b/PATH`. */
function getDisplayPath({ paths, extendedHeaders }) {
  const renames = extendedHeaders.filter((header) => /^rename (from|to) /.test(header));
  if (renames.length) return renames.map((header) => header.replace(/^rename \w+ /, "")).join(" → ");
  return paths.slice(0, (paths.length - 1) / 2).replace("a/", "");
}

function createFileBody({ extendedHeaders, lines }) {
  let nextLineNumber = 0;
  const createLine = (line) => {
    const className = CLASS_BY_PREFIX.get(line[0]) ?? "context";
    nextLineNumber = Number(HUNK_HEADER_PATTERN.exec(line)?.[1] ?? nextLineNumber);
    const lineNumber = className === "added" || className === "context" ? nextLineNumber++ : "";
    const text = escapeControlCharacters(line.replace(/\r$/, ""));
    return createElement(`div.${className}`, { "data-line": lineNumber }, text);
  };
  const headers = extendedHeaders.map((text) => createElement("div.hunk", {}, escapeControlCharacters(text)));
  return createElement("div.diff-lines", {}, headers, lines.map(createLine));
}

function createFileView(file, isExpanded) {
  const countLines = (prefix) => file.lines.filter((line) => line[0] === prefix).length;
  const summary = createElement(
    "summary",
    {},
    createElement("code", {}, escapeControlCharacters(getDisplayPath(file))),
    " ",
    createElement("span.added-count", {}, `+${countLines("+")}`),
    createElement("span.removed-count", {}, `−${countLines("-")}`),
  );
  const view = createElement("details.file", {}, summary);
  view.addEventListener("toggle", () => view.append(createFileBody(file)), { once: true });
  view.open = isExpanded;
  return view;
}

export function createDiffView(diff) {
  if (!diff) return createMutedText("No work is saved yet. The diff appears when the executor's turn ends.");
  if (diff.problem) {
    return createMutedText(`Cannot read the saved work; crwctl gc may have deleted it. ${diff.problem}`);
  }
  const files = parsePatch(diff.patch);
  let lineCount = 0;
  const fileViews = files.map((file) => {
    lineCount += file.lines.length + 1;
    return createFileView(file, lineCount <= MAX_INITIALLY_EXPANDED_LINES);
  });
  if (!diff.cut) return [fileViews, createMutedText(`${formatCount(files.length, "file")} changed.`)];
  const hint = createMutedText("The diff is truncated. For the full diff, run:");
  return [fileViews, createElement("div.next-action", {}, hint, createCommandBox(diff.command))];
}
