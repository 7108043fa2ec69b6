"""A benchmark's questions and trajectories, built or imported."""

from drivebench_pipeline.domain.questions import CfTrajectory, Question
from drivebench_pipeline.storage.table import QUESTION_KEY, Check, Table

QA_CANDIDATES = Table(
    "qa_candidates", Question, "Every question written or imported, before balancing.", key=QUESTION_KEY
)
QA = Table(
    "qa",
    Question,
    "The benchmark's questions. The simulator's answers are causal facts about a driver model, not about the "
    "person who drove.",
    key=QUESTION_KEY,
    checks=(
        Check(
            "answerable",
            "The correct answer is accepted, and every accepted answer is on offer.",
            lambda q: q.correct_answer in q.accepted_answers and set(q.accepted_answers) <= set(q.choices),
        ),
    ),
)
CF_TRAJECTORIES = Table(
    "cf_trajectories",
    CfTrajectory,
    "Where the ego would drive under a question's intervention. Simulated paths are a driver model's, not "
    "the person's who drove.",
    key=QUESTION_KEY,
    checks=(
        Check("physical", "No path fails a physical check.", lambda path: path.checks_passed is not False),
    ),
)
