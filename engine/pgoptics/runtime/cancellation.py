"""Cooperative cancellation."""

import copy
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class CancellationToken:
    """Tells an operation to stop, and why.

    A signal handler, the heartbeat or a failed task cancels the token. Computation polls `raise_if_cancelled`, and code
    that blocks on the server registers a callback that interrupts the query. Cancelling a token cancels its children,
    but not its parent. No method takes a lock, so all are safe in a signal handler and on any thread.
    """

    def __init__(self, parent: CancellationToken | None = None) -> None:
        self._parent = parent
        self._reason: BaseException | None = None
        self._callbacks: list[Callable[[], None]] = []
        self._children: weakref.WeakSet[CancellationToken] = weakref.WeakSet()
        if parent is not None:
            parent._children.add(self)

    @property
    def reason(self) -> BaseException | None:
        """The reason of the outermost cancelled token, or None if neither this token nor an ancestor is cancelled."""
        return (self._parent and self._parent.reason) or self._reason

    def cancel(self, reason: BaseException) -> None:
        """Record `reason` unless there is one already, and run the callbacks of this token and its descendants."""
        self._reason = self._reason or reason
        self._run_callbacks()

    def raise_if_cancelled(self) -> None:
        """Raise the reason for the cancellation, if there is one."""
        if (reason := self.reason) is not None:
            # A copy: the stored exception would otherwise keep each thread's frames, and their arrays, alive.
            raise copy.copy(reason) from None

    @contextmanager
    def register_callback(self, callback: Callable[[], None]) -> Iterator[None]:
        """Call `callback`, on the cancelling thread, each time the token is cancelled during the block."""
        self._callbacks.append(callback)
        try:
            self.raise_if_cancelled()
            yield
        finally:
            self._callbacks.remove(callback)

    def _run_callbacks(self) -> None:
        for callback in self._callbacks.copy():
            callback()
        for child in list(self._children):
            child._run_callbacks()
