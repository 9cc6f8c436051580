const POINTER_GAP_PIXELS = 16;

/** Show `lines` in `element` beside the pointer, on the side where they fit in the window. */
export function showTooltip(element, lines, pointerEvent) {
  element.hidden = false;
  element.textContent = lines.join("\n");
  // At the origin, the window's edge does not wrap the text, so the size that is measured is the natural one.
  Object.assign(element.style, { left: 0, top: 0 });
  const left = computeOffset(pointerEvent.clientX, element.offsetWidth, innerWidth);
  const top = computeOffset(pointerEvent.clientY, element.offsetHeight, innerHeight);
  Object.assign(element.style, { left: `${left}px`, top: `${top}px` });
}

function computeOffset(pointerOffset, tooltipLength, windowLength) {
  const isOverflowing = pointerOffset + POINTER_GAP_PIXELS + tooltipLength > windowLength;
  return isOverflowing ? pointerOffset - POINTER_GAP_PIXELS - tooltipLength : pointerOffset + POINTER_GAP_PIXELS;
}
