"""Every speed and memory target, each beside its peer: `make bench`."""

from benchmarks.camera_frames import camera_frames
from benchmarks.cluster import cluster
from benchmarks.full_size import cores, raw_scenes, reruns
from benchmarks.journal import journal
from benchmarks.long_replies import long_replies
from benchmarks.many_questions import many_questions
from benchmarks.measuring import main
from benchmarks.nuscenes_reader import reading
from benchmarks.outputs import outputs
from benchmarks.overhead import orchestration
from benchmarks.throughput import throughput, throughput_with_marks

if __name__ == "__main__":
    main(
        throughput=throughput,
        throughput_with_marks=throughput_with_marks,
        journal=journal,
        many_questions=many_questions,
        reading=reading,
        raw_scenes=raw_scenes,
        reruns=reruns,
        cores=cores,
        outputs=outputs,
        orchestration=orchestration,
        camera_frames=camera_frames,
        long_replies=long_replies,
        cluster=cluster,
    )
