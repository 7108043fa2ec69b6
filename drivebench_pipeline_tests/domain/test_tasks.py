import copy
import pickle

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.questions import Waypoint
from drivebench_pipeline.domain.tasks import BenchmarkTask


def task(**fields):
    truth = [Waypoint(t_s=1, x_m=2, y_m=0)]
    key = {"scene_id": "s", "sample_id": "SAMPLED_1", "question_id": "traj_BTE", "task": "bte"}
    return BenchmarkTask(**key | {"truth": truth} | fields)


def test_remembered_fingerprints_are_no_part_of_a_task():
    used = task()
    assert used.benchmark_fingerprint == task().benchmark_fingerprint
    assert used == task() == pickle.loads(pickle.dumps(used)) == copy.copy(used)
    assert (fingerprint(used), used.model_dump()) == (fingerprint(task()), task().model_dump())


def test_a_changed_copy_has_fingerprints_of_its_own():
    used, change = task(), {"truth": [Waypoint(t_s=2, x_m=5, y_m=0)]}
    before = used.asked_fingerprint, used.benchmark_fingerprint
    changed, fresh = used.model_copy(update=change), task(**change)
    assert changed.asked_fingerprint == fresh.asked_fingerprint != before[0]
    assert changed.benchmark_fingerprint == fresh.benchmark_fingerprint != before[1]
