from drivebench_pipeline.storage.lake import _RowCache


def test_a_blocks_files_are_decoded_once_and_let_go_for_the_next_block():
    files, decoded = _RowCache(), []
    qa, scores = "qa/source=s/block=b0/a.parquet", "scores/model=m/source=s/block=b0/b.parquet"
    whole, other = "selection/source=s/c.parquet", "qa/source=s/block=b1/d.parquet"
    for key in (qa, scores, whole, qa, scores, other, qa):
        assert files.rows(key, lambda key=key: decoded.append(key) or [key]) == [key]
    assert decoded == [qa, scores, whole, other, qa]
