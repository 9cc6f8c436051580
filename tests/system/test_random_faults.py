"""A short, seeded version of benchmarks/faults.py."""

import pytest

from pgoptics.embedded.server import install_binaries
from support.components import require_binary
from support.queries import execute_query
from support.servers import start_temporary_server
lazy from support.random_faults import FAULTS, FaultScenario

pytestmark = [pytest.mark.database, pytest.mark.slow]


def test_random_faults_lose_nothing(tmp_path):
    require_binary("prlimit")
    with start_temporary_server(install_binaries()) as instance:
        scenario = FaultScenario(instance, tmp_path, 6000)
        trials = list(scenario.run_trials(2 * len(FAULTS), seed=0))
        assert any(result.was_interrupted for _, _, result in trials)

        execute_query(instance.url, "DELETE FROM hot_clusters WHERE note IS NOT NULL; DELETE FROM hot WHERE is_core")
        scenario.check_snapshot(instance.url)
        assert len(scenario.violations) >= 3, "the invariants must be able to fail"
