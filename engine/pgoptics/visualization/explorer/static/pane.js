const MAX_PIXEL_RATIO = 2;
const MAX_CLICK_PIXELS = 4;

/** A Bokeh figure that displays one image, with conversions between its data and screen coordinates. */
export class Pane {
  /** `element` contains the figure and a `.marker`. `margins` are the figure's borders, in CSS pixels. */
  constructor({ element, bokehDocument, margins }) {
    this.element = element;
    this.marker = element.querySelector(".marker");
    this.bokehDocument = bokehDocument;
    this.margins = margins;
    this.figure = bokehDocument.roots()[0];
    this.imageSource = bokehDocument.get_model_by_name("pixels");
  }

  /** The area inside the axes, in CSS pixels from the pane's top left corner. */
  get frame() {
    const { inner_width: width, inner_height: height } = this.figure;
    return { left: this.element.clientWidth - this.margins.right - width, top: this.margins.top, width, height };
  }

  /** The image's size in device pixels, and its bounds in data coordinates. */
  get viewport() {
    const { frame } = this;
    const pixelRatio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
    const [width, height] = [frame.width, frame.height].map((length) => Math.max(1, Math.round(length * pixelRatio)));
    const { x_range: xRange, y_range: yRange } = this.figure;
    return { width, height, pixelRatio, left: xRange.start, right: xRange.end, bottom: yRange.start, top: yRange.end };
  }

  /** Convert data coordinates to CSS pixels from the pane's top left corner. */
  convertToScreen(x, y) {
    const { frame, viewport } = this;
    return {
      left: frame.left + ((x - viewport.left) / (viewport.right - viewport.left)) * frame.width,
      top: frame.top + ((viewport.top - y) / (viewport.top - viewport.bottom)) * frame.height,
    };
  }

  /** Return a pointer's data coordinates, and its offset from the frame's bottom left corner as fractions. */
  locatePointer(event) {
    const { frame, viewport } = this;
    const bounds = this.element.getBoundingClientRect();
    const xFraction = (event.clientX - bounds.left - frame.left) / frame.width;
    const yFraction = 1 - (event.clientY - bounds.top - frame.top) / frame.height;
    return {
      x: viewport.left + xFraction * (viewport.right - viewport.left),
      y: viewport.bottom + yFraction * (viewport.top - viewport.bottom),
      xFraction,
      yFraction,
      isInside: xFraction >= 0 && xFraction <= 1 && yFraction >= 0 && yFraction <= 1,
    };
  }

  showImage(image, { width, height, left, right, bottom, top }) {
    const NDArray = this.imageSource.data.image[0].constructor;
    const pixels = new NDArray(image.buffer, [height, width]);
    this.imageSource.data = { image: [pixels], x: [left], y: [bottom], dw: [right - left], dh: [top - bottom] };
  }

  showMarker(x, y) {
    const { left, top } = this.convertToScreen(x, y);
    this.marker.hidden = !Number.isFinite(left + top);
    Object.assign(this.marker.style, { left: `${left}px`, top: `${top}px` });
  }

  hideMarker() {
    this.marker.hidden = true;
  }

  /** Call `listener` after each pan, zoom or resize. */
  addViewportListener(listener) {
    const { x_range: xRange, y_range: yRange, properties } = this.figure;
    for (const emitter of [xRange, yRange, properties.inner_width, properties.inner_height]) {
      emitter.change.connect(() => listener());
    }
  }

  /**
   * Call `handleHover` with each pointer move, or with null when hovering ends, and `handleClick` with the release of
   * a press that did not move. Bokeh pans on any other press. Events on `ignoredElement` are neither.
   */
  addPointerListeners({ handleHover, handleClick, ignoredElement }) {
    const isIgnored = (event) => ignoredElement.contains(event.target);
    let pressEvent = null;
    const handlePress = (event) => {
      pressEvent = isIgnored(event) ? null : event;
    };
    const handleMove = (event) => handleHover(event.buttons || isIgnored(event) ? null : event);
    const handleRelease = (event) => {
      if (pressEvent && measureDistance(pressEvent, event) < MAX_CLICK_PIXELS) handleClick(event);
      pressEvent = null;
    };
    this.element.addEventListener("pointerdown", handlePress, { capture: true });
    this.element.addEventListener("pointermove", handleMove, { capture: true });
    this.element.addEventListener("pointerup", handleRelease, { capture: true });
    this.element.addEventListener("pointerleave", () => handleHover(null));
    this.element.addEventListener("wheel", () => handleHover(null), { capture: true, passive: true });
  }
}

function measureDistance(firstEvent, secondEvent) {
  return Math.hypot(secondEvent.clientX - firstEvent.clientX, secondEvent.clientY - firstEvent.clientY);
}
