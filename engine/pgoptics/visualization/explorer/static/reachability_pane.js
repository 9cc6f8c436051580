import { rasterizeBars } from "./bar_raster.js";
import { Pane } from "./pane.js";

const MIN_VISIBLE_POSITIONS = 5;

/** The reachability plot, its cut line and its group labels. x is a position, and y is a fraction of the height. */
export class ReachabilityPane extends Pane {
  constructor({ points, palette, groups, ...paneOptions }) {
    super(paneOptions);
    this.points = points;
    this.palette = palette;
    this.groups = groups;
    this.scale = null;
    this.cutLine = this.element.querySelector("#cut-line");
    this.groupLabels = this.element.querySelector("#group-labels");
  }

  /** The first and the last block index in view. */
  get plottedIndexes() {
    const { left, right } = this.viewport;
    return [left, right].map((x) => this.points.positions.getBlockIndex(x));
  }

  setScale(scale) {
    this.scale = scale;
    const ticks = [...scale.ticks, [Infinity, "undefined"]];
    const tickLabels = new Map(ticks.map(([distance, text]) => [scale.convertToFraction(distance), text]));
    const axis = this.bokehDocument.get_model_by_name("reachability_axis");
    axis.ticker.ticks = [...tickLabels.keys()];
    axis.setv({ axis_label: scale.axisLabel, major_label_overrides: tickLabels });
  }

  resetZoom() {
    const { positions } = this.points;
    const start = positions.start - 0.5;
    const end = start + Math.max(positions.pointCount, 1);
    const minInterval = Math.min(MIN_VISIBLE_POSITIONS, end - start);
    this.figure.x_range.setv({ start, end, bounds: [start, end], min_interval: minInterval });
  }

  drawBars({ labels, selection, cut }) {
    const { points, palette, scale, viewport, frame } = this;
    this.showImage(rasterizeBars(viewport, { points, palette, scale, labels, selection }), viewport);
    const { top } = this.convertToScreen(0, Math.min(scale.convertToFraction(cut), 1));
    Object.assign(this.cutLine.style, { left: `${frame.left}px`, width: `${frame.width}px`, top: `${top}px` });
    this.groupLabels.replaceChildren(...this.groups.map((group) => this.#createGroupLabel(group)));
  }

  /** Return the index of the block under the pointer, or null. Among several, choose the bar that ends nearest it. */
  findBlock(event) {
    const { x, y, isInside } = this.locatePointer(event);
    if (!isInside) return null;
    const { positions, reachability } = this.points;
    const halfPixel = (this.viewport.right - this.viewport.left) / this.frame.width / 2;
    const firstIndex = Math.max(positions.getBlockIndex(x - halfPixel), 0);
    const lastIndex = Math.min(positions.getBlockIndex(x + halfPixel), positions.blockCount - 1);
    const measureOffset = (index) => Math.abs(this.scale.convertToFraction(reachability[index]) - y);
    let nearestIndex = null;
    for (let index = firstIndex; index <= lastIndex; index++) {
      if (nearestIndex === null || measureOffset(index) < measureOffset(nearestIndex)) nearestIndex = index;
    }
    return nearestIndex;
  }

  markBlock(index) {
    const { positions, reachability } = this.points;
    this.showMarker(positions.getPosition(index), this.scale.convertToFraction(reachability[index]));
  }

  #createGroupLabel({ value, start, stop }) {
    const { frame } = this;
    const clampToFrame = (offset) => Math.min(Math.max(offset, frame.left), frame.left + frame.width);
    const [left, right] = [start, stop].map((position) => clampToFrame(this.convertToScreen(position - 0.5, 0).left));
    const label = Object.assign(document.createElement("span"), { textContent: value, title: value });
    Object.assign(label.style, { left: `${left}px`, width: `${right - left}px` });
    return label;
  }
}
