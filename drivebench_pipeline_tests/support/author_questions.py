"""The questions of the stand-in author: as a model would reply, and true to the graph in the request."""

import re

_OUTCOMES = {"effect": "would that change how you drive?", "no_effect": "would you drive just the same?"}
_INFLUENCE = {"effect": "Does {} limit your speed?", "no_effect": "Is your speed unaffected by {}?"}
_COLOURS = ("red", "blue", "green", "grey", "white", "black", "brown")


def binary(category, subject, text, has_effect, *, yes_means="effect", change=None, **more):
    """`change` is an action, or the fields in which the change differs from removing the subject now."""
    if change is not None:
        usual = {"action": "remove", "targets": [subject], "when": "now", "description": "It is different"}
        change = (
            usual | {"alters_ego": has_effect} | ({"action": change} if isinstance(change, str) else change)
        )
    return {
        "category": category,
        "elements": [subject],
        "preamble": "You are driving on.",
        "question": text,
        "change": change,
        "reasoning": "I can see what it does.",
        "yes_means": yes_means,
        "answer": "Yes" if has_effect == (yes_means == "effect") else "No",
        **more,
    }


def choice(category, subject, right, wrong=(None, None), **more):
    """`right` and `wrong` are what the options are about."""
    texts = ["It sets my pace", "It is in my way", "It lets me pass", "It turns me off"]
    tags = ["correct", *["mis_visual"] * len(wrong)]
    return {
        "category": category,
        "elements": [subject],
        "preamble": "You are driving on.",
        "question": f"What is it that you mind in the way called {category}?",
        "reasoning": "A glance shows it.",
        "options": [
            {"text": t, "element": e, "tag": g} for t, e, g in zip(texts, [right, *wrong], tags, strict=False)
        ],
        "answer": "see options",
        **more,
    }


def questions_for(text, move):
    """`move` is the action by which a dormant element comes to matter."""
    listed = re.findall(r'^- (\w+): (active_\w+|dormant|distractor)(?:, "(.+)")?$', text, re.MULTILINE)
    names = {
        label: phrase or f"the {_COLOURS[n % 7]} thing{' further on' * (n // 7)}"
        for n, (label, _, phrase) in enumerate(listed)
    }
    first = {status: label for label, status, _ in reversed(listed)}
    cause, idle = first.get("active_sustaining"), first.get("distractor") or first.get("dormant")
    which = re.search(r"^Write the (\w+) set", text, re.MULTILINE)[1]
    yes_means = re.search(r"yes_means is (\w+)\.", text)[1]

    def pair(category, subject, twin, wording, matters=cause, **more):
        return [
            binary(
                category, label, wording.format(names[label]), label == matters, yes_means=yes_means, **more
            )
            | {"pair": category}
            for label in filter(None, (subject, twin))
        ]

    def supposing(premise):
        return f"If {{}} {premise}, {_OUTCOMES[yes_means]}"

    if which == "active":
        subgraph = {"subgraph_id": re.search(rf"^- (D\d+) \(Direct\): {cause}\b", text, re.MULTILINE)[1]}
        earlier, change = supposing("had sped up a moment ago"), {"action": "speed_up", "when": "earlier"}
        questions = [choice("CaI", cause, cause, **subgraph)]
        questions += pair("CR", cause, idle, earlier, change=change, **subgraph)
    elif which == "dormant":
        subject, context = first["dormant"], {"spatial_context": "It is just outside your lane."}
        questions = pair("DQ-Binary", subject, cause, _INFLUENCE[yes_means])
        lurches = supposing("lurched at you now")
        questions += pair(
            "AB-Element", subject, first.get("distractor"), lurches, subject, change=move, **context
        )
        questions += [choice("DQ-Contrast" if cause else "DQ-Empty", subject, cause, (subject, subject))]
    else:
        questions = pair("NI", first["distractor"], cause, supposing("vanished now"), change="remove")
    return {"questions": questions}
