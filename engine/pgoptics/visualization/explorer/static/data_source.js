// The explorer reads points and labels only through a DataSource.

import { computeDbscanLabels } from "./dbscan.js";
import { PositionRange } from "./position_range.js";

/**
 * @typedef {object} Points Each array has one value per block, in cluster order.
 * @property {PositionRange} positions
 * @property {string[]} keys
 * @property {Float64Array} reachability Infinity where it is undefined.
 * @property {Float64Array} coreDistance Infinity where it is undefined.
 * @property {Float64Array} minReachability Of the block's defined values, or NaN if it has none.
 * @property {Float64Array} maxReachability Of the block's defined values, or NaN if it has none.
 * @property {Float64Array} peakReachability Of all the block's values, so Infinity if one is undefined.
 * @property {Float64Array} [x] The map coordinate.
 * @property {Float64Array} [y]
 *
 * @typedef {object} DataSource
 * @property {Points} points
 * @property {(distance: number) => number} snapCut Return the nearest cut that `fetchLabels` accepts.
 * @property {(method: string, cut: number) => Promise<{labels: Int32Array, clusterCount: number, noiseCount: number}>}
 *   fetchLabels Return a label per block, and the exact counts for all points.
 */

/** A DataSource for the data that is embedded in the page: `EmbeddedData` of payload.py. */
export class EmbeddedDataSource {
  #eps;
  #labelCounts;
  #arrays;

  static async decodePayload(data) {
    const arrays = {};
    for (const [name, text] of Object.entries(data.arrays)) {
      arrays[name] = new Float64Array(await decompressText(text).arrayBuffer());
    }
    return new EmbeddedDataSource(data, await decompressText(data.keys).json(), arrays);
  }

  constructor(data, keys, arrays) {
    this.#eps = Number(data.eps);
    this.#labelCounts = data.label_counts;
    this.#arrays = arrays;
    const positions = new PositionRange(data.positions);
    const { reachability, core_distance: coreDistance, x, y } = arrays;
    this.points = { positions, keys, reachability, coreDistance, x, y, ...getReachabilityBounds(positions, arrays) };
  }

  snapCut(distance) {
    const cut = Math.max(0, Math.min(distance, this.#eps));
    if (!this.points.positions.isDownsampled) return cut;
    return this.#arrays.cut_levels.reduce((nearest, level) =>
      Math.abs(level - cut) <= Math.abs(nearest - cut) ? level : nearest,
    );
  }

  async fetchLabels(method, cut) {
    if (method === "dbscan") return this.#computeCutLabels(cut);
    const { cluster_count: clusterCount, noise_count: noiseCount } = this.#labelCounts[method];
    return { labels: Int32Array.from(this.#arrays[`${method}_labels`]), clusterCount, noiseCount };
  }

  #computeCutLabels(cut) {
    const { positions, peakReachability, coreDistance } = this.points;
    const { border_distance: borderDistance, border_index: borderIndex } = this.#arrays;
    const result = computeDbscanLabels({ peakReachability, coreDistance, borderDistance, borderIndex }, cut);
    if (!positions.isDownsampled) return result;
    // The labels of blocks are approximate, so the counts are those that the database computed for this cut.
    const { cut_levels: cutLevels, cluster_counts: clusterCounts, noise_counts: noiseCounts } = this.#arrays;
    const cutIndex = cutLevels.indexOf(cut);
    return { labels: result.labels, clusterCount: clusterCounts[cutIndex], noiseCount: noiseCounts[cutIndex] };
  }
}

function getReachabilityBounds(positions, arrays) {
  if (!positions.isDownsampled) {
    const definedValues = arrays.reachability.map((distance) => (distance < Infinity ? distance : NaN));
    return { minReachability: definedValues, maxReachability: definedValues, peakReachability: arrays.reachability };
  }
  const { min_reachability: minReachability, max_reachability: maxReachability } = arrays;
  const peakReachability = maxReachability.map((value, index) => (arrays.undefined_counts[index] ? Infinity : value));
  return { minReachability, maxReachability, peakReachability };
}

/** Return a Response with the content of base64-encoded zlib data. */
function decompressText(text) {
  const binaryString = atob(text);
  const bytes = new Uint8Array(binaryString.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binaryString.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}
