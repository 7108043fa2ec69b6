"""The commands that read the lake: `sql`, `show`, `why` and `diff`."""

import json
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import print_json, print_results, print_table, say
from drivebench_pipeline.domain.text import counted
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import csv_text
from drivebench_pipeline.reporting.display import dollars

_ROWS_SHOWN = 200
_CHARACTERS_SHOWN = 300
_PAGE = "pictures/request.html"

Lineage = dict[str, Any]


def sql(
    query: Annotated[str, typer.Argument(help="A query in DuckDB's SQL.")],
    as_json: options.AsJson = False,
    as_csv: Annotated[
        bool,
        typer.Option(
            "--csv",
            help="Print every row as CSV. Text that a spreadsheet would run as a formula gets a ' in front.",
        ),
    ] = False,
) -> None:
    """Query the project's tables with SQL.

    Start from `results`, which has a row for each model and question.
    `SHOW TABLES` lists the other tables. The first 200 rows are printed, or all
    of them with --csv or --json. You can query while a run is in progress.

    Examples:
      drivebench sql "SELECT model, avg(correct::INT) FROM results GROUP BY ALL"
      drivebench sql --csv "SELECT * FROM problems" > problems.csv
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline import sql as lake_sql
    from drivebench_pipeline.project import Project

    if as_json and as_csv:
        raise InputError("--csv", "cannot be used together with --json", "Choose one.")
    result = lake_sql.query(Project(project_root()).lake, query)
    if as_json:
        print_json(result.as_dicts())
    elif as_csv:
        sys.stdout.write(csv_text(result.columns, ([_flat(value) for value in row] for row in result.rows)))
    elif result.columns:
        print_table(result.columns, ([_shown(value) for value in row] for row in result.rows[:_ROWS_SHOWN]))
        more = (
            f". Only the first {_ROWS_SHOWN} are shown; --csv or --json prints them all."
            if len(result.rows) > _ROWS_SHOWN
            else ""
        )
        say(f"{counted(len(result.rows), 'row')}{more}")


def show(
    id: Annotated[
        str,
        typer.Argument(
            help="The request's id, MODEL/SOURCE/SCENE/SAMPLE/QUESTION. You may leave parts out, and the "
            "first match is shown."
        ),
    ] = "",
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=f"The HTML page to write. By default, {_PAGE} in the project."),
    ] = None,
    source: options.Sources = None,
    as_json: options.AsJson = False,
) -> None:
    """Show one request exactly as `run` would send it, without sending it.

    It prints the prompt, and writes a page that also shows the pictures. It
    needs no API key and spends nothing. Add /cte to the id to see a request for
    a counterfactual trajectory.

    Example:
      drivebench show mine
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.plan import rehearsal_of
    from drivebench_pipeline.pipeline.request_preview import preview_request
    from drivebench_pipeline.project import Project, RunOptions
    from drivebench_pipeline.storage.durable import write_whole

    with (
        Project(project_root()) as project,
        rehearsal_of(project, RunOptions(sources=source or ())) as rehearsal,
    ):
        preview = preview_request(rehearsal, id)
        page = out.expanduser() if out else project.root / _PAGE
        write_whole(page, preview.as_page().encode())
    if as_json:
        print_json(preview.as_dict() | {"page": page})
        return
    say("\n".join([f"{preview.id}\n", *_sent(preview.as_dict())]))
    say(f"\nNothing was sent. The page with the pictures is {page}")


def why(
    id: Annotated[
        str,
        typer.Argument(
            help="The score's id, MODEL/SOURCE/SCENE/SAMPLE/QUESTION. You may leave parts out. If several "
            "scores match, they are listed."
        ),
    ],
    as_json: options.AsJson = False,
) -> None:
    """Explain one score, from the model's response back to the raw files.

    It prints the score, the response and how it was read, the request, the
    question, the causal graph with its reviews, and the files behind them. Add
    /cte to the id for the question's counterfactual trajectory.

    Example:
      drivebench why rule_based/scene-0523/SAMPLED_1/traj_BTE
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.lineage import find_score, lineage
    from drivebench_pipeline.project import Project

    with Project(project_root()) as project:
        found = lineage(project, find_score(project, id))
    if as_json:
        print_json(found)
        return
    say(found["id"])
    for title, needs, lines in (
        ("Score", "score", _score),
        ("Reading", "read_as", lambda found: found["read_as"]),
        ("Judgements", "judgements", _judgements),
        ("Response", "prediction", _response),
        ("Request", "prediction", _request),
        ("Checkpoint", "checkpoint", _checkpoint),
        ("Question", "question", _question),
        ("Graph", "graph", _graph),
        ("Author's requests", "author_requests", _author_requests),
        ("Review", "graph", _review),
        ("Record", "record", _record),
        ("Raw files", "raw_files", _raw_files),
    ):
        if found[needs]:
            say(f"\n{title}\n" + textwrap.indent("\n".join(lines(found)), "  "))


def diff(
    before: Annotated[
        str | None, typer.Argument(help="What to compare from: a run's number, a model's name, or MODEL@RUN.")
    ] = None,
    after: Annotated[
        str | None,
        typer.Argument(help="What to compare it with, written the same way. By default, the latest run."),
    ] = None,
    source: options.Sources = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Compare only this model. It may be a pattern, such as 'ckpt-*'. Repeat it for several. By "
            "default, all.",
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare two runs or two models.

    It prints the settings that differ, the difference in accuracy, and the
    questions whose outcome changed.

    Examples:
      drivebench diff              # the last two runs
      drivebench diff 3 5          # runs 3 and 5
      drivebench diff base mine    # two models
      drivebench diff mine         # a model before and after its last change
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline import diff as comparing
    from drivebench_pipeline.project import Project

    with Project(project_root()) as project:
        found = comparing.diff(project, before, after, source or (), model or ())
    if as_json:
        print_json(found)
    else:
        print_results(comparing.printed_diff(found))


def _flat(value: object) -> object:
    return json.dumps(value, default=str, ensure_ascii=False) if isinstance(value, list | dict) else value


def _shown(value: object) -> str:
    text = (
        "NULL" if value is None else f"{round(value, 6)}" if isinstance(value, float) else str(_flat(value))
    )
    return text if len(text) <= _CHARACTERS_SHOWN else text[:_CHARACTERS_SHOWN] + "…"


def _score(found: Lineage) -> Iterator[str]:
    score = found["score"]
    if score["task"] == "qa":
        read = f"read as {score['predicted']}" if score["predicted"] else "no answer"
        verdict = {True: "correct", False: "wrong", None: "unscored"}[score["correct"]]
        yield f"{verdict}: {read}, and the truth is {' or '.join(score['accepted_answers'])}"
    elif score["ade_m"] is not None:
        yield f"ADE {score['ade_m']:.2f} m over {score['horizon_s']:g} s, in the frame {score['frame']}"
    yield f"status {score['status']}, protocol {score['protocol']}"


def _judgements(found: Lineage) -> Iterator[str]:
    for mark in found["judgements"]:
        score = mark["status"] if mark["score"] is None else mark["score"]
        yield f"{mark['judge']} {mark['dimension']}: {score}. {mark['reason'] or ''}"


def _response(found: Lineage) -> Iterator[str]:
    prediction = found["prediction"]
    yield prediction["response"] or f"({prediction['status']}) {prediction['error'] or ''}"
    if prediction["ending"] in {"refused", "truncated"}:
        yield f"({prediction['ending']})"


def _request(found: Lineage) -> Iterator[str]:
    prediction, bill = found["prediction"], found["request"]
    if not prediction["request_key"]:
        yield "None was sent: the answer comes from a baseline or from stored outputs."
        return
    yield f"journal key {prediction['request_key']}, preset {prediction['preset']}"
    if bill:
        tokens = f"{bill['input_tokens']:,} tokens in, {bill['output_tokens']:,} out"
        yield f"{tokens}, {dollars(bill['cost_usd'])}"
    if found["sent"]:
        yield from _sent(found["sent"])
        return
    yield (
        "The whole request cannot be shown, because an audit altered it or its inputs have changed since. "
        "This was its last text:"
    )
    yield prediction["prompt"] or ""


def _sent(request: dict[str, Any]) -> Iterator[str]:
    pictures = [part for part in request["message"] if "picture" in part]
    yield "--- System prompt"
    yield request["system"]
    yield f"--- Message, with {counted(len(pictures), 'picture')}"
    for part in request["message"]:
        yield part["text"] if "text" in part else "[{width_px} × {height_px}, {origin}]".format_map(part)
    if request["data"]:
        yield "--- A plug-in also gets `observation` and `query`, which `why --json` prints"


def _checkpoint(found: Lineage) -> Iterator[str]:
    checkpoint = found["checkpoint"]
    yield f"adaptation {checkpoint['adaptation']}"
    if merge := checkpoint["merge"]:
        yield (
            f"{merge['folder']}: {merge['method']} of {merge['base']} and {merge['expert']} at "
            f"{merge['alpha']:g}"
        )
    if adapter := checkpoint["adapter"]:
        trained = (
            f"{adapter['n_steps']:,} steps on {adapter['n_examples']:,} examples of {adapter['manifest']}"
        )
        yield f"{adapter['folder']}: {adapter['method']} on {adapter['backbone']}, {trained}"


def _question(found: Lineage) -> Iterator[str]:
    question = found["question"]
    rung = None if question["rung"] is None else f"rung {question['rung']}"
    labels = question["qa_type"], rung, question["category"], question["obstacle_type"], question["position"]
    yield f"{', '.join(filter(None, labels))}, by {question['author']}"
    yield question["question"]
    yield from question["options"] or ()
    for mark in question["marks"]:
        yield f"Marked {mark['tag']}: {mark['element']}, {mark['in_words']}"
    yield f"Answer: {' or '.join(question['accepted_answers']).removesuffix('.')}. {question['reasoning']}"
    if question["intervention"] and question["intervention"]["operation_detail"]:
        yield f"Intervention: {question['intervention']['operation_detail']}"


def _graph(found: Lineage) -> Iterator[str]:
    graph = found["graph"]
    yield f"by {graph['author']}. {graph['basis']}"
    yield graph["ego_state"]["behavior_explanation"]
    for edge in graph["ego_edges"]:
        yield f"{edge['source']} → ego: {edge['effect_type']}, {edge['causal_status']}"
        yield f"  {edge['mechanism']} {edge['justification']}"
    yield f"Distractors: {', '.join(distractor['id'] for distractor in graph['distractors']) or 'none'}"


def _author_requests(found: Lineage) -> Iterator[str]:
    for bill in found["author_requests"]:
        yield f"{bill['stage']}: journal key {bill['request_key']}, {dollars(bill['cost_usd'])}"


def _review(found: Lineage) -> Iterator[str]:
    verifier = found["graph"]["verified_by"]
    yield f"Verified by {verifier}." if verifier else "Nobody has verified this graph."
    for review in found["reviews"]:
        edit = ", with edits" if review["edited"] else ""
        yield f"{review['path']} ({review['state']}): {review['verdict']}{edit}. {review['note'] or ''}"


def _record(found: Lineage) -> Iterator[str]:
    record = found["record"]
    yield f"{record['scene_id']} {record['sample_id']} of the source {found['source']}"
    facts = (
        "dataset",
        "location",
        "frame_index",
        "frame_token",
        "timestamp_ns",
        "nav_command",
        "ego_speed_mps",
    )
    yield ", ".join(f"{name} {record[name]}" for name in facts if record[name] is not None)
    if record["synthetic"]:
        yield "This drive is synthetic."


def _raw_files(found: Lineage) -> Iterator[str]:
    tables = found["record"]["raw_files"]
    yield from tables
    if not found["sent"] and (frames := found["raw_files"][len(tables) :]):
        yield "All the sample's frames, whether or not a model saw them:"
        yield from frames
