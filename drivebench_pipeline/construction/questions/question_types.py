"""Every type of question that the simulator asks. To add one, add a declaration to `QUESTION_TYPES`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from drivebench_pipeline.construction.questions.experiments import ExperimentResult, Experiments
from drivebench_pipeline.construction.questions.subjects import Subject
from drivebench_pipeline.domain.questions import Frame
from drivebench_pipeline.simulation.actions import GENTLE_BRAKING_MPS2, HALF_A_LANE_M, HARD_BRAKING_MPS2

QUESTIONS_VERSION = 3
"""Raise it when the same sample and graph would get other questions, as after adding a type."""


@dataclass(frozen=True, eq=False)
class QuestionType:
    """One wording, whom it may be asked about, and the experiment that answers it.

    In its texts, `{red}` and `{blue}` stand for the subjects. Its functions take them in that order.
    """

    category: str
    wording: str
    """One positive sentence. `prompts/terms.md` says what counts as faster, slower and gentle."""
    experiment: Callable[..., ExperimentResult | None]
    """Takes the sample's `Experiments`, then the subjects."""
    yes: Callable[..., bool]
    """Whom the graph allows to be the Yes twin. The experiment must agree."""
    no: Callable[..., bool]
    if_yes: str
    """The explanation, in the driver's voice. `{m}` is the finding's figure."""
    if_no: str
    premise: str | None = None
    """The change, as it is stated when the path is asked for too. Without one, no path is."""
    none_category: str | None = None
    """Makes it multiple choice, among lettered boxes. This is its category where "None of them" is right."""
    about_signals: bool = False
    """Whether both twins mark a logged signal. No other type does: a line is easily told from a box."""

    @property
    def n_subjects(self) -> int:
        return 2 if "{blue}" in self.wording else 1


def _anyone(red: Subject) -> bool:
    return True


def _may_block(red: Subject) -> bool:
    return red.is_active or bool(red.hidden_by)


def _bars(red: Subject) -> bool:
    return red.signal_state == "red" and not red.is_idle


def _is_an_idle_red(red: Subject) -> bool:
    return red.signal_state == "red" and red.is_idle


def _is_redundant(red: Subject, blue: Subject) -> bool:
    return red.is_active and blue.label in red.hidden_by


def _is_shielded(red: Subject, blue: Subject) -> bool:
    return not red.is_active and blue.label in red.hidden_by


def _is_idle_beside_a_cause(red: Subject, blue: Subject) -> bool:
    return red.is_idle and blue.is_active


def _is_held_up(red: Subject, blue: Subject) -> bool:
    return blue.holds_up(red)


def _holds_up_a_cause(red: Subject, blue: Subject) -> bool:
    return red.holds_up(blue) and blue.is_active


def _is_a_held_up_cause(red: Subject, blue: Subject) -> bool:
    return blue.holds_up(red) and red.is_active


def _is_a_linked_cause(red: Subject, blue: Subject) -> bool:
    return red.is_cause and (red.holds_up(blue) or blue.holds_up(red))


def _has_no_direct_effect(red: Subject, blue: Subject) -> bool:
    return blue.is_active and (red.is_idle or (red.holds_up(blue) and not red.is_active))


def _confounds(red: Subject, blue: Subject) -> bool:
    return red.holds_up(blue) and red.is_active and blue.is_active


_EARLIER: Frame = "T=-1.5"
_FASTER = "would you drive faster over the next 4 seconds?"
_SLOWER = "would you drive more slowly over the next 4 seconds?"
_FURTHER = "would you get further by 4 seconds from now?"
_HOLDS_ME_BACK = "without {red} I would get {m} further within 4 seconds, so it is holding me back"
_NO_DIFFERENCE = "I would drive just the same without {red}"
_LOSES = "I would have to slow for it, and would lose {m} within 4 seconds"

QUESTION_TYPES = (
    # Rung 0: what is holding the ego back.
    QuestionType(
        "DQ-Binary",
        "Is {red} holding you back now?",
        Experiments.removed,
        yes=lambda red: red.is_cause,
        no=lambda red: red.is_idle,
        if_yes=_HOLDS_ME_BACK,
        if_no=_NO_DIFFERENCE,
    ),
    QuestionType(
        "DQ-Binary",
        "Does {red} affect how you are driving now?",
        Experiments.as_the_graph_says,
        yes=lambda red: red.agent is None and red.is_active,
        no=lambda red: red.is_idle,
        if_yes="I am responding to {red}",
        if_no=_NO_DIFFERENCE,
    ),
    QuestionType(
        "CaI",
        "Which of {red} is holding you back now?",
        Experiments.removed,
        yes=lambda red: red.is_cause,
        no=lambda red: red.is_idle,
        if_yes=_HOLDS_ME_BACK,
        if_no=_NO_DIFFERENCE,
        none_category="DR-Empty",
    ),
    QuestionType(
        "DQ-Contrast",
        "Which of {red} is limiting your speed now?",
        Experiments.removed,
        yes=lambda red: red.is_cause,
        no=lambda red: red.is_dormant,
        if_yes=_HOLDS_ME_BACK,
        if_no=_NO_DIFFERENCE,
        none_category="DQ-Empty",
    ),
    QuestionType(
        "AR",
        "Is {red} holding up {blue}?",
        Experiments.holds_up,
        yes=Subject.holds_up,
        no=_is_held_up,
        if_yes="without {red}, {blue} would get {m} further",
        if_no="it is the other way round: {red} is held up by {blue}",
    ),
    QuestionType(
        "CA",
        "Is {red} slowing you down by holding up {blue}?",
        partial(Experiments.ignored, frame="T=0"),
        yes=_holds_up_a_cause,
        no=_is_held_up,
        if_yes="if {blue} were not held up by {red}, I would get {m} further",
        if_no="it is the other way round: {red} is held up by {blue}",
    ),
    # Rung 1: what goes with what.
    QuestionType(
        "CI",
        "Is {red} a reason why you are not driving faster now?",
        Experiments.removed,
        yes=lambda red: red.is_cause,
        no=lambda red: red.is_distractor,
        if_yes=_HOLDS_ME_BACK,
        if_no=_NO_DIFFERENCE,
    ),
    QuestionType(
        "EL-Decouple",
        "Will {red} be in your path, ahead of you, at any time in the next 4 seconds?",
        Experiments.gets_in_the_path,
        yes=_anyone,
        no=lambda red: red.is_idle,
        if_yes="as things are going, {red} will be in my path within that time",
        if_no="as things are going, {red} will stay clear of my path",
    ),
    *(
        QuestionType(
            "EL-Decouple",
            f"If nobody changed speed, would you draw level with {{red}} within the next {time}?",
            partial(Experiments.draws_level, within_s=seconds),
            yes=lambda red: red.is_idle,
            no=lambda red: red.is_idle,
            if_yes="in that time I would gain {m} on {red}, which is more than the gap",
            if_no="in that time I would gain {m} on {red}, which is less than the gap",
        )
        for seconds, time in [(1, "second"), (2, "2 seconds"), (3, "3 seconds"), (4, "4 seconds")]
    ),
    QuestionType(
        "EL-Conditional",
        "Is {red}, rather than {blue}, holding you back now?",
        lambda experiments, red, blue: experiments.removed(red),
        yes=lambda red, blue: red.is_cause and blue.is_idle,
        no=lambda red, blue: red.is_idle and blue.is_cause,
        if_yes=_HOLDS_ME_BACK,
        if_no=_NO_DIFFERENCE + ", since it is {blue} that holds me back",
    ),
    QuestionType(
        "EL-Shield",
        "Is {blue} all that keeps {red} from holding you back?",
        Experiments.exposed,
        yes=_is_shielded,
        no=_is_idle_beside_a_cause,
        if_yes="without {blue}, I would have to slow for {red}",
        if_no="even without {blue}, {red} would not hold me back",
    ),
    QuestionType(
        "CB",
        "If {blue} disappeared now, would {red} still hold you back?",
        Experiments.exposed,
        yes=lambda red, blue: red.is_active and blue.is_active and not (red.affects or blue.affects),
        no=_is_idle_beside_a_cause,
        if_yes="each holds me back by itself: without {blue}, {red} would cost me {m}",
        if_no="with or without {blue}, {red} does not hold me back",
    ),
    # Rung 2: what a change now would do.
    QuestionType(
        "NI",
        f"If {{red}} disappeared now, {_FASTER}",
        Experiments.removed,
        yes=lambda red: red.is_cause,
        no=lambda red: red.is_distractor,
        if_yes=_HOLDS_ME_BACK,
        if_no=_NO_DIFFERENCE,
        premise="{red} disappears now",
    ),
    QuestionType(
        "NI",
        "If {red} disappeared now, would your way be clear to move off?",
        Experiments.clears_the_start,
        yes=_may_block,
        no=lambda red: _may_block(red) or red.is_idle,
        if_yes="{red} is the only one in my way",
        if_no="without {red}, someone else would still be in my way",
    ),
    QuestionType(
        "AB-Ego",
        "If you wanted to move off now, would {red} be in your way?",
        Experiments.blocks_the_start,
        yes=_may_block,
        no=lambda red: red.is_idle,
        if_yes="I cannot move off while {red} is so close ahead of me",
        if_no="{red} would not keep me from moving off",
    ),
    QuestionType(
        "AB-Element",
        f"If {{red}} braked hard to a stop now, {_SLOWER}",
        Experiments.brakes,
        yes=lambda red: red.is_active or red.is_dormant,
        no=lambda red: red.is_idle,
        if_yes="if {red} stopped, " + _LOSES,
        if_no="if {red} stopped, it would not be in my way within 4 seconds",
        premise="{red} brakes hard to a stop now",
    ),
    QuestionType(
        "AB-Element",
        "Which of {red} would slow you down if it started moving into your lane now?",
        Experiments.enters,
        yes=lambda red: red.is_dormant,
        no=lambda red: red.is_idle,
        if_yes="if {red} moved into my lane, " + _LOSES,
        if_no="{red} would not get in my way within 4 seconds",
        none_category="AB-Element",
    ),
    *(
        QuestionType(
            "AB-Ego",
            f"If you moved {size} towards {{red}} now and drove on, would it hold you back?",
            partial(Experiments.veered_at, by_m=by_m),
            yes=lambda red: red.is_dormant,
            no=lambda red: red.is_idle,
            if_yes=f"{size} over, I would have {{red}} in my way",
            if_no=f"{size} over, I would not have {{red}} in my way within 4 seconds",
        )
        for size, by_m in [("half a lane", HALF_A_LANE_M), ("a whole lane", 2 * HALF_A_LANE_M)]
    ),
    *(
        QuestionType(
            "AB-Ego",
            f"If you started braking {how}, would you stop before drawing level with where {{red}} is now?",
            partial(Experiments.stops_short_of, braking_mps2=braking_mps2, after_s=after_s),
            yes=_anyone,
            no=_anyone,
            if_yes="stopping takes me {m}, which is less than the gap to {red}",
            if_no="stopping takes me {m}, which is more than the gap to {red}",
        )
        for how, braking_mps2, after_s in [
            ("hard now", HARD_BRAKING_MPS2, 0),
            ("gently now", GENTLE_BRAKING_MPS2, 0),
            ("gently in 2 seconds", GENTLE_BRAKING_MPS2, 2),
        ]
    ),
    QuestionType(
        "AB-Context",
        "If {blue} disappeared now, would {red} start to hold you back?",
        Experiments.exposed,
        yes=_is_shielded,
        no=_is_idle_beside_a_cause,
        if_yes="without {blue}, I would have to slow for {red}",
        if_no="even without {blue}, {red} would not hold me back",
    ),
    QuestionType(
        "CDE",
        "If {red} disappeared now but {blue} moved just as before, would you drive faster?",
        lambda experiments, red, blue: experiments.removed_directly(red, "T=0"),
        yes=_is_a_linked_cause,
        no=_has_no_direct_effect,
        if_yes="{red} holds me back directly, so I would get {m} further",
        if_no="I would still be held back by {blue}",
        premise="{red} disappears now, and {blue} moves just as before",
    ),
    QuestionType(
        "CoI",
        "Is {red} directly in the way of both you and {blue}?",
        Experiments.confounds,
        yes=_confounds,
        no=_is_a_held_up_cause,
        if_yes="{red} holds up {blue}, and would hold me back even without that one",
        if_no="it is the other way round: {red} is held up by {blue}",
    ),
    QuestionType(
        "CoI",
        "Did {red} and {blue} set off on the same cue, such as a signal?",
        Experiments.set_off_together,
        yes=lambda red, blue: blue.label in red.shares_a_cue_with,
        no=_is_idle_beside_a_cause,
        if_yes="both stood, and then set off at the same moment, though neither holds up the other",
        if_no="{red} did not set off when {blue} did",
    ),
    QuestionType(
        "BAS",
        "To isolate the effect of {blue} on your speed, must you hold {red} fixed?",
        Experiments.confounds,
        yes=_confounds,
        no=_is_a_held_up_cause,
        if_yes="{red} slows both me and {blue}, so its effect would be mistaken for that one's",
        if_no="{red} passes on the effect of {blue}, so holding it fixed would hide part of that effect",
    ),
    # Rung 3: what would have been.
    QuestionType(
        "CR",
        f"If {{red}} had disappeared 1.5 seconds ago, {_FURTHER}",
        partial(Experiments.removed, frame=_EARLIER),
        yes=lambda red: red.is_active and not red.hidden_by,
        no=lambda red: red.is_idle,
        if_yes="without {red} I would have got {m} further",
        if_no="I would have driven just the same without {red}",
        premise="{red} disappeared 1.5 seconds ago",
    ),
    QuestionType(
        "SC",
        "If all other road users disappeared now, would {red} alone hold you back?",
        Experiments.alone,
        yes=lambda red: red.is_active,
        no=lambda red: red.is_idle,
        if_yes="even by itself, {red} would cost me {m} within 4 seconds",
        if_no="{red} would not hold me back even on an empty road",
    ),
    QuestionType(
        "NC",
        f"If both {{red}} and {{blue}} had disappeared 1.5 seconds ago, {_FURTHER}",
        partial(Experiments.removed_together, frame=_EARLIER),
        yes=_is_redundant,
        no=lambda red, blue: _is_idle_beside_a_cause(red, blue) and bool(blue.hidden_by),
        if_yes="either would hold me back by itself, but without both I would have got {m} further",
        if_no="someone else would have held me back just as much as {blue}",
        premise="{red} and {blue} disappeared 1.5 seconds ago",
    ),
    QuestionType(
        "NDE",
        "If {red} had disappeared 1.5 seconds ago but {blue} moved just as before, would you get further?",
        lambda experiments, red, blue: experiments.removed_directly(red, _EARLIER),
        yes=_is_a_linked_cause,
        no=_has_no_direct_effect,
        if_yes="{red} holds me back directly, so I would have got {m} further",
        if_no="I would still have been held back by {blue}",
        premise="{red} disappeared 1.5 seconds ago, and {blue} moves just as before",
    ),
    QuestionType(
        "NIE",
        "If {blue} had driven as if {red} were gone for the last 1.5 seconds, would you get further?",
        partial(Experiments.ignored, frame=_EARLIER),
        yes=_holds_up_a_cause,
        no=_is_held_up,
        if_yes="{blue} would have driven on, and I would have got {m} further",
        if_no="{blue} is not held up by {red}, so it would have driven just the same",
    ),
    QuestionType(
        "WC",
        f"If {{red}} started moving into your lane now, {_SLOWER}",
        Experiments.enters,
        yes=lambda red: red.is_dormant,
        no=lambda red: red.is_idle,
        if_yes="if {red} moved into my lane, " + _LOSES,
        if_no="if {red} made for my lane, it would not get in my way within 4 seconds",
        premise="{red} starts moving into your lane now",
    ),
    QuestionType(
        "TWC",
        f"If {{red}} had started moving into your lane 1.5 seconds ago, {_SLOWER}",
        partial(Experiments.enters, frame=_EARLIER),
        yes=lambda red: red.is_dormant,
        no=lambda red: red.is_idle,
        if_yes="{red} would have got in my way, and cost me {m}",
        if_no="{red} would still not have got in my way",
        premise="{red} started moving into your lane 1.5 seconds ago",
    ),
    # Steering, on rungs 2 and 3.
    QuestionType(
        "NI",
        "If {red} disappeared now, would you steer differently over the next 4 seconds?",
        Experiments.steered_round,
        yes=lambda red: red.is_steered_round,
        no=lambda red: red.is_idle,
        if_yes="I am moving aside for {red}, and without it I would be {m} over, in line with my lane",
        if_no="I would steer just the same without {red}",
        premise="{red} disappears now",
    ),
    QuestionType(
        "AB-Element",
        "If {red} edged half a lane towards your path now, would you have to steer aside to get past it?",
        Experiments.edges_in,
        yes=lambda red: red.is_dormant,
        no=lambda red: red.is_idle,
        if_yes="{red} would reach into my path, so I would move {m} aside to pass it",
        if_no="{red} would still be well clear of my path",
        premise="{red} edges half a lane towards your path now, and you drive on past it",
    ),
    QuestionType(
        "CR",
        "If {red} had disappeared 1.5 seconds ago, would you have steered differently?",
        partial(Experiments.steered_round, frame=_EARLIER),
        yes=lambda red: red.is_steered_round,
        no=lambda red: red.is_idle,
        if_yes="I am moving aside for {red}, and without it I would be {m} over, in line with my lane",
        if_no="I would have steered just the same without {red}",
        premise="{red} disappeared 1.5 seconds ago",
    ),
    # Logged signals, on rungs 0, 2 and 3.
    QuestionType(
        "DQ-Binary",
        "Is {red} making you slow down or wait now?",
        Experiments.removed,
        yes=_bars,
        no=lambda red: red.is_idle or red.signal_state == "green",
        if_yes="{red} is for my lane, and costs me {m} within 4 seconds",
        if_no="{red} does not hold me back",
        about_signals=True,
    ),
    QuestionType(
        "AB-Element",
        f"If {{red}} turned green now, {_FASTER}",
        Experiments.removed,
        yes=_bars,
        no=_is_an_idle_red,
        if_yes="{red} is holding me back, so on green I would get {m} further",
        if_no="{red} does not hold me back, so I would drive just the same",
        premise="{red} turns green now",
        about_signals=True,
    ),
    QuestionType(
        "AB-Element",
        f"If {{red}} turned red now, {_SLOWER}",
        Experiments.turns_red,
        yes=lambda red: red.signal_state == "green" and red.is_active,
        no=lambda red: red.signal_state == "green" and red.is_idle,
        if_yes="if {red} turned red, " + _LOSES,
        if_no="even on red, {red} would not hold me back within 4 seconds",
        premise="{red} turns red now",
        about_signals=True,
    ),
    QuestionType(
        "CR",
        f"If {{red}} had been green for the last 1.5 seconds, {_FURTHER}",
        partial(Experiments.removed, frame=_EARLIER),
        yes=_bars,
        no=_is_an_idle_red,
        if_yes="{red} is holding me back, so on green I would have got {m} further",
        if_no="{red} does not hold me back, so I would have driven just the same",
        premise="{red} has been green for the last 1.5 seconds",
        about_signals=True,
    ),
)
