// Routing by URL fragment: `#run=ID`, optionally with `&node=ID`, or with `&own` for the run's own panel.

const parseHash = () => new URLSearchParams(location.hash.slice(1));

export function getRoute() {
  const parameters = parseHash();
  return { run: parameters.get("run"), nodeId: parameters.get("node"), isRunSelected: parameters.has("own") };
}

/** Set the route's run to `runId` without adding a history entry or firing `hashchange`. */
export function replaceRunInRoute(runId) {
  const parameters = parseHash();
  parameters.set("run", runId);
  history.replaceState(null, "", `#${parameters}`);
}

export const buildRunHash = (runId) => `#${new URLSearchParams({ run: runId })}`;

/** Return the fragment that opens the panel of `nodeId`, or of the run itself if `nodeId` is `null`. */
export const buildLaneHash = (runId, nodeId) =>
  nodeId === null ? `${buildRunHash(runId)}&own` : `#${new URLSearchParams({ run: runId, node: nodeId })}`;
