// DBSCAN labels from an OPTICS ordering. This module has no state and no dependency.

export const NOISE = -1;

/**
 * Label an ordering at the distance `cut`, by the rule of optics.dbscan: a cluster starts at a core point whose
 * reachability is above the cut, and a border point joins the cluster of the core point at `borderIndex`.
 *
 * Each array has one value per block, in cluster order. `peakReachability` is the block's greatest reachability, and
 * the other values are those of its last point. The result is exact if each block is one point.
 *
 * @returns {{labels: Int32Array, clusterCount: number, noiseCount: number}} Labels count from 0.
 */
export function computeDbscanLabels({ peakReachability, coreDistance, borderDistance, borderIndex }, cut) {
  const finiteCut = Math.min(cut, Number.MAX_VALUE); // an infinite cut must not reach undefined distances
  const blockCount = coreDistance.length;
  const lastStartedCluster = new Int32Array(blockCount);
  let clusterCount = 0;
  let isStartPending = true;
  for (let index = 0; index < blockCount; index++) {
    isStartPending ||= peakReachability[index] > finiteCut;
    if (isStartPending && coreDistance[index] <= finiteCut) {
      clusterCount++;
      isStartPending = false;
    }
    lastStartedCluster[index] = clusterCount - 1;
  }

  const labels = new Int32Array(blockCount);
  let noiseCount = 0;
  for (let index = 0; index < blockCount; index++) {
    const coreIndex = coreDistance[index] <= finiteCut ? index : borderIndex[index];
    labels[index] = borderDistance[index] > finiteCut ? NOISE : lastStartedCluster[coreIndex];
    if (labels[index] === NOISE) noiseCount++;
  }
  return { labels, clusterCount, noiseCount };
}
