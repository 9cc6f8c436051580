// Colours as 32-bit pixels, whose bytes in memory are red, green, blue and alpha.

import { NOISE } from "./dbscan.js";

/** `solid`, `soft`, `pale` and `faded` are increasingly light tints, each indexed by `getColourIndex`. */
export class Palette {
  constructor({ clusters, noise, text, grid }) {
    const buildTints = (whiteFraction) => [...clusters, noise].map((colour) => encodePixel(colour, whiteFraction));
    this.clusterColourCount = clusters.length;
    this.solid = buildTints(0);
    this.soft = buildTints(0.22);
    this.pale = buildTints(0.6);
    this.faded = buildTints(0.82);
    this.text = encodePixel(text, 0);
    this.grid = encodePixel(grid, 0);
  }

  getColourIndex(label) {
    return label === NOISE ? this.clusterColourCount : label % this.clusterColourCount;
  }
}

function encodePixel(hexColour, whiteFraction) {
  const [red, green, blue] = [1, 3, 5]
    .map((offset) => parseInt(hexColour.slice(offset, offset + 2), 16))
    .map((channel) => channel + (255 - channel) * whiteFraction);
  return ((255 << 24) | (blue << 16) | (green << 8) | red) >>> 0;
}
