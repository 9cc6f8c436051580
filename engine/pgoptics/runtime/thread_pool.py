"""A thread pool whose caller reports progress and stays cancellable."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import copy_context

from pgoptics.runtime.cancellation import CancellationToken

POLL_SECONDS = 0.1


class ThreadPool:
    """Runs short tasks on up to `size` threads, for one caller at a time.

    `on_poll` is called on the caller's thread between tasks and every `POLL_SECONDS`. If it or a task raises, the pool
    cancels its own `cancellation` token, a child of the one passed in, waits for the running tasks, and re-raises. It
    accepts no work afterwards. Long tasks must poll that token or register a callback on it. Tasks see the caller's
    context variables, which the hooks of a SQLAlchemy Engine may read.
    """

    def __init__(
        self,
        size: int = 1,
        cancellation: CancellationToken | None = None,
        on_poll: Callable[[], None] = lambda: None,
    ) -> None:
        self.size = size
        self.cancellation = CancellationToken(cancellation)
        self.on_poll = on_poll
        self._executor = ThreadPoolExecutor(size, "pgoptics")  # threads start on demand, and exit with the pool

    def map_tasks[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task], *, max_concurrency: int | None = None
    ) -> list[Result]:
        """Run tasks that may block on I/O, and return their results in order. `max_concurrency` overrides `size`."""
        task_list = list(tasks)
        thread_count = min(max_concurrency or self.size, len(task_list))
        executor = self._executor if thread_count <= self.size else ThreadPoolExecutor(thread_count, "pgoptics")
        return self._run_tasks(function, task_list, executor, thread_count=thread_count, include_caller=False)

    def compute_tasks[Task, Result](self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Run tasks that never block. The caller's thread takes part, so a small job waits for no thread to start."""
        thread_count = min(self.size, len(tasks)) - 1
        return self._run_tasks(function, tasks, self._executor, thread_count=thread_count, include_caller=True)

    def map_ranges[Result](self, function: Callable[[int, int], Result], count: int, max_length: int) -> list[Result]:
        """Compute `function(start, stop)` on equal ranges of at most `max_length` that partition `range(count)`."""
        range_count = -(-count // max_length)
        ranges = [(count * index // range_count, count * (index + 1) // range_count) for index in range(range_count)]
        return self.compute_tasks(lambda bounds: function(*bounds), ranges)

    def poll_caller(self) -> None:
        """Call `on_poll`, then raise if the pool is cancelled. Serial loops on the caller's thread call this too."""
        self.on_poll()
        self.cancellation.raise_if_cancelled()

    def _run_tasks[Task, Result](
        self,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        executor: ThreadPoolExecutor,
        *,
        thread_count: int,
        include_caller: bool,
    ) -> list[Result]:
        pending_tasks = enumerate(tasks)
        results: dict[int, Result] = {}
        has_failed = threading.Event()

        def consume_tasks(poll: Callable[[], None]) -> None:
            for index, task in pending_tasks:
                poll()
                if has_failed.is_set():
                    return
                try:
                    results[index] = function(task)
                except BaseException:
                    has_failed.set()
                    raise

        running: set[Future[None]] = set()
        try:
            for _ in range(thread_count):
                running.add(executor.submit(copy_context().run, consume_tasks, self.cancellation.raise_if_cancelled))
            if include_caller:
                consume_tasks(self.poll_caller)
                running = {future for future in running if not future.cancel()}
            while running:
                finished, running = wait(running, POLL_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                self.poll_caller()
        except BaseException:
            earlier_reason = self.cancellation.reason
            self._stop_tasks(running)
            if earlier_reason is not None:  # the exception, such as a cancelled query, is only its consequence
                self.cancellation.raise_if_cancelled()
            raise
        return [results[index] for index in range(len(tasks))]

    def _stop_tasks(self, running: set[Future[None]]) -> None:
        # Repeated, because the server ignores a cancel request that arrives just before a query starts.
        self.cancellation.cancel(CancelledError())
        while wait(running, 10 * POLL_SECONDS).not_done:
            self.cancellation.cancel(CancelledError())
