"""Which policy is safest if my prior is wrong? A screening test with an uncertain prevalence.

A marker is N(0, 1) in the healthy and N(2, 1) in the ill; a miss costs five false alarms. Each
policy is the Bayes rule for one assumed prevalence, and is judged under all the others.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import bayesdec as bd

marker = np.linspace(-5, 7, 1201)
likelihood = pd.DataFrame(stats.norm.pdf(marker, [[0], [2]]) * 0.01, ["healthy", "ill"], marker)
loss = bd.LossMatrix([[0, 1], [5, 0]], ["healthy", "ill"], ["dismiss", "refer"])

by_class = {}
for assumed in (0.02, 0.05, 0.1, 0.2, 0.35, 0.6):
    joint = likelihood.T * [1 - assumed, assumed]
    decision = bd.decide(bd.Predictive.from_point(joint.div(joint.sum(axis=1), axis=0)), loss)
    costs = loss.values.sel(action=decision.choice).transpose("outcome", "obs").values
    by_class[f"assume {assumed:.0%}"] = (likelihood * costs).sum(axis=1)
two_states = bd.RiskTable(pd.DataFrame(by_class))

prevalence = pd.Index(np.linspace(0, 0.6, 121), name="prevalence")
shares = pd.DataFrame({"healthy": 1 - prevalence, "ill": prevalence}, prevalence)
table = bd.RiskTable(shares @ two_states.values)
belief = stats.beta(2, 18)

summary = [table.bayes_risk(belief), table.max_risk(), table.regret().max_risk().rename("regret")]
print(pd.concat(summary, axis=1).round(3))
print("\nBest if the prior, Beta(2, 18), is right:", table.bayes_rule(belief))
print("Safest if it is wrong:", table.minimax().weights.idxmax())
best = bd.minimax_rule(likelihood, loss)
print(f"No test at all can guarantee less than {best.lower_bound:.4f} at every prevalence;")
print(f"the hardest prevalence is {best.least_favorable_prior['ill']:.1%}.")

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.8), layout="constrained")
bd.plot.risk_functions(table, belief, ax=left)
bd.plot.risk_set(two_states, {"healthy": 0.9, "ill": 0.1}, ax=right)
Path("output").mkdir(exist_ok=True)
figure.savefig("output/minimax_policy.png", dpi=110)
