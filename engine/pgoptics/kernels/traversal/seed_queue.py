"""The seed queue: a priority queue of sites, ordered by reachability and then by key.

It is a tournament tree. A seed keeps one slot while it is queued, and each match above the slots holds the winner of
its two children. Replaying the matches after a removal needs no branch, which makes this faster than a binary heap.
"""

from typing import NamedTuple

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel, signed, unsigned
from pgoptics.kernels.primitives.intrinsics import is_pair_less, select_branchless
from pgoptics.runtime.allocator import Array, ArrayAllocator

NO_SLOT = 0
ROOT_MATCH = 1
EMPTY = np.iinfo(np.int64).max  # the `reachability_bits` of a match without a seed

# The bits of a non-negative float64 have the same order as its value. A key's sign bit is flipped to compare unsigned.
_MATCH_DTYPE = np.dtype([("reachability_bits", np.int64), ("key_bits", np.int64), ("slot", np.int64)])
# `site` is the site's first node, `node` is its next unprocessed one, and `predecessor` is a position.
_SEED_DTYPE = np.dtype([("site", np.int32), ("node", np.int32), ("predecessor", np.int32), ("next_free", np.int32)])
_SIGN_BIT = -1 << 63


class SeedQueue(NamedTuple):
    """A tournament tree whose capacity is a power of two."""

    matches: Array
    """_MATCH_DTYPE (2 * capacity,): the children of match m are 2m and 2m + 1, and the second half holds the slots."""
    slots: Array
    """_SEED_DTYPE (capacity,). Slot 0 holds no seed: it is the head of the free list."""


def allocate_seed_queue(capacity: int, allocator: ArrayAllocator, previous: SeedQueue | None = None) -> SeedQueue:
    """Allocate a queue that holds the seeds of `previous` in the same slots. `capacity` must be a power of two."""
    queue = SeedQueue(
        matches=allocator.allocate_zeros(2 * capacity, _MATCH_DTYPE),
        slots=allocator.allocate_zeros(capacity, _SEED_DTYPE),
    )
    queue.matches["reachability_bits"] = EMPTY
    if previous is not None:
        previous_capacity = len(previous.slots)
        queue.slots[:previous_capacity] = previous.slots
        queue.matches[capacity : capacity + previous_capacity] = previous.matches[previous_capacity:]
    _rebuild_queue(queue)
    return queue


@compile_kernel
def _rebuild_queue(queue: SeedQueue) -> None:
    """Rebuild the free list and every match from the slots."""
    matches = queue.matches
    capacity = len(queue.slots)
    queue.slots[0].next_free = NO_SLOT
    for slot in range(capacity - 1, 0, -1):
        if matches[capacity + slot].reachability_bits == EMPTY:
            _release_slot(queue, slot)
    for index in range(capacity - 1, 0, -1):
        left, right = matches[2 * index], matches[2 * index + 1]
        is_left_less = is_pair_less(left.reachability_bits, left.key_bits, right.reachability_bits, right.key_bits)
        matches[index] = left if is_left_less else right


@compile_inline
def _release_slot(queue: SeedQueue, slot: int) -> None:
    queue.slots[unsigned(slot)].next_free = queue.slots[0].next_free
    queue.slots[0].next_free = slot


@compile_inline
def acquire_slot(queue: SeedQueue) -> int:
    """Remove a slot from the free list, which must not be empty, and return it."""
    slot = signed(queue.slots[0].next_free)
    queue.slots[0].next_free = queue.slots[unsigned(slot)].next_free
    return slot


@compile_inline
def get_seed_reachability(queue: SeedQueue, slot: int) -> float:
    """Return the reachability of the seed in `slot`."""
    return signed(queue.matches[unsigned(len(queue.slots) + slot)].reachability_bits).view(np.float64)


@compile_inline
def get_seed_key(queue: SeedQueue, slot: int) -> int:
    """Return the key of the seed in `slot`."""
    return queue.matches[unsigned(len(queue.slots) + slot)].key_bits ^ _SIGN_BIT


@compile_inline
def promote_seed(queue: SeedQueue, slot: int, reachability: float, key: int) -> None:
    """Set the priority of a newly acquired slot, or lower the reachability of a queued seed."""
    reachability_bits = np.float64(reachability).view(np.int64)
    key_bits = key ^ _SIGN_BIT
    index = unsigned(len(queue.slots) + slot)
    while index:
        match = queue.matches[index]
        if not is_pair_less(reachability_bits, key_bits, match.reachability_bits, match.key_bits):
            break
        match.reachability_bits, match.key_bits, match.slot = reachability_bits, key_bits, slot
        index >>= unsigned(1)


@compile_inline
def remove_seed(queue: SeedQueue, slot: int) -> None:
    """Release `slot`, and replay the matches from it to the root."""
    _release_slot(queue, slot)
    reachability_bits, key_bits = EMPTY, 0
    index = unsigned(len(queue.slots) + slot)
    while index:
        match, sibling = queue.matches[index], queue.matches[index ^ unsigned(1)]
        match.reachability_bits, match.key_bits, match.slot = reachability_bits, key_bits, slot
        is_sibling_less = is_pair_less(sibling.reachability_bits, sibling.key_bits, reachability_bits, key_bits)
        reachability_bits = select_branchless(is_sibling_less, sibling.reachability_bits, reachability_bits)
        key_bits = select_branchless(is_sibling_less, sibling.key_bits, key_bits)
        slot = select_branchless(is_sibling_less, sibling.slot, slot)
        index >>= unsigned(1)
