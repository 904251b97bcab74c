// Roving tabindex: a list of hundreds of links is a single tab stop, and the arrow keys move focus within it.

const getCenterX = (element) => element.offsetLeft + element.offsetWidth / 2;

/** Return the horizontally nearest element in the next row in the direction of `siblingProperty`. */
function findNearestInAdjacentRow(element, siblingProperty) {
  let candidate = element;
  while (candidate && candidate.offsetTop === element.offsetTop) candidate = candidate[siblingProperty];
  const getDistance = (other) => Math.abs(getCenterX(other) - getCenterX(element));
  let nearest = candidate;
  while (candidate && candidate.offsetTop === nearest.offsetTop) {
    if (getDistance(candidate) < getDistance(nearest)) nearest = candidate;
    candidate = candidate[siblingProperty];
  }
  return nearest;
}

const FOCUS_TARGET_BY_KEY = new Map([
  ["ArrowLeft", (element) => element.previousElementSibling],
  ["ArrowRight", (element) => element.nextElementSibling],
  ["ArrowUp", (element) => findNearestInAdjacentRow(element, "previousElementSibling")],
  ["ArrowDown", (element) => findNearestInAdjacentRow(element, "nextElementSibling")],
  ["Home", (element) => element.parentNode.firstElementChild],
  ["End", (element) => element.parentNode.lastElementChild],
]);

export function enableArrowKeys(list) {
  list.addEventListener("keydown", (event) => {
    if (!FOCUS_TARGET_BY_KEY.has(event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    FOCUS_TARGET_BY_KEY.get(event.key)(event.target)?.focus();
  });
  list.addEventListener("focusin", (event) => {
    list.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    event.target.tabIndex = 0;
  });
}

export function ensureTabStop(list) {
  if (!list.querySelector("[tabindex='0']")) list.firstElementChild?.setAttribute("tabindex", 0);
}
