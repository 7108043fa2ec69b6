"""Evaluate three checkpoints while they are in memory, and draw their curve.

    python examples/checkpoints.py PROJECT

The model is a toy that sees only the red mark, and learns from made-up marks that what is straight ahead
matters. Put your own training loop in its place.
"""

import io
import os
import subprocess
import sys

import numpy as np
from PIL import Image

import drivebench_pipeline as db

STEPS = (0, 20, 400)


class Model:
    """Logistic regression on how far the mark is from the middle of the picture."""

    def __init__(self) -> None:
        self.weights = np.array([-1.0, 3.0])
        self.random = np.random.default_rng(0)

    def train_one_step(self) -> None:
        offsets = self.random.uniform(0, 0.5, 64)
        features = np.column_stack([np.ones_like(offsets), offsets])
        predicted = 1 / (1 + np.exp(-features @ self.weights))
        self.weights -= 4 * features.T @ (predicted - (offsets < 0.1)) / len(offsets)

    def __call__(self, request: dict) -> str:
        if request["query"]["answer_format"] != "binary":
            return "Answer: A"
        is_yes = self.weights @ [1, mark_offset(request["images"])] > 0
        return f"Answer: {'Yes' if is_yes else 'No'}"


def mark_offset(images: list[dict]) -> float:
    """The red mark's distance from the middle, as a share of the width. The marked picture comes last."""
    if not images:
        return 0.5
    pixels = np.asarray(Image.open(io.BytesIO(images[-1]["data"])).convert("RGB"))
    columns = np.nonzero((pixels[..., 0] > 220) & (pixels[..., 1:].max(axis=-1) < 60))[1]
    return abs(columns.mean() / pixels.shape[1] - 0.5) if len(columns) else 0.5


def main(folder: str) -> None:
    project, model = db.open_project(folder), Model()
    for step in range(STEPS[-1] + 1):
        if step in STEPS:
            name = f"toy-{step}"
            board = project.evaluate(
                model, name, tags={"step": step}, preset="birds_eye", tasks=["qa"], if_exists="replace"
            )
            print(board.loc[board["model"] == name, ["model", "source", "accuracy", "pair_accuracy"]])
        model.train_one_step()
    export = ["export", "--format", "figures", "--model", "toy-*"]
    environment = os.environ | {"DRIVEBENCH_PROJECT": str(project.root)}
    subprocess.run([sys.executable, "-m", "drivebench_pipeline", *export], env=environment, check=True)


if __name__ == "__main__":
    main(sys.argv[1])
