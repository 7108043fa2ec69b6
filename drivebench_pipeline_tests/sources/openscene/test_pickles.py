import contextlib
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from drivebench_pipeline.sources.openscene.drives import LogFrame
from drivebench_pipeline.sources.openscene.pickles import PickleError, load_pickle
from drivebench_pipeline_tests.support.openscene import frames

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
KINDS = st.sampled_from(["<f8", ">f4", "<i8", "u1", "?", "<U3", "S2"])


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("pickles") / "log.pkl"

    def loaded(data):
        path.write_bytes(data)
        return load_pickle(path)

    return loaded


@QUICK
@given(
    arrays.arrays(KINDS, arrays.array_shapes(min_dims=0, min_side=0, max_side=3)),
    st.integers(2, 5),
    st.booleans(),
)
def test_arrays_come_back_as_they_were(load, array, protocol, transposed):
    array = array.T if transposed else array
    found = np.asarray(load(pickle.dumps(array, protocol)))
    assert found.shape == array.shape
    np.testing.assert_array_equal(found, array)


def test_numpy_2_names_scalars_and_object_arrays(load):
    content = [
        np.arange(3),
        np.float32(0.5),
        np.int64(7),
        np.str_("car"),
        np.array(["a", None], dtype=object),
    ]
    data = pickle.dumps(content, protocol=3).replace(b"numpy.core.", b"numpy._core.")
    assert [np.asarray(value).tolist() for value in load(data)] == [[0, 1, 2], 0.5, 7, "car", ["a", None]]


def test_anything_else_is_refused_and_never_run(load, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    for content, phrase in [
        ([Toucher()], "asks for 'pathlib"),
        (np.load, "asks for 'numpy.load'"),
        (np.zeros(1, "f4,O"), "array of the type"),
    ]:
        with pytest.raises(PickleError, match=phrase):
            load(pickle.dumps(content))
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("data", [b"", b"version https://git-lfs", pickle.dumps(frames(1))[:-40]])
def test_what_is_no_whole_pickle(load, data):
    with pytest.raises(PickleError, match="not a pickle, or is cut short"):
        load(data)


def _repeated(levels):
    return [_repeated(levels - 1)] * 10 if levels else 0.0


_ENCODE = b"c_codecs\nencode\nq\x00X\x00\x00\x01\x00" + b"x" * 2**16 + b"N\x86q\x01"
TRAPS = {
    "a deep key": (b"})" + b"\x85" * 200_000 + b"Ns.", "not a pickle"),
    "a key that doubles": (b"})" + b"2\x86" * 60 + b"Ns.", "not a pickle"),
    "a stated length": (b"\x96" + (2**26).to_bytes(8, "little") + b".", "cut short"),
    "lists that repeat": (pickle.dumps([{"ego2global": _repeated(10)}]), "expands"),
    "a list in itself": (b"]2a.", "expands"),
    "copies of one text": (_ENCODE + b"h\x00h\x01R" * 1000 + b"N.", "expands"),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_a_small_file_cannot_crash_hang_or_fill_the_reader(load, trap):
    data, phrase = TRAPS[trap]
    with pytest.raises(PickleError, match=phrase):
        load(data)


def test_a_far_place_in_the_memo_takes_no_room(load):
    tracemalloc.start()
    assert load(b"Nr\x00\x00\x00\x01.") is None
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 2**20


def test_one_file_cannot_change_how_the_next_is_read(load):
    load(b"cnumpy.core.numeric\n_frombuffer\nN}V__defaults__\nK\x01K\x00\x86\x85s\x86b.")
    assert load(pickle.dumps(np.array([[1, 2]]), protocol=5)).tolist() == [[1, 2]]


@QUICK
@given(
    st.data(),
    st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=5),
)
def test_any_value_in_a_frame_is_read_or_refused(data, value):
    (frame,) = frames(1)
    holder = data.draw(st.sampled_from([frame, frame["anns"], frame["cams"]["CAM_F0"]]))
    holder[data.draw(st.sampled_from(sorted(holder)))] = value
    with contextlib.suppress(ValueError):
        assert np.isfinite(LogFrame(frame).boxes).all()
