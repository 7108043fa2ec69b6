"""CausalDriveBench's grades and flags for trajectories. They describe; they never decide a rank."""

_OBSERVED_GRADES_M = {"EXCELLENT": 0.5, "GOOD": 1.0, "FAIR": 2.0}
_SAME_PATH_M = 0.30
_GOOD_COUNTERFACTUAL_M = 1.5
_FULL_MATCH_M = 0.75


def observed_grade(ade_m: float) -> str:
    return next((grade for grade, limit_m in _OBSERVED_GRADES_M.items() if ade_m < limit_m), "POOR")


def counterfactual_flags(
    ade_m: float | None,
    divergence_m: float | None,
    answer: str | None,
    qa_answer: str | None,
    *,
    should_differ: bool = True,
) -> list[str]:
    """The answer is compared with the model's own to the question alone, not with the truth. Keeping to
    the observed path is flagged only where the true one `should_differ` from it.
    """
    both_answered = answer is not None and qa_answer is not None
    flags = ["ANSWER_MISMATCH"] if both_answered and answer != qa_answer else []
    if ade_m is None or divergence_m is None:
        return flags
    if should_differ and divergence_m < _SAME_PATH_M:
        return [*flags, "TRAJECTORY_SAME_AS_BTE"]
    if ade_m < _GOOD_COUNTERFACTUAL_M:
        flags.append("GOOD_COUNTERFACTUAL")
    if ade_m < _FULL_MATCH_M and both_answered and answer == qa_answer:
        flags.append("FULL_MATCH")
    return flags


def counterfactual_grade(flags: list[str]) -> str:
    if "FULL_MATCH" in flags:
        return "EXCELLENT"
    if "ANSWER_MISMATCH" in flags or "TRAJECTORY_SAME_AS_BTE" in flags:
        return "FLAGGED"
    return "GOOD" if "GOOD_COUNTERFACTUAL" in flags else "INCONCLUSIVE"
