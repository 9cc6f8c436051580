"""The digest that names the kernel cache."""

import os

import pytest

from pgoptics.kernels.compilation import cache
from pgoptics.kernels.compilation.cache import compute_cache_digest

CPUINFO = "processor\t: 0\nmodel\t\t: 1\ncpu MHz\t\t: 2445.4\nflags\t\t: sse2 avx2\n\nprocessor\t: 1\nmodel\t\t: 9\n"


def test_cache_digest_changes_with_file_in_subpackage(tmp_path):
    nested_file = tmp_path / "graph" / "boruvka.py"
    nested_file.parent.mkdir()
    nested_file.touch()
    digest = compute_cache_digest(tmp_path)
    assert compute_cache_digest(tmp_path) == digest
    os.utime(nested_file, (0, 0))
    assert compute_cache_digest(tmp_path) != digest


@pytest.mark.parametrize(
    ("original", "replacement", "is_same_target"),
    [("avx2", "avx2 avx512f", False), ("model\t\t: 1", "model\t\t: 17", False), ("2445.4", "3100.0", True)],
    ids=["features", "model", "clock rate"],
)
def test_cache_digest_depends_on_cpu_target(tmp_path, monkeypatch, original, replacement, is_same_target):
    cpuinfo_path = tmp_path / "cpuinfo"
    monkeypatch.setattr(cache, "_CPUINFO_PATH", cpuinfo_path)
    cpuinfo_path.write_text(CPUINFO)
    digest = compute_cache_digest(tmp_path)
    cpuinfo_path.write_text(CPUINFO.replace(original, replacement))
    assert (compute_cache_digest(tmp_path) == digest) == is_same_target


def test_cache_digest_changes_with_numba_cpu_name_without_cpuinfo(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_CPUINFO_PATH", tmp_path / "absent")
    monkeypatch.delenv("NUMBA_CPU_NAME", raising=False)
    digest = compute_cache_digest(tmp_path)
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert compute_cache_digest(tmp_path) != digest
