// The reachability plot as an image: a Uint32Array of RGBA pixels, with the bottom row first.

const MIN_SEPARATED_BAR_PIXELS = 8;

/** Draw the maximum, mean and minimum reachability of each pixel column, in the colour of its majority label. */
export function rasterizeBars(viewport, { points, palette, scale, labels, selection }) {
  const { width, height, left, right, bottom, top } = viewport;
  const { positions } = points;
  const image = new Uint32Array(width * height);
  const getRow = (fraction) => Math.min(height, Math.round(((fraction - bottom) / (top - bottom)) * height));
  const getBarTop = (distance) => getRow(scale.convertToFraction(distance));
  const fillColumn = (column, startRow, stopRow, colour) => {
    for (let row = startRow; row < stopRow; row++) image[row * width + column] = colour;
  };
  const baselineRow = getRow(0);
  const undefinedBandRow = getRow(scale.undefinedBandStart);
  const labelBandRow = getRow(bottom * 0.3);
  const positionsPerColumn = (right - left) / width;
  const areBarsSeparated = positions.blockSize / positionsPerColumn >= MIN_SEPARATED_BAR_PIXELS;

  for (let column = 0; column < width; column++) {
    const leftIndex = positions.getBlockIndex(left + column * positionsPerColumn);
    const rightIndex = positions.getBlockIndex(left + (column + 1) * positionsPerColumn);
    if (areBarsSeparated && rightIndex > leftIndex) continue;
    const start = Math.max(leftIndex, 0);
    const stop = Math.min(Math.max(rightIndex, leftIndex + 1), positions.blockCount);
    if (start >= stop) continue;

    const summary = summarizeBlocks(points, labels, selection, start, stop);
    const colourIndex = palette.getColourIndex(summary.label);
    const getColour = (tints) => (summary.isSelected ? tints : palette.faded)[colourIndex];
    fillColumn(column, 0, labelBandRow, getColour(palette.solid));
    if (summary.hasUndefined) {
      fillColumn(column, baselineRow, undefinedBandRow, summary.hasDefined ? palette.grid : getColour(palette.pale));
      fillColumn(column, undefinedBandRow, height, palette.text);
    }
    if (summary.hasDefined) {
      fillColumn(column, baselineRow, getBarTop(summary.maximum), getColour(palette.pale));
      fillColumn(column, baselineRow, getBarTop(summary.mean), getColour(palette.soft));
      fillColumn(column, baselineRow, getBarTop(summary.minimum), getColour(palette.solid));
    }
  }
  return image;
}

/** Aggregate the blocks from `start` up to `stop`. The label is chosen by the Boyer-Moore majority vote. */
function summarizeBlocks(points, labels, selection, start, stop) {
  const { reachability, minReachability, maxReachability, peakReachability } = points;
  let minimum = Infinity;
  let maximum = 0;
  let sum = 0;
  let definedCount = 0;
  let label = null;
  let voteCount = 0;
  let hasUndefined = false;
  let isSelected = selection === null;
  for (let index = start; index < stop; index++) {
    if (voteCount === 0) label = labels[index];
    voteCount += label === labels[index] ? 1 : -1;
    hasUndefined ||= peakReachability[index] === Infinity;
    isSelected ||= selection[index] === 1;
    if (!Number.isNaN(maxReachability[index])) {
      minimum = Math.min(minimum, minReachability[index]);
      maximum = Math.max(maximum, maxReachability[index]);
      sum += Math.min(reachability[index], maxReachability[index]);
      definedCount++;
    }
  }
  return { minimum, maximum, mean: sum / definedCount, label, hasDefined: definedCount > 0, hasUndefined, isSelected };
}
