"""A training process: `python -m drivebench_pipeline.adaptation.worker FOLDER`, alone or under torchrun."""

import json
import os
import sys
import threading
from pathlib import Path

from drivebench_pipeline.adaptation.launching import JOB_NAME, REFUSAL_NAME, TrainingJob
from drivebench_pipeline.errors import InputError


def _end_with_the_pipeline() -> None:
    """Exit when the pipeline closes our input, so that no orphan writes where the next run resumes."""
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    """Train the job in the folder given. An `InputError` is left there for the pipeline."""
    threading.Thread(target=_end_with_the_pipeline, daemon=True).start()
    from drivebench_pipeline.adaptation.training import train

    folder = Path(sys.argv[1])
    try:
        train(TrainingJob.model_validate_json((folder / JOB_NAME).read_bytes()), folder)
    except InputError as error:
        own = folder / f"{os.getpid()}.{REFUSAL_NAME}"
        own.write_text(json.dumps([error.where, error.problem, error.remedy]), encoding="utf-8")
        own.replace(folder / REFUSAL_NAME)
        sys.exit(str(error))


if __name__ == "__main__":
    main()
