"""A judge with dimensions of its own. Copy this file into your project, and name it in `drivebench.yaml`:

judges:
  style: {kind: python, model: "python_judge.py:judge", dimensions: [brevity, gives_a_reason]}
"""

import json
import re
from typing import Any


def judge(request: dict[str, Any]) -> dict[str, Any]:
    """Score one response from 0 to 2 on each dimension."""
    response = json.loads(request["prompt"])["response"]
    n_words = len(response.split())
    has_reason = re.search(r"\b(because|since|so)\b", response, re.IGNORECASE)
    scores = {
        "brevity": 2 if n_words <= 40 else 1 if n_words <= 120 else 0,
        "gives_a_reason": 2 if has_reason else 0,
    }
    return {"scores": scores, "text": f"It has {n_words} words."}
