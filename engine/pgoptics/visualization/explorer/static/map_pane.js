import { NO_POINT, rasterizeMap } from "./map_raster.js";
import { Pane } from "./pane.js";

const HIT_RADIUS_PIXELS = 9;
const ASPECT_TOLERANCE = 1e-3;

/** The map. `aspect` is the number of x units that are as long as one y unit. */
export class MapPane extends Pane {
  #pointIndexes = null;

  constructor({ points, palette, aspect, ...paneOptions }) {
    super(paneOptions);
    this.points = points;
    this.palette = palette;
    this.aspect = aspect;
  }

  drawPoints({ labels, selection, plottedIndexes }) {
    const { points, palette, viewport } = this;
    const { image, pointIndexes } = rasterizeMap(viewport, { points, palette, labels, selection, plottedIndexes });
    this.#pointIndexes = pointIndexes;
    this.showImage(image, viewport);
  }

  /** Widen the range of one axis if a resize has distorted the map. */
  restoreAspect() {
    const { viewport } = this;
    const [xUnitsPerPixel, yUnitsPerPixel] = this.#computeResolution(viewport);
    if (Math.abs(xUnitsPerPixel / yUnitsPerPixel - 1) > ASPECT_TOLERANCE) {
      this.#setViewport(viewport, Math.max(xUnitsPerPixel, yUnitsPerPixel));
    }
  }

  /** Zoom to the bounding box of `selection`, or of all points if it is null, enlarged by `paddingFactor`. */
  zoomToPoints(selection, paddingFactor) {
    const bounds = computeBoundingBox(this.points, selection);
    if (bounds === null) return;
    const unitsPerPixel = Math.max(...this.#computeResolution(bounds)) * paddingFactor;
    const [currentUnitsPerPixel] = this.#computeResolution(this.viewport);
    this.#setViewport(bounds, unitsPerPixel || currentUnitsPerPixel); // coincident points have no extent
  }

  /** Return the index of the drawn point that is nearest the pointer, or null if none is within the hit radius. */
  findBlock(event) {
    const { xFraction, yFraction, isInside } = this.locatePointer(event);
    if (!isInside) return null;
    const { width, height, pixelRatio } = this.viewport;
    const pointerColumn = Math.floor(xFraction * width);
    const pointerRow = Math.floor(yFraction * height);
    const radius = Math.ceil(HIT_RADIUS_PIXELS * pixelRatio);
    const startColumn = Math.max(pointerColumn - radius, 0);
    const stopColumn = Math.min(pointerColumn + radius, width);
    let nearestIndex = null;
    let nearestDistance = radius;
    for (let row = Math.max(pointerRow - radius, 0); row < Math.min(pointerRow + radius, height); row++) {
      for (let column = startColumn; column < stopColumn; column++) {
        const index = this.#pointIndexes[row * width + column] ?? NO_POINT; // the image may predate a resize
        const distance = Math.hypot(column - pointerColumn, row - pointerRow);
        if (index !== NO_POINT && distance < nearestDistance) {
          nearestIndex = index;
          nearestDistance = distance;
        }
      }
    }
    return nearestIndex;
  }

  markBlock(index) {
    this.showMarker(this.points.x[index], this.points.y[index]);
  }

  /** Return the x units per CSS pixel at which a box fills the frame's width, and at which it fills its height. */
  #computeResolution({ left, right, bottom, top }) {
    const { width, height } = this.frame;
    return [(right - left) / width, ((top - bottom) * this.aspect) / height];
  }

  /** Centre the map on a box, at a resolution in x units per CSS pixel. */
  #setViewport({ left, right, bottom, top }, unitsPerPixel) {
    const centreX = (left + right) / 2;
    const centreY = (bottom + top) / 2;
    const halfWidth = (unitsPerPixel * this.frame.width) / 2;
    const halfHeight = (unitsPerPixel * this.frame.height) / this.aspect / 2;
    this.figure.x_range.setv({ start: centreX - halfWidth, end: centreX + halfWidth });
    this.figure.y_range.setv({ start: centreY - halfHeight, end: centreY + halfHeight });
  }
}

function computeBoundingBox({ x, y }, selection) {
  const box = { left: Infinity, right: -Infinity, bottom: Infinity, top: -Infinity };
  for (let index = 0; index < x.length; index++) {
    if (selection && !selection[index]) continue;
    box.left = Math.min(box.left, x[index]);
    box.right = Math.max(box.right, x[index]);
    box.bottom = Math.min(box.bottom, y[index]);
    box.top = Math.max(box.top, y[index]);
  }
  return box.left > box.right ? null : box;
}
