"""How long diversity selection takes, and how evenly it covers, on invented graphs.

Run from the checkout: python -m benchmarks.selection [SAMPLES] [BUDGET]
"""

import random
import resource
import sys
import time

from drivebench_pipeline.construction.selection.clusters import Corpus
from drivebench_pipeline_tests.construction.selection.invented import random_profiles


def main(n_samples: int = 3400, budget: int = 1285) -> None:
    profiles = random_profiles(n_samples)
    start_s = time.process_time()
    corpus = Corpus(profiles)
    picks = corpus.filled({}, budget)
    rows = corpus.rows(picks)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{budget:,} of {n_samples:,} samples: {time.process_time() - start_s:.1f} s, {peak_mib:.0f} MiB")
    for name, chosen in (
        ("selection", [row for row in rows if row.selected]),
        ("a random draw", random.Random(0).sample(rows, budget)),
    ):
        kept = (
            f"{len({getattr(r, level) for r in chosen})} of {len({getattr(r, level) for r in rows})} {plural}"
            for level, plural in (("family", "families"), ("cluster", "clusters"))
        )
        print(f"{name} holds {' and '.join(kept)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
