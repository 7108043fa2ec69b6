"""The per-timestep records that CausalDriveBench's builder starts from. They hold pictures of the logs."""

import math
from collections.abc import Callable, Iterator, Sequence

from drivebench_pipeline.construction.model_author.context import agent_lines, ego_words
from drivebench_pipeline.construction.records import read_samples
from drivebench_pipeline.construction.release import layout
from drivebench_pipeline.construction.release.contents import with_released_paths
from drivebench_pipeline.domain.records import SLOTS, Sample
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File, json_file

_NOTICE = (
    "# Records\n\nThese folders hold the datasets' own camera frames, and pictures made from their maps and "
    "annotations. They stay under the datasets' terms, and are not for publishing.\n"
)


def timestep_files(project: Project, sources: Sequence[str], warn: Callable[[str], None]) -> Iterator[File]:
    """The files of every sample, selected or not. A frame that cannot be drawn gives a warning instead."""
    from drivebench_pipeline.pictures.files import slot_drawings

    yield ("README.md",), _NOTICE
    for name in sources:
        source, faults = catalog(project).source(name), []
        for block in catalog(project).blocks(name):
            samples = read_samples(project, Partition(name, block))
            for done, sample in enumerate(samples, start=1):
                folder = name, *sample.record.sample_key
                for names, content in _described(sample, imported=is_imported(project, name)).items():
                    yield (*folder, *names), json_file(content)
                for path, draw in slot_drawings(source, sample):
                    try:
                        yield (*folder, *path.split("/")), draw()
                    except InputError as error:
                        faults.append(error)
                project.on_progress(f"records {name}/{block}", done, len(samples))
        if faults:
            left_out = f"{len(faults):,} camera frames of {name} are left out of the records."
            warn(f"{left_out} The first is {faults[0]}")


def _described(sample: Sample, *, imported: bool) -> dict[tuple[str, ...], Json]:
    record, agents, now = with_released_paths(sample.record, imported=imported), sample.agents, SLOTS[-1]
    lines = [f"ego: {ego_words(record)}", *agent_lines(sample)]
    return {
        ("meta.json",): layout.meta(record, len(agents)),
        (now, "state.json"): layout.state(record, agents, math.inf, agent_futures=True),
        (now, "calib.json"): layout.calib(record),
        (now, "uuid_map.json"): {agent.label: agent.track_id for agent in agents},
        (now, "state_desc.json"): {"description": "\n".join(lines)},
    }
