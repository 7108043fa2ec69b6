"""Invented marked twins, in which the place of the mark tells as much as a test wants."""

import random

from drivebench_pipeline.domain.questions import RED, Mark
from drivebench_pipeline_tests.construction.balancing.made import question

WORDINGS = ("Does {} slow you down?", "Would you drive faster without {}?")


def mark(element, noun="car", across=0.5, distance_m=12.0, tag=RED):
    return Mark(
        element=element,
        tag=tag,
        in_words=f"the {noun} {distance_m:.0f} m ahead",
        element_class=noun,
        distance_m=distance_m,
        camera="cam_front",
        box=[across - 0.05, 0.4, across + 0.05, 0.6],
    )


def twins(n_scenes, n_pairs=4, *, telling=1.0, seed=0):
    """A Yes is about a near car in the middle of the picture, and a No about a far bus at its edge, in the
    share `telling` of the pairs. In the others it is the other way round.
    """
    rng = random.Random(seed)
    for scene in range(n_scenes):
        for pair in range(n_pairs):
            wording = WORDINGS[pair % len(WORDINGS)]
            marks = [
                mark(f"car_{pair}", "car", rng.uniform(0.4, 0.6), 8.0),
                mark(f"bus_{pair}", "bus", rng.uniform(0.8, 0.9), 45.0),
            ]
            keys = ("Yes", "No") if rng.random() < telling else ("No", "Yes")
            for number, (marked, key) in enumerate(zip(marks, keys, strict=True)):
                yield question(
                    2 * pair + number,
                    key,
                    scene_id=f"nuscenes-scene-{scene:04d}",
                    question=wording.format("the marked road user"),
                    question_in_words=wording.format(marked.in_words),
                    marks=[marked],
                    pair_id=f"pair-{pair}",
                )
