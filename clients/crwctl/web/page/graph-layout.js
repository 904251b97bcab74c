// Layered graph layout. A node's layer is below those of all its dependencies, and a wide layer wraps.

export const CARD_SIZE = { width: 198, height: 84 };
const GAP_PX = { column: 12, row: 12, layer: 32 };
const MARGIN_PX = 14;

/** Sort `nodes` into layers with Kahn's algorithm. */
function buildLayers(nodes, columnCount) {
  const successors = new Map(nodes.map((node) => [node.id, []]));
  const inDegrees = new Map();
  for (const node of nodes) {
    const predecessorIds = node.after.filter((id) => successors.has(id));
    for (const id of predecessorIds) successors.get(id).push(node);
    inDegrees.set(node, predecessorIds.length);
  }
  const layers = [];
  let layer = nodes.filter((node) => inDegrees.get(node) === 0);
  // If the first layer would wrap, its isolated nodes go last, so that no edge passes behind them.
  const isIsolated = (root) => !successors.get(root.id).length;
  const isolatedNodes = layer.length > columnCount ? layer.filter(isIsolated) : [];
  if (isolatedNodes.length) layer = layer.filter((node) => !isIsolated(node));
  while (layer.length) {
    layers.push(layer);
    const nextLayer = [];
    for (const successor of layer.flatMap((node) => successors.get(node.id))) {
      inDegrees.set(successor, inDegrees.get(successor) - 1);
      if (inDegrees.get(successor) === 0) nextLayer.push(successor);
    }
    layer = nextLayer;
  }
  // An updated plan can contradict the design that it is about to replace, which creates a temporary cycle.
  const cyclicNodes = nodes.filter((node) => inDegrees.get(node) > 0);
  return [...layers, cyclicNodes, isolatedNodes].filter((layerNodes) => layerNodes.length);
}

/** Return the top-left `positions` of the cards, by node id in reading order, and the total `height`. */
export function computeLayout(nodes, width) {
  const columnWidth = CARD_SIZE.width + GAP_PX.column;
  const rowHeight = CARD_SIZE.height + GAP_PX.row;
  const columnCount = Math.max(1, Math.floor((width - 2 * MARGIN_PX + GAP_PX.column) / columnWidth));
  const positions = new Map();
  // Sorting a layer by the mean x of each node's predecessors reduces edge crossings.
  const computeBarycenter = (node) => {
    const xValues = node.after.filter((id) => positions.has(id)).map((id) => positions.get(id).x);
    return xValues.reduce((sum, x) => sum + x, 0) / (xValues.length || 1);
  };
  let y = MARGIN_PX;
  for (const layer of buildLayers(nodes, columnCount)) {
    const barycenters = new Map(layer.map((node) => [node, computeBarycenter(node)]));
    layer.sort((a, b) => barycenters.get(a) - barycenters.get(b));
    const left = (width - Math.min(columnCount, layer.length) * columnWidth + GAP_PX.column) / 2;
    layer.forEach((node, index) => {
      const [row, column] = [Math.floor(index / columnCount), index % columnCount];
      positions.set(node.id, { x: left + column * columnWidth, y: y + row * rowHeight });
    });
    y += Math.ceil(layer.length / columnCount) * rowHeight - GAP_PX.row + GAP_PX.layer;
  }
  return { positions, height: Math.max(0, y - GAP_PX.layer + MARGIN_PX) };
}

/** Return SVG path data for an arrow between two cards. A long vertical edge curves around other cards. */
export function buildEdgePath(from, to) {
  const [x1, y1] = [from.x + CARD_SIZE.width / 2, from.y + CARD_SIZE.height];
  const [x2, y2] = [to.x + CARD_SIZE.width / 2, to.y - 1];
  // The offsets of the Bézier control points.
  const dy = Math.min((y2 - y1) * 0.6, CARD_SIZE.height);
  const dx = x1 === x2 && y2 - y1 > GAP_PX.layer ? CARD_SIZE.width * 0.76 : 0;
  return `M${x1} ${y1}C${x1 + dx} ${y1 + dy} ${x2 + dx} ${y2 - dy} ${x2} ${y2 - 4}v4m-4 -5l4 5l4 -5`;
}
