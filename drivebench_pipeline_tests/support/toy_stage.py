"""A stage that turns a dictionary into rows, and fails in whichever way a value names."""

from drivebench_pipeline.domain.records import RECORDS, Record
from drivebench_pipeline.engine.stage import PER_BLOCK, Deferral, Result, Stage, Unit
from drivebench_pipeline.errors import InputError


class Toy(Stage):
    name, version, writes, unit_columns = "records", 1, (RECORDS,), ("scene_id",)
    partitioning = PER_BLOCK

    def __init__(self, **texts):
        self.texts, self.computed = texts, []

    def settings(self, inputs):
        return {"texts": self.texts}

    def units(self, inputs):
        return [Unit((scene,), {"text": text}, text) for scene, text in self.texts.items()]

    def compute_one(self, inputs, unit):
        self.computed.append(unit.key[0])
        match unit.payload:
            case "crash":
                raise ValueError("bad item")
            case "fatal":
                raise InputError("key", "is wrong", "Mend it.")
            case "defer":
                return Deferral(unit.key, "the budget is spent")
            case "flaky":
                return Result(unit.key, problems=[unit.problem("error", "timed out")], state="retry")
            case "foreign":
                return Result(unit.key, {RECORDS: [Record(scene_id="other", sample_id="0", dataset="")]})
        return Result(
            unit.key, {RECORDS: [Record(scene_id=unit.key[0], sample_id="0", dataset=unit.payload.lower())]}
        )
