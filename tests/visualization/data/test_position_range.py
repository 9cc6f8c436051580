import pytest

from pgoptics.visualization.data.position_range import PositionRange


@pytest.mark.parametrize(
    ("start", "stop", "max_block_count", "expected_boundaries"),
    [(0, 0, 5, [0]), (0, 3, 5, [0, 1, 2, 3]), (10, 20, 5, [10, 12, 14, 16, 18, 20]), (10, 21, 5, [10, 13, 16, 19, 21])],
)
def test_split_into_blocks_covers_range(start, stop, max_block_count, expected_boundaries):
    positions = PositionRange(start, stop).split_into_blocks(max_block_count)
    assert positions.block_boundaries.tolist() == expected_boundaries
    assert positions.block_count == len(expected_boundaries) - 1
    assert positions.is_downsampled == (stop - start > max_block_count)
