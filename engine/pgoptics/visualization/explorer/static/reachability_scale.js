/** Converts between a distance and the fraction of the plot's height that its bar fills. */
export class ReachabilityScale {
  /** `undefinedBandStart` is the fraction above which only undefined reachabilities are drawn. */
  constructor({ is_log: isLog, bottom, top, axis_label: axisLabel, ticks }, undefinedBandStart) {
    Object.assign(this, { isLog, bottom, top, axisLabel, ticks, undefinedBandStart });
  }

  convertToFraction(distance) {
    if (distance === Infinity) return (1 + this.undefinedBandStart) / 2;
    if (!this.isLog) return Math.max(0, distance / this.top);
    return Math.max(0, Math.log(distance / this.bottom) / Math.log(this.top / this.bottom));
  }

  convertToDistance(fraction) {
    if (fraction <= 0) return 0;
    return this.isLog ? this.bottom * (this.top / this.bottom) ** fraction : this.top * fraction;
  }
}
