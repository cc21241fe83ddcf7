"""Time and peak memory of a report over 1,000 runs and a million draws, with made-up scores.

python -m benchmarks.report
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.analysis.synthetic import cus_sweep, evaluation

# In a process of its own, so that imports count and writing the runs does not.
REPORT = """
import resource, sys
from irslab.analysis.report import write_report
report = write_report(sys.argv[1], sys.argv[2])
usage = resource.getrusage(resource.RUSAGE_SELF)
peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
print(f"{len(report.figures) // 2} figures, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
      f"{peak_mb:.0f} MB", end=", ")
"""


def measure(label: str, runs: Path, out: Path) -> None:
    print(label, end=": ", flush=True)
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", REPORT, runs, out], check=True)
    print(f"{time.perf_counter() - started:.1f} s of wall time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        study, out = Path(temporary, "study"), Path(temporary, "report")
        cus_sweep(study, values=range(1, 126), seeds=3, draws=1000)  # 8 runs at each value
        measure("One sweep over 125 values", study, out)
        measure("The same runs as 125 separate scenarios", study / "runs", out)
        loose, rng = Path(temporary, "loose"), np.random.default_rng(0)
        for size in range(1, 1001):
            scores = rng.normal(200, 20, 1000)
            evaluation(loose / str(size), "joint", scores, {"scenario.num_elements": size})
        measure("1,000 separate scenarios", loose, out)
