"""A queue of runs, and the other commands that people wait for."""

import json
import shutil
from collections.abc import Iterator

from harness import HOME, Row, escrow, project, timed


def queue() -> Iterator[Row]:
    def land(at_once: bool) -> float:
        shutil.rmtree(HOME / ".local/state/escrow/runs", ignore_errors=True)
        root = project("queue", 100)
        timed(["sh", "-c", "rm -f fix/[0-9]*; echo 'sleep $(cat fix/seconds)' > suite; echo 0 > fix/seconds"], root)
        holds = [escrow(f"touch fix/{number}", "sh suite", "--scope fix --hold --json -q") for number in range(16)]
        runs = [json.loads(timed(argv, root)[1])["run"] for argv in holds]
        (root / "fix/seconds").write_text("2")
        batches = [runs] if at_once else [[run] for run in runs]
        elapsed = sum(timed(["escrow", "apply", *batch], root)[0] for batch in batches)
        assert len(list(root.glob("fix/[0-9]*"))) == 16
        return elapsed

    yield Row("A queue of 16 runs, with a suite of 2 s", land(True), "16 applies", land(False))
