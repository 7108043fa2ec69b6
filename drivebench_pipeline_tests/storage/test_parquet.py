import threading

from drivebench_pipeline.domain.tables import PROBLEMS, StoredProblem
from drivebench_pipeline.storage.parquet import decode, decode_columns, encode


def test_no_arrow_thread_is_left_holding_the_bytes():
    """One that released them during interpreter shutdown would abort the process after its work was done."""
    released_by = []

    class Watched(bytes):
        def __del__(self):
            released_by.append(threading.get_ident())

    rows = [StoredProblem(item="a", severity="error", message="b", model=None)]
    data = encode(PROBLEMS, rows)
    for _ in range(500):
        assert decode(PROBLEMS, Watched(data)) == rows
        assert decode_columns(Watched(data), ["item", "message"]) == [{"item": "a", "message": "b"}]
    assert released_by == [threading.get_ident()] * 1000
