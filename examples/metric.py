"""Two metrics of your own. Copy this file into your project, and name them in `drivebench.yaml`:

metrics: [metric.py:missed_causes, metric.py:worst_rung]
"""

import pandas as pd

from drivebench_pipeline.evaluation.metrics import metric


@metric("Missed")
def missed_causes(scores: pd.DataFrame) -> pd.Series:
    """The share of questions whose answer is Yes to which the model says No."""
    should_be_yes = scores[scores["correct_answer"] == "Yes"]
    return should_be_yes["predicted"] == "No"


@metric("Worst rung")
def worst_rung(scores: pd.DataFrame) -> float:
    """The accuracy on the rung where the model does worst."""
    return float(scores.groupby("rung")["correct"].mean().min())
