// A selection is a Uint8Array that holds 1 for each selected block.

/** Select the blocks that have `label`. */
export function selectCluster(labels, label) {
  return Uint8Array.from(labels, (blockLabel) => blockLabel === label);
}

/** Select the valley around block `index`, bounded by reachabilities above both `level` and the block's own. */
export function selectValley(peakReachability, index, level) {
  const boundaryReachability = Math.min(Math.max(level, peakReachability[index]), Number.MAX_VALUE);
  const blockCount = peakReachability.length;
  let start = index;
  let stop = index + 1;
  while (start > 0 && peakReachability[start] <= boundaryReachability) start--;
  while (stop < blockCount && peakReachability[stop] <= boundaryReachability) stop++;
  return new Uint8Array(blockCount).fill(1, start, stop);
}
