"""Replies that outlive a change of `max_tokens`.

The cap is part of a request's key. A reply that ended by itself does not depend on it, though, so the journal
notes each cap in use, and a request is looked up under the other caps before it is sent.
"""

from collections import Counter

from drivebench_pipeline.models.journal import Receipt, open_journal
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records
from drivebench_pipeline.project import Project, service

CAPS = f"{JOURNAL}/caps"
_FIRST_DEFAULTS = {512, 4096, 16_384}
"""The first release's defaults. It noted no caps; a cap of the user's shows in the length of what it cut."""
_LENGTHS_TRIED = 2


@service
def note_cap(project: Project, cap: int) -> None:
    """Record that the journal may hold replies under this cap."""
    store, key = project.lake.store, f"{CAPS}/{cap}.log"
    if key not in store.list(CAPS):
        store.put(key, dump_records([]))


def other_caps(project: Project, model: str, cap: int) -> list[int]:
    """The caps, besides this one, under which the journal may hold a model's replies. Largest first."""
    names = (key.removeprefix(f"{CAPS}/").removesuffix(".log") for key in project.lake.store.list(CAPS))
    noted = {int(name) for name in names if name.isdecimal()}
    found = noted | _FIRST_DEFAULTS | _lengths_cut_off(project, model)
    return sorted(found - {cap}, reverse=True)


def stands_under(cap: int, receipt: Receipt, its_cap: int) -> bool:
    """Whether a request that was paid for under another cap would have ended the same under this one."""
    if receipt.ending == "truncated":
        return False
    return receipt.ending == "unanswered" or min(receipt.output_tokens, its_cap) <= cap


def cut_off_error(cap: int) -> str:
    """Why a reply that drivebench's own default cut off is not scored."""
    return (
        f"the reply was cut off, and the entry sets no `max_tokens` (the default is {cap:,}). "
        "A larger `max_tokens` asks again only what was cut off; "
        f"`max_tokens: {cap}` scores those replies as they are"
    )


@service
def _lengths_cut_off(project: Project, model: str) -> set[int]:
    lengths: Counter[int | None] = Counter()
    for total in open_journal(project).totals():
        if total.model == model and total.ending == "truncated":
            lengths[total.cut_off_at] += total.n
    return {length for length, _ in lengths.most_common(_LENGTHS_TRIED) if length}
