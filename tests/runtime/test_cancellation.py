import pytest

from pgoptics.runtime.cancellation import CancellationToken


def test_cancel_propagates_to_children_only():
    root = CancellationToken()
    child = CancellationToken(root)
    grandchild, calls = CancellationToken(child), []
    with (
        root.register_callback(lambda: calls.append("root")),
        grandchild.register_callback(lambda: calls.append("leaf")),
    ):
        child.cancel(KeyError("first"))
    child.cancel(KeyError("second"))
    assert calls == ["leaf"]
    root.raise_if_cancelled()
    with pytest.raises(KeyError, match="first"):
        grandchild.raise_if_cancelled()


def test_register_callback_raises_if_already_cancelled():
    token = CancellationToken()
    token.cancel(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt), token.register_callback(lambda: None):
        pytest.fail("the block must not run")
