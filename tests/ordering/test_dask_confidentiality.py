"""Deciding whether tasks may carry a password. No address here is connected to."""

from types import SimpleNamespace

import pytest

from pgoptics.ordering.executors.dask import DaskScheduler, is_confidential_address

LOOPBACK, REMOTE, ENCRYPTED = "tcp://127.0.0.1:1", "tcp://192.0.2.1:1", "tls://192.0.2.1:1"


@pytest.mark.parametrize(
    "address", [LOOPBACK, ENCRYPTED, "127.0.0.1:1", "tcp://[::1]:1", "tcp://localhost:1", "wss://host.invalid:1"]
)
def test_tls_and_loopback_are_confidential(address):
    assert is_confidential_address(address)


@pytest.mark.parametrize(
    "address",
    [REMOTE, "tcp://0.0.0.0:1", "tcp://[::]:1", "tcp://:1", "ws://host.invalid:1", "127.0.0.1.invalid:1", "["],
)
def test_other_addresses_are_not_confidential(address):
    assert not is_confidential_address(address)


@pytest.mark.parametrize(
    ("scheduler_address", "listen_addresses", "worker_address", "expected"),
    [
        (LOOPBACK, [LOOPBACK], LOOPBACK, True),
        (ENCRYPTED, ["tls://0.0.0.0:1"], ENCRYPTED, True),
        (REMOTE, [LOOPBACK], LOOPBACK, False),
        (LOOPBACK, ["tcp://0.0.0.0:1"], LOOPBACK, False),
        (ENCRYPTED, [ENCRYPTED, REMOTE], ENCRYPTED, False),
        (LOOPBACK, [LOOPBACK], REMOTE, False),
    ],
)
def test_both_hops_must_be_confidential(scheduler_address, listen_addresses, worker_address, expected):
    listeners = [SimpleNamespace(listen_address=address) for address in listen_addresses]
    client = SimpleNamespace(
        scheduler=SimpleNamespace(address=scheduler_address),
        nthreads=lambda: {worker_address: 1},
        run_on_scheduler=lambda function: function(SimpleNamespace(listeners=listeners)),
    )
    assert DaskScheduler(client).is_confidential() == expected


def test_scheduler_that_cannot_list_listeners_is_not_confidential():
    def raise_import_error(_):
        raise ModuleNotFoundError("pgoptics")

    client = SimpleNamespace(nthreads=dict, run_on_scheduler=raise_import_error)
    assert not DaskScheduler(client).is_confidential()
