// The page's state, and the event handlers that change it. Users' text enters the page only through textContent.

import { NOISE } from "./dbscan.js";
import { selectCluster, selectValley } from "./selection.js";
import { showTooltip } from "./tooltip.js";

const CUT_STEP_BY_KEY = { ArrowUp: 0.01, ArrowDown: -0.01, PageUp: 0.1, PageDown: -0.1 }; // of the plot's height
const CUT_SIGNIFICANT_DIGITS = 3;
const FULL_MAP_PADDING = 1.08;
const SELECTION_PADDING = 1.6;

const getElement = (id) => document.getElementById(id);
const formatInteger = (value) => value.toLocaleString("en-US");

export class Explorer {
  #method = null;
  #cut = null;
  #labels = null;
  #selection = null;
  #isRedrawPending = false;

  /** `mapPane` is null if the run has no map. `scales` has a `linear` and a `log` ReachabilityScale. */
  constructor({ dataSource, plotPane, mapPane, scales, methods, unit }) {
    Object.assign(this, { dataSource, plotPane, mapPane, scales, methods, unit });
    this.points = dataSource.points;
    this.panes = mapPane ? [plotPane, mapPane] : [plotPane];
  }

  /** Draw the initial view, and then start to handle events. */
  async showInitialView({ method, cut, isLogScale }) {
    getElement("unit").textContent = this.unit;
    this.#setScale(isLogScale);
    await this.#setExtraction(method, cut);
    this.#addControlListeners();
    this.#addCutLineListeners();
    this.#addPaneListeners();
    this.#resetView();
  }

  async #setExtraction(method, cut) {
    const { labels, ...counts } = await this.dataSource.fetchLabels(method, cut);
    this.#method = method;
    this.#cut = cut;
    this.#labels = labels;
    this.#showCounts(counts);
    this.#showSnippets();
    this.#updateControls();
    this.#selectBlock(null);
  }

  #setCutFraction(fraction) {
    const { scale } = this.plotPane;
    const distance = scale.convertToDistance(Math.min(fraction, scale.undefinedBandStart));
    const cut = this.dataSource.snapCut(Number(distance.toPrecision(CUT_SIGNIFICANT_DIGITS)));
    if (cut !== this.#cut || this.#method !== "dbscan") this.#setExtraction("dbscan", cut);
  }

  #setScale(isLogScale) {
    this.plotPane.setScale(isLogScale ? this.scales.log : this.scales.linear);
    getElement("log-scale").checked = isLogScale;
  }

  /** Select the cluster of block `index` or, if the block is noise, its valley below `level`. Null selects nothing. */
  #selectBlock(index, level = 0) {
    if (index === null) this.#selection = null;
    else if (this.#labels[index] === NOISE) this.#selection = selectValley(this.points.peakReachability, index, level);
    else this.#selection = selectCluster(this.#labels, this.#labels[index]);
    getElement("selection").textContent = index === null ? "" : this.#describeSelection(this.#labels[index]);
    this.#redrawPanes();
  }

  #resetView() {
    this.plotPane.resetZoom();
    this.mapPane?.zoomToPoints(null, FULL_MAP_PADDING);
    this.#selectBlock(null);
  }

  #scheduleRedraw() {
    if (!this.#isRedrawPending) requestAnimationFrame(() => this.#isRedrawPending && this.#redrawPanes());
    this.#isRedrawPending = true;
  }

  #redrawPanes() {
    this.mapPane?.restoreAspect(); // first, because it can schedule a redraw that this one makes redundant
    this.#isRedrawPending = false;
    const labels = this.#labels;
    const selection = this.#selection;
    this.plotPane.drawBars({ labels, selection, cut: this.#cut });
    this.mapPane?.drawPoints({ labels, selection, plottedIndexes: this.plotPane.plottedIndexes });
  }

  #showCounts({ clusterCount, noiseCount }) {
    const noisePercent = (100 * noiseCount) / Math.max(this.points.positions.pointCount, 1);
    getElement("cluster-count").textContent = formatInteger(clusterCount);
    getElement("noise-count").textContent = formatInteger(noiseCount);
    getElement("noise-percent").textContent = `${noisePercent.toFixed(1)}%`;
  }

  #showSnippets() {
    const { sql, plot_command: plotCommand, extract_command: extractCommand } = this.methods[this.#method];
    getElement("sql").textContent = sql.join(this.#cut === Infinity ? "'Infinity'" : this.#cut);
    getElement("plot-command").textContent = plotCommand.join(this.#cut);
    getElement("extract-command").textContent = extractCommand.join(this.#cut);
  }

  #updateControls() {
    for (const method in this.methods) getElement(method).setAttribute("aria-pressed", method === this.#method);
    getElement("cut-input").value = this.#cut === Infinity ? "" : this.#cut;
    const { cutLine } = this.plotPane;
    cutLine.firstChild.textContent = `↕ ${this.#formatDistance(this.#cut)}`;
    cutLine.classList.toggle("inactive", this.#method !== "dbscan");
    cutLine.setAttribute("aria-valuenow", this.#cut);
  }

  #showHoveredBlock(index, event) {
    if (index === null) {
      getElement("tooltip").hidden = true;
      for (const pane of this.panes) pane.hideMarker();
    } else {
      showTooltip(getElement("tooltip"), this.#describeBlock(index), event);
      for (const pane of this.panes) pane.markBlock(index);
    }
  }

  #describeBlock(index) {
    const { positions, keys, reachability, coreDistance } = this.points;
    const describeDistance = (distance) => (distance === Infinity ? "undefined" : this.#formatDistance(distance));
    const labelText = this.#describeLabel(this.#labels[index], "in a cluster");
    return [
      `key ${keys[index]}`,
      `position ${formatInteger(positions.getPosition(index))}, ${labelText}`,
      `reachability ${describeDistance(reachability[index])}`,
      `core distance ${describeDistance(coreDistance[index])}`,
    ];
  }

  #describeSelection(label) {
    const { blockSize, isDownsampled } = this.points.positions;
    const pointCount = this.#selection.reduce((sum, flag) => sum + flag, 0) * blockSize;
    const name = label === NOISE ? "this valley" : this.#describeLabel(label, "this cluster");
    const noun = pointCount === 1 ? "point" : "points";
    return `${name}: ${isDownsampled ? "about " : ""}${formatInteger(pointCount)} ${noun}`;
  }

  #describeLabel(label, textWithoutId) {
    if (label === NOISE) return "noise";
    // A cut's ids count from position 0, so they equal those of SQL only if the page has every point from there on.
    const { start, isDownsampled } = this.points.positions;
    return this.#method === "dbscan" && (isDownsampled || start > 0) ? textWithoutId : `cluster ${label}`;
  }

  #formatDistance(distance) {
    return `${distance.toLocaleString("en-US", { maximumSignificantDigits: 6 })} ${this.unit}`.trim();
  }

  #addControlListeners() {
    for (const [method, { caption }] of Object.entries(this.methods)) {
      const button = Object.assign(getElement(method), { hidden: false, textContent: caption });
      button.addEventListener("click", () => this.#setExtraction(method, this.#cut));
    }
    getElement("cut-input").addEventListener("change", ({ target }) => {
      this.#setExtraction("dbscan", target.value === "" ? this.#cut : this.dataSource.snapCut(target.valueAsNumber));
    });
    getElement("log-scale").addEventListener("change", ({ target }) => {
      this.#setScale(target.checked);
      this.#redrawPanes();
    });
    getElement("reset").addEventListener("click", () => this.#resetView());
    addEventListener("keydown", (event) => event.key === "Escape" && this.#resetView());
  }

  #addCutLineListeners() {
    const { plotPane } = this;
    const { cutLine } = plotPane;
    cutLine.addEventListener("pointerdown", (event) => cutLine.setPointerCapture(event.pointerId));
    cutLine.addEventListener("pointermove", (event) => {
      if (cutLine.hasPointerCapture(event.pointerId)) this.#setCutFraction(plotPane.locatePointer(event).y);
    });
    cutLine.addEventListener("keydown", (event) => {
      const step = CUT_STEP_BY_KEY[event.key];
      if (!step) return;
      event.preventDefault();
      this.#setCutFraction(plotPane.scale.convertToFraction(this.#cut) + step);
    });
  }

  #addPaneListeners() {
    for (const pane of this.panes) {
      pane.addViewportListener(() => this.#scheduleRedraw());
      pane.addPointerListeners({
        handleHover: (event) => this.#showHoveredBlock(event && pane.findBlock(event), event),
        handleClick: (event) => (pane === this.plotPane ? this.#handlePlotClick(event) : this.#handleMapClick(event)),
        ignoredElement: this.plotPane.cutLine,
      });
    }
  }

  #handlePlotClick(event) {
    const { plotPane } = this;
    this.#showHoveredBlock(null);
    this.#selectBlock(plotPane.findBlock(event), plotPane.scale.convertToDistance(plotPane.locatePointer(event).y));
    if (this.#selection) this.mapPane?.zoomToPoints(this.#selection, SELECTION_PADDING);
  }

  #handleMapClick(event) {
    this.#selectBlock(this.mapPane.findBlock(event));
  }
}
