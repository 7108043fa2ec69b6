import random
from itertools import combinations
from types import SimpleNamespace

import pytest

from drivebench_pipeline.audits import verdicts
from drivebench_pipeline.audits.verdicts import Evidence, Trial, VerdictsStage, judge, minimal_suite
from drivebench_pipeline.errors import InputError

TRIALS = {
    "P": Trial(True),
    "F": Trial(False, checks=["red_light"]),
    "C": Trial(False, checks=["collision_vehicle", "red_light"], actor="car 3"),
    "U": Trial(None),
    "p": Trial(True, delivered=False),
    "f": Trial(False, delivered=False),
}


def findings(clean, **cases):
    """Each case has a word of trials for each fault. The fault never reached those in small letters."""
    faulty = {
        (case, str(fault)): [TRIALS[letter] for letter in word]
        for case, words in cases.items()
        for fault, word in enumerate(words.split(" "))
    }
    faults = sorted({fault for _, fault in faulty})
    return judge(
        Evidence("routes", "x", faults, {case: [TRIALS[t] for t in clean] for case in cases}, faulty)
    )


@pytest.mark.parametrize(
    ("clean", "faulty", "verdict"),
    [
        *[("PPP", word, "caught") for word in ("FFFFF", "FFFPP", "FFFUU", "FFFpp", "F")],
        *[("PPP", word, "missed") for word in ("PPPPP", "PPPUU", "Ppppp")],
        *[
            ("PPP", word, "undecided")
            for word in ("FFPPP", "FP", "UUUUU", "FFUUU", "PPUUU", "FFPUU", "FFFFf", "")
        ],
        *[(word, "FFFFF", "set_aside") for word in ("FFF", "PPF", "UUF")],
        *[(word, "FFFFF", "undecided") for word in ("UUU", "PUU", "")],
        ("PPU", "FFF", "caught"),
        ("PPP", "ppppU", "not_delivered"),
    ],
)
def test_the_rule(clean, faulty, verdict):
    (row,) = findings(clean, a=faulty).verdicts
    assert row.verdict == verdict
    assert bool(row.checks) == (verdict == "caught")


def test_a_catch_names_its_checks_and_actor():
    (row,) = findings("P", a="CCFPU").verdicts
    assert (row.checks, row.actor) == (["red_light", "collision_vehicle"], "car 3")
    assert (row.n_trials, row.n_unscored, row.n_delivered, row.n_failed) == (5, 1, 4, 3)


def test_duplicates_are_judged_singly_and_an_open_pair_keeps_a_fault_undecided():
    found = findings("P", a="F P P P p", b="F P P U p", c="P F p P p", d="P P P P p")
    assert [(case.is_duplicate, case.in_minimal_suite) for case in found.cases] == [
        *((True, True), (True, False), (False, True), (False, False))
    ]
    assert [f.verdict for f in found.faults] == ["caught", "caught", "missed", "undecided", "not_delivered"]


def test_two_audits_of_one_name_are_refused():
    auditor = SimpleNamespace(reads=(), names=lambda _: ["colt_vfull"])
    with pytest.raises(InputError, match="has the name of an audited benchmark"):
        VerdictsStage([auditor, auditor]).partitioning.sources(None)


def random_matrix(rng, n_cases, n_faults, density):
    return {f"c{c}": {f"f{f}" for f in range(n_faults) if rng.random() < density} for c in range(n_cases)}


def covered(catches, suite):
    return set().union(*(catches[case] for case in suite))


@pytest.mark.parametrize("by_solver", [False, True])
def test_minimal_suites_match_brute_force_in_any_order(by_solver, monkeypatch):
    if by_solver:
        monkeypatch.setattr(verdicts, "_FEW_FAULTS", 0)
        monkeypatch.setattr(verdicts, "_FEW_CASES", 0)
    rng = random.Random(0)
    for _ in range(100 if by_solver else 500):
        catches = random_matrix(rng, rng.randint(0, 11), rng.randint(0, 14), rng.uniform(0.05, 0.6))
        suite, caught = minimal_suite(catches), covered(catches, catches)
        assert covered(catches, suite) == caught
        assert not suite or all(covered(catches, s) != caught for s in combinations(catches, len(suite) - 1))
        assert minimal_suite(dict(reversed(catches.items()))) == suite


def test_a_large_sparse_matrix_is_solved():
    catches = random_matrix(random.Random(0), 220, 64, 0.05)
    suite = minimal_suite(catches)
    assert (len(suite), covered(catches, suite)) == (14, covered(catches, catches))
    assert minimal_suite(dict(reversed(catches.items()))) == suite


def test_the_case_that_catches_most_is_left_out_where_it_does_not_help():
    assert minimal_suite({"greedy": "bcde", "left": "abc", "right": "def"}) == ["left", "right"]
