"""Inject faults at random times into runs, publishing, pruning and migration, on a temporary server.

Meanwhile one session writes the source, and another checks that each snapshot shows a complete result with the user's
rows. After each fault the next run must succeed. Runs get 20 bytes of array memory per row, so that they are tiled and
spooled as far larger ones would be.

python benchmarks/faults.py [--trials 500] [--rows 6000] [--seed 0]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from commands import create_argument_parser

from pgoptics.embedded.server import install_binaries
from support.random_faults import FAULTS, OPERATIONS, FaultScenario
from support.servers import start_temporary_server


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--rows", type=int, default=6000, help="a multiple of 3")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    trial_counts: Counter[tuple[str, str]] = Counter()
    interrupted_counts: Counter[tuple[str, str]] = Counter()
    stage_counts: Counter[str] = Counter()
    with (
        start_temporary_server(install_binaries(), fsync="on") as instance,
        tempfile.TemporaryDirectory() as spool_directory,
    ):
        scenario = FaultScenario(instance, Path(spool_directory), arguments.rows)
        for operation, fault, result in scenario.run_trials(arguments.trials, arguments.seed):
            trial_counts[fault, operation] += 1
            interrupted_counts[fault, operation] += result.was_interrupted
            stage_counts[result.last_stage] += 1
            print(f"{trial_counts.total()}: {fault} in {operation}: {result}", file=sys.stderr)

    print("commands that the fault stopped, of those tried")
    print(f"{'':20}", *(f"{operation:>9}" for operation in OPERATIONS))
    for fault in FAULTS:
        cells = (f"{interrupted_counts[fault, operation]}/{trial_counts[fault, operation]}" for operation in OPERATIONS)
        print(f"{fault:20}", *(f"{cell:>9}" for cell in cells))
    print("last stage reached:", ", ".join(f"{stage} {count}" for stage, count in stage_counts.most_common()))
    print(f"{arguments.trials} faults and {scenario.read_count:,} reads: all invariants held")


if __name__ == "__main__":
    main()
