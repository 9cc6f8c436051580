"""Detecting the available memory and a suitable spool directory."""

import os

import pytest

from pgoptics.runtime.system_resources import choose_spool_directory, measure_available_memory


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="there is no writable tmpfs directory")
def test_default_spool_directory_avoids_tmpfs(monkeypatch):
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    assert not choose_spool_directory(None).is_relative_to("/dev/shm")


@pytest.mark.parametrize(
    ("membership", "directory", "limit_file", "usage"),
    [
        ("0::/pod/box", "pod", "memory.max", "anon 300\nfile 5000"),
        ("4:memory:/box", "memory", "memory.limit_in_bytes", "total_rss 300"),
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_available_memory_respects_cgroup_limit(tmp_path, membership, directory, limit_file, usage):
    files = {
        "proc/self/cgroup": membership,
        f"sys/fs/cgroup/{directory}/{limit_file}": "1000\n",
        f"sys/fs/cgroup/{directory}/memory.stat": usage,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert measure_available_memory(tmp_path) == 700
