"""A `python` plug-in to start from. Copy it into your project's folder and add to drivebench.yaml:

models:
  mine: {kind: python, model: "python_model.py:Model", options: {braking_mps2: 0.5}}
"""

import io

from PIL import Image


class Model:
    def __init__(self, braking_mps2: float = 0.0) -> None:
        """Runs once in each process, with the entry's `options`. Load your weights here."""
        self.braking_mps2 = braking_mps2

    def __call__(self, request: dict) -> str | dict:
        images = [Image.open(io.BytesIO(image["data"])) for image in request["images"]]
        query = request["query"]
        answer = "No" if query["answer_format"] == "binary" else "A"
        if query["task"] == "qa":
            # A language model would be given request["system"], request["context"] and request["prompt"].
            return f"I was shown {len(images)} images, and looked at none.\nAnswer: {answer}"

        speed_mps = request["observation"]["ego_speed_mps"] or 0.0
        waypoints = [{"t": t_s, "x": self.distance_m(speed_mps, t_s), "y": 0.0} for t_s in query["times_s"]]
        return {"waypoints": waypoints, "answer": answer if query["task"] == "cte" else None}

    def distance_m(self, speed_mps: float, t_s: float) -> float:
        moving_s = min(t_s, speed_mps / self.braking_mps2) if self.braking_mps2 else t_s
        return speed_mps * moving_s - self.braking_mps2 * moving_s**2 / 2
