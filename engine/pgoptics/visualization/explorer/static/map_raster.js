// The map as an image: a Uint32Array of RGBA pixels, with the bottom row first.

import { NOISE } from "./dbscan.js";

export const NO_POINT = -1;

// Layers are drawn in ascending order. 0 marks an empty pixel.
const FADED_NOISE = 1;
const FADED_CLUSTER = 2;
const SOLID_NOISE = 3;
const SOLID_CLUSTER = 4;
const LAYERS = [FADED_NOISE, FADED_CLUSTER, SOLID_NOISE, SOLID_CLUSTER];
const NOISE_RADIUS_FACTOR = 0.8;

/**
 * Draw a dot per point. Points outside `selection` are faded or, if it is null, those outside the inclusive
 * `plottedIndexes`. Also return the index of the topmost point at each pixel, or NO_POINT.
 */
export function rasterizeMap(viewport, { points, palette, labels, selection, plottedIndexes }) {
  const { width, height, pixelRatio } = viewport;
  const { pointIndexes, pixelLayers, visibleCount } = assignPixels(viewport, points, labels, selection, plottedIndexes);
  const pixelsByLayer = Object.fromEntries(LAYERS.map((layer) => [layer, []]));
  for (let pixel = 0; pixel < pixelLayers.length; pixel++) {
    if (pixelLayers[pixel]) pixelsByLayer[pixelLayers[pixel]].push(pixel);
  }

  const image = new Uint32Array(width * height);
  const densityRadius = (Math.min(width, height) / pixelRatio) * 0.055 * visibleCount ** -0.3;
  const radius = pixelRatio * Math.min(6, Math.max(0.7, densityRadius));
  for (const layer of LAYERS) {
    const tints = layer < SOLID_NOISE ? palette.faded : palette.solid;
    const isNoise = layer === FADED_NOISE || layer === SOLID_NOISE;
    const centres = pixelsByLayer[layer];
    const colours = centres.map((pixel) => tints[palette.getColourIndex(labels[pointIndexes[pixel]])] & 0xffffff);
    drawDots(image, width, centres, colours, isNoise ? radius * NOISE_RADIUS_FACTOR : radius);
  }
  return { image, pointIndexes };
}

/** Keep one point per pixel, so that the cost of drawing does not grow with the number of points that share it. */
function assignPixels({ width, height, left, right, bottom, top }, { x, y }, labels, selection, plottedIndexes) {
  const columnsPerUnit = width / (right - left);
  const rowsPerUnit = height / (top - bottom);
  const pointIndexes = new Int32Array(width * height).fill(NO_POINT);
  const pixelLayers = new Uint8Array(width * height);
  const [firstPlotted, lastPlotted] = plottedIndexes;
  let visibleCount = 0;
  for (let index = 0; index < x.length; index++) {
    const column = Math.floor((x[index] - left) * columnsPerUnit);
    const row = Math.floor((y[index] - bottom) * rowsPerUnit);
    const isVisible = column >= 0 && column < width && row >= 0 && row < height;
    if (!isVisible) continue;
    const pixel = row * width + column;
    const isSolid = selection ? selection[index] === 1 : index >= firstPlotted && index <= lastPlotted;
    const layer = getLayer(isSolid, labels[index]);
    if (layer >= pixelLayers[pixel]) {
      pixelLayers[pixel] = layer;
      pointIndexes[pixel] = index;
    }
    visibleCount++;
  }
  return { pointIndexes, pixelLayers, visibleCount };
}

function getLayer(isSolid, label) {
  if (label === NOISE) return isSolid ? SOLID_NOISE : FADED_NOISE;
  return isSolid ? SOLID_CLUSTER : FADED_CLUSTER;
}

function drawDots(image, width, centres, colours, radius) {
  for (const [columnOffset, rowOffset, alpha] of buildDotMask(radius)) {
    for (let index = 0; index < centres.length; index++) {
      const column = (centres[index] % width) + columnOffset;
      const pixel = centres[index] + rowOffset * width + columnOffset;
      const isInside = column >= 0 && column < width && pixel >= 0 && pixel < image.length;
      if (isInside && alpha >= image[pixel] >>> 24) image[pixel] = colours[index] | (alpha << 24);
    }
  }
}

/** Return the pixels of an antialiased disc, each as [columnOffset, rowOffset, alpha]. */
function buildDotMask(radius) {
  const mask = [];
  for (let rowOffset = -Math.ceil(radius); rowOffset <= radius + 1; rowOffset++) {
    for (let columnOffset = -Math.ceil(radius); columnOffset <= radius + 1; columnOffset++) {
      const coverage = Math.min(1, radius + 0.5 - Math.hypot(columnOffset, rowOffset));
      if (coverage > 0.1) mask.push([columnOffset, rowOffset, Math.round(255 * coverage)]);
    }
  }
  return mask;
}
