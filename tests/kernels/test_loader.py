"""The compilation subprocess, the background loader, and the coverage of precompilation."""

import os
import subprocess
import sys
import textwrap
from unittest.mock import Mock

import pytest

from pgoptics.kernels.compilation import loader
from pgoptics.kernels.compilation.loader import ensure_kernels_compiled
from pgoptics.progress import Reporter


@pytest.fixture
def set_compiler_script(monkeypatch, tmp_path):
    """Make the cache incomplete, and return a function that replaces the compiler by a script."""
    monkeypatch.setattr(loader, "is_cache_complete", lambda: False)
    monkeypatch.setattr(loader, "find_cache_directory", lambda: tmp_path)
    return lambda script: monkeypatch.setattr(loader, "_COMPILE_COMMAND", (sys.executable, "-c", script))


def run_python(script):
    process = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_compiler_success_reports_no_notice(set_compiler_script):
    set_compiler_script("import sys; sys.stderr.write('warning' * 100_000)")  # more than a pipe buffers
    reporter = Mock(Reporter)
    ensure_kernels_compiled(reporter, lambda: None)
    assert (reporter.info.call_count, reporter.notice.call_count) == (1, 0)


def test_compiler_failure_reports_notice(set_compiler_script):
    set_compiler_script("raise OSError('disk full')")
    reporter = Mock(Reporter)
    ensure_kernels_compiled(reporter, lambda: None)
    assert "exited with status 1 (OSError: disk full)" in reporter.notice.call_args.args[0]


def test_compiler_is_killed_if_poll_raises(set_compiler_script, tmp_path):
    pid_path = tmp_path / "pid"
    set_compiler_script(f"import os, time; os.symlink(str(os.getpid()), {str(pid_path)!r}); time.sleep(600)")

    def raise_if_started():
        if pid_path.is_symlink():
            raise TimeoutError

    with pytest.raises(TimeoutError):
        ensure_kernels_compiled(Reporter(), raise_if_started)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid_path.readlink().name), 0)


def test_unwritable_cache_reports_notice(monkeypatch):
    monkeypatch.setattr(loader, "is_cache_complete", lambda: False)
    monkeypatch.setattr(loader, "find_cache_directory", lambda: None)
    reporter = Mock(Reporter)
    ensure_kernels_compiled(reporter, lambda: None)
    assert "NUMBA_CACHE_DIR" in reporter.notice.call_args.args[0]


@pytest.mark.slow
def test_numba_is_imported_only_by_background_loader():
    run_python("""
        import sys
        from pgoptics.kernels.compilation import cache, loader
        from pgoptics.progress import Reporter

        loader.ensure_kernels_compiled(Reporter(), lambda: None)
        assert cache.is_cache_complete()
        assert "numba" not in sys.modules and not cache.are_kernels_loaded()
        with loader.load_kernels_in_background():
            pass
        assert "numba" in sys.modules and cache.are_kernels_loaded()
    """)


@pytest.mark.slow
def test_precompilation_calls_every_kernel():
    run_python("""
        import importlib, pkgutil
        from numba.extending import is_jitted
        from pgoptics import kernels
        from pgoptics.kernels.compilation.precompile import compile_all_kernels
        from pgoptics.kernels.geocentric import convert_chords_to_arcs

        compile_all_kernels()
        for module in pkgutil.walk_packages(kernels.__path__, "pgoptics.kernels."):
            for name, value in vars(importlib.import_module(module.name)).items():
                if is_jitted(value) and not value.targetoptions.get("forceinline"):
                    assert value.signatures, name
        assert {signature[0].layout for signature in convert_chords_to_arcs.signatures} == {"C", "A"}
    """)
