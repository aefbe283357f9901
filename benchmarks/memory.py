"""Peak memory and time of `decide` as the rows grow, at 4,000 draws and 30 features.

Each size runs in a fresh process. Memory is the resident size at its peak, less that just
before the call, one copy of the inputs and the decision's own arrays.
"""

import json
import subprocess
import sys

import numpy as np
from workloads import Meter, logit

import bayesdec as bd

SIZES = (100_000, 200_000, 1_000_000)


def measure(n_rows):
    work = logit(n_rows)
    fit = work.fit()
    bd.decide(fit.predictive({"X": work.data["X"][:20_000]}))
    with Meter() as meter:
        decision = bd.decide(fit.predictive(work.data))
    outputs = 2 * decision.outcome_probability.nbytes + decision.expected_loss.nbytes + 8 * n_rows
    assert np.isfinite(decision.expected_loss).all()
    return meter.seconds, (meter.peak - work.data["X"].nbytes - outputs) / 1e6


if __name__ == "__main__":
    bd.set_options(progressbar=False)
    if len(sys.argv) > 1:
        print(json.dumps(measure(int(sys.argv[1]))))
    else:
        for size in SIZES:
            output = subprocess.check_output([sys.executable, __file__, str(size)])
            seconds, megabytes = json.loads(output)
            print(
                f"{size:>9,} rows: {seconds:6.2f} s, {megabytes:4.0f} MB above inputs and outputs"
            )
