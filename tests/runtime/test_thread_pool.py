import threading
import time

import pytest

from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.thread_pool import ThreadPool


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("count", [0, 1, 7, 100])
def test_map_ranges_partitions_the_count_in_order(size, count):
    ranges = ThreadPool(size).map_ranges(range, count, 7)
    assert [index for part in ranges for index in part] == list(range(count))
    assert all(0 < len(part) <= 7 for part in ranges)


def test_max_concurrency_overrides_the_pool_size():
    barrier = threading.Barrier(3, timeout=30)
    assert sorted(ThreadPool(1).map_tasks(lambda _: barrier.wait(), range(3), max_concurrency=3)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("method", "failing_thread"), [("map_tasks", "worker"), ("compute_tasks", "worker"), ("compute_tasks", "caller")]
)
def test_task_failure_cancels_the_pool_and_waits_for_running_tasks(method, failing_thread):
    caller, barrier, parent = threading.current_thread(), threading.Barrier(2, timeout=30), CancellationToken()
    pool, started, finished, failure_lock = ThreadPool(2, parent), [], [], threading.Lock()

    def run_task(task):
        started.append(task)
        barrier.wait()
        is_caller = threading.current_thread() is caller
        if is_caller == (failing_thread == "caller") and failure_lock.acquire(blocking=False):
            raise KeyError(task)
        time.sleep(0.2)
        finished.append(task)

    with pytest.raises(KeyError):
        getattr(pool, method)(run_task, range(50))
    assert (len(started), len(finished)) == (2, 1)
    assert (pool.cancellation.reason is None, parent.reason is None) == (False, True)


@pytest.mark.parametrize("method", ["map_tasks", "compute_tasks"])
def test_exception_in_on_poll_stops_the_tasks(method):
    finished = []

    def raise_interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        getattr(ThreadPool(2, on_poll=raise_interrupt), method)(
            lambda _: finished.append(time.sleep(0.01)), range(1000)
        )
    assert len(finished) < 1000


def test_cancellation_reason_replaces_the_error_that_it_causes():
    parent = CancellationToken()

    def run_task(_):
        parent.cancel(TimeoutError("the reason"))
        raise OSError("the consequence")

    with pytest.raises(TimeoutError, match="the reason"):
        ThreadPool(2, parent).map_tasks(run_task, range(2))
