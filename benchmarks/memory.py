"""Peak memory and time of `decide` as the rows grow, at 4,000 draws.

Each size runs in a fresh process. Memory is the resident size at its peak, less that just
before the call, one copy of the inputs and the decision's own arrays.
"""

import json
import subprocess
import sys

import numpy as np
from workloads import Meter, logit, regression

import bayesdec as bd

JOBS = [("logit", size) for size in (100_000, 200_000, 1_000_000)]
JOBS += [(family, 1_000_000) for family in ("normal", "poisson")]


def measure(model, n_rows):
    work = logit(n_rows) if model == "logit" else regression(model, n_rows)
    fit = work.fit()

    def decide(data):
        if model == "logit":
            return bd.decide(fit.predictive(data))
        return bd.decide(fit.forecast(data), bd.LossFunction.linear(9, 1))

    decide({"X": work.data["X"][:20_000]})
    with Meter() as meter:
        decision = decide(work.data)
    outputs = decision.expected_loss.nbytes + 8 * n_rows
    outputs += 2 * decision.outcome_probability.nbytes if model == "logit" else 0
    assert np.isfinite(decision.expected_loss).all()
    return meter.seconds, (meter.peak - work.data["X"].nbytes - outputs) / 1e6


if __name__ == "__main__":
    bd.set_options(progressbar=False)
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
    else:
        for model, size in JOBS:
            output = subprocess.check_output([sys.executable, __file__, model, str(size)])
            seconds, megabytes = json.loads(output)
            print(f"{model:<8}{size:>9,} rows: {seconds:6.2f} s, {megabytes:4.0f} MB more")
