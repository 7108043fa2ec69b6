"""A question type of your own. Copy this file into your project, and name it in `drivebench.yaml`:

questions: {types: [question_type.py:stops_dead]}
"""

from drivebench_pipeline import ExperimentResult, Experiments, QuestionType, SimulatedAction, Subject


def slower_if_it_stays(experiments: Experiments, red: Subject) -> ExperimentResult | None:
    """Whether the ego is slower if this road user stays where it is. None means: do not ask."""
    if red.agent is None:  # A signal or an obstacle.
        return None
    return experiments.outcome("slower", SimulatedAction(name="freeze", labels=[red.label], frame="T=0"))


stops_dead = QuestionType(
    category="AB-Element",
    wording="If {red} stopped dead now, would you drive more slowly over the next 4 seconds?",
    experiment=slower_if_it_stays,
    yes=lambda red: red.is_active or red.is_dormant,  # whom the graph allows as each twin
    no=lambda red: red.is_idle,
    if_yes="if {red} stopped, I would lose {m}",
    if_no="if {red} stopped, it would not be in my way",
    premise="{red} stops dead now",  # leave it out if no trajectory is wanted
)
