/** The positions from `start` up to `stop`, in blocks of `blockSize`. A block's last point represents it. */
export class PositionRange {
  constructor({ start, stop, block_size: blockSize }) {
    this.start = start;
    this.stop = stop;
    this.blockSize = blockSize;
    this.pointCount = stop - start;
    this.blockCount = Math.ceil(this.pointCount / blockSize);
    this.isDownsampled = blockSize > 1;
  }

  /** Return the position of the point that represents a block. */
  getPosition(blockIndex) {
    return Math.min(this.start + (blockIndex + 1) * this.blockSize, this.stop) - 1;
  }

  /** Return the index of the block at an x coordinate of the plot, where each bar is centred on its position. */
  getBlockIndex(x) {
    return Math.floor((x + 0.5 - this.start) / this.blockSize);
  }
}
