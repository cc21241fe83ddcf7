import errno
import io
import pickle
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from irslab.errors import IrslabError
from irslab.results import array_files
from irslab.results.array_files import open_arrays
from irslab.results.channel_files import fingerprint, fit_scenario, read_channels, write_channels
from irslab.storage.directory import Directory

SIMRIS = {"bs_irs": "H:N,M,S", "irs_user": "G:K,N,S", "bs_user": "D:K,M,S"}
SUFFIXES = [".npz", ".mat"]


def ramp(*shape):
    """The arrays of tests/data/mat/write.m."""
    return np.arange(1, np.prod(shape) + 1).reshape(shape, order="F") * (1 - 2j)


def miso(draws=4, elements=5, users=2, antennas=3):
    return {
        "bs_irs": ramp(draws, elements, antennas),
        "irs_user": ramp(draws, users, elements),
        "bs_user": ramp(draws, users, antennas),
    }


def assert_same(channels, expected):
    assert channels.keys() == expected.keys()
    for name, array in channels.items():
        np.testing.assert_array_equal(array, expected[name], strict=True, err_msg=name)
        assert array.flags.c_contiguous and array.flags.writeable


def refusal(path, arrays=None):
    with pytest.raises(IrslabError) as caught:
        read_channels(path, arrays)
    message = str(caught.value)
    assert message.startswith(f"{path}: ") and "\n" not in message
    return message.removeprefix(f"{path}: ")


@pytest.fixture
def d2d(data):
    return dict(np.load(data / "d2d-25x35x50.npz"))


@pytest.fixture
def save(tmp_path):
    """Writes arrays as a user would, without irslab."""

    def write(arrays, suffix=".npz"):
        path = tmp_path / f"channels{suffix}"
        if suffix == ".npz":
            np.savez_compressed(path, **arrays)
        else:
            scipy.io.savemat(path, arrays)
        return path

    return write


@pytest.mark.parametrize("form", ["v6", "v7", "v73", "hdf5"])
def test_simris_files_are_read_through_a_map(data, form):
    shapes = {"bs_irs": (5, 3, 4), "irs_user": (2, 5, 4), "bs_user": (2, 3, 4)}
    expected = {name: np.moveaxis(ramp(*shape), -1, 0) for name, shape in shapes.items()}
    path = data / f"mat/simris-{form}.mat"
    assert_same(read_channels(path, SIMRIS), expected)
    from_integers = read_channels(path, SIMRIS | {"bs_irs": "counts:N,M,S"})
    assert_same(from_integers, expected | {"bs_irs": expected["bs_irs"].real + 0j})


@pytest.mark.parametrize("form", ["v7", "v73"])
def test_a_dropped_last_axis_comes_back_in_single_precision(data, form):
    expected = {name: array.astype(np.complex64) for name, array in miso(antennas=1).items()}
    assert_same(read_channels(data / f"mat/one-antenna-{form}.mat"), expected)


@pytest.mark.parametrize("form", ["v7", "v73", "hdf5"])
@pytest.mark.parametrize("variable", ["note", "setup", "labels", "mask", "gone"])
def test_variables_that_are_no_numbers_are_refused(data, form, variable):
    message = refusal(data / f"mat/simris-{form}.mat", SIMRIS | {"bs_irs": variable})
    problem = "is empty" if variable == "gone" else "must be a full array of numbers"
    assert message.startswith(f"bs_irs ('{variable}') {problem}")


def test_the_v73_sample_that_matlab_wrote_equals_its_v7_twin():
    samples = Path(scipy.io.matlab.__file__).parent / "tests/data"
    if not samples.is_dir():
        pytest.skip("this SciPy was installed without its test data")
    expected = scipy.io.loadmat(samples / "testdouble_7.4_GLNX86.mat")["testdouble"]
    with open_arrays(Directory(samples), "testhdf5_7.4_GLNX86.mat") as variables:
        np.testing.assert_array_equal(variables["testdouble"].load(), expected, strict=True)


def test_octave_text_says_how_to_save(data):
    assert "save -v7" in refusal(data / "mat/simris-text.mat", SIMRIS)


def test_plain_hdf5_is_refused_because_its_axis_order_is_unknown(tmp_path):
    with h5py.File(tmp_path / "plain.mat", "w") as file:
        file.update(miso())
    assert "plain HDF5" in refusal(tmp_path / "plain.mat")


@pytest.mark.parametrize("name", ["a.npz", "a.mat", "new folder/É.MAT", "A.NPZ"])
def test_written_files_are_read_back_here_and_by_plain_libraries(tmp_path, d2d, name):
    path = tmp_path / name
    write_channels(path, d2d)
    assert_same(read_channels(path), d2d)
    plain = np.load(path) if name.lower().endswith("npz") else scipy.io.loadmat(path)
    assert {key for key in plain if not key.startswith("__")} == set(d2d)
    np.testing.assert_array_equal(plain["tx_cu"], d2d["tx_cu"])
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_writing_never_overwrites(save, suffix):
    path = save(miso(), suffix)
    before = path.read_bytes()
    with pytest.raises(IrslabError, match="already exists"):
        write_channels(path, miso(draws=2))
    assert path.read_bytes() == before


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch, suffix):
    def fill_disk(target, content):
        target.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("shutil.copyfileobj", lambda source, target: fill_disk(target, source))
    monkeypatch.setattr("scipy.io.savemat", fill_disk)
    with pytest.raises(IrslabError, match="No space left"):
        write_channels(tmp_path / f"a{suffix}", miso())
    assert not list(tmp_path.iterdir())


def test_arrays_too_large_for_mat_are_sent_to_npz(tmp_path, monkeypatch):
    monkeypatch.setattr(array_files, "MAX_MAT_ARRAY_BYTES", 100)
    with pytest.raises(IrslabError, match=r"bs_irs .* use \.npz"):
        write_channels(tmp_path / "a.mat", miso())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_later_format_version_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_channels(path, miso())
    path.write_bytes(path.read_bytes().replace(b"format_version=3", b"format_version=9"))
    assert "format version 9" in refusal(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("single", ["S", "K", "M", "N", "SM", "KM"])
def test_squeezed_d2d_arrays_get_their_axes_back(save, suffix, single):
    s, k, m, n = (
        1 if axis in single else size for axis, size in zip("SKMN", (2, 3, 4, 5), strict=True)
    )
    shapes = {"bs_irs": (n,), "irs_cu": (k, n), "bs_cu": (k,), "tx_irs": (m, n), "irs_rx": (m, n)}
    shapes |= {"tx_rx": (m,), "tx_cu": (m, k), "bs_rx": (m,)}
    channels = {name: ramp(s, *shape) for name, shape in shapes.items()}
    squeezed = {name: array.squeeze() for name, array in channels.items()}
    assert_same(read_channels(save(squeezed, suffix)), channels)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_ambiguous_shape_needs_its_axes(save, suffix):
    path = save({"bs_irs": ramp(4, 1), "irs_user": ramp(4, 4)}, suffix)
    message = refusal(path)
    assert all(part in message for part in ("ambiguous", "S=1 N=4 K=4", "S=4 N=1 K=4"))
    one_draw = read_channels(path, {"bs_irs": "N,M", "irs_user": ":K,N"})
    np.testing.assert_array_equal(one_draw["irs_user"], ramp(1, 4, 4))


def test_single_antenna_simris_arrays_are_not_misread_as_having_draws_first(save):
    path = save({"H": ramp(5, 1, 4), "G": ramp(1, 5, 4)}, ".mat")
    assert "give the axes" in refusal(path, {"bs_irs": "H", "irs_user": "G"})
    channels = read_channels(path, {"bs_irs": "H:N,M,S", "irs_user": "G:K,N,S"})
    assert channels["bs_irs"].shape == (4, 5, 1)


def test_an_array_given_without_draws_is_the_same_in_each(save):
    path = save(miso() | {"bs_irs": ramp(3, 5)})
    assert "bs_irs" in refusal(path)
    channels = read_channels(path, {"bs_irs": "M,N"})
    assert_same(channels, miso() | {"bs_irs": np.stack([ramp(3, 5).T] * 4)})


def test_a_map_settles_a_file_that_holds_both_systems(save, d2d):
    path = save(d2d | {"irs_user": ramp(4, 2, 5), "H": ramp(4, 5, 3)})
    assert "different systems" in refusal(path)
    channels = read_channels(path, {"bs_irs": "H", "irs_user": "irs_user"})
    assert_same(channels, miso() | {"bs_user": np.zeros((4, 2, 3), complex)})


def test_mixed_types_and_orders_become_double_precision(save):
    arrays = {
        "bs_irs": np.asfortranarray(ramp(4, 5, 3)).astype(">c8"),
        "irs_user": ramp(4, 2, 5).real.astype(np.int32),
        "bs_user": ramp(4, 2, 3).real.astype(np.float32),
    }
    path = save(arrays | {"notes": np.array({"by": "me"})})
    assert_same(read_channels(path), {name: each.astype(complex) for name, each in arrays.items()})


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda array: None, "tx_cu is missing; it holds bs_irs"),
        (lambda array: array.transpose(0, 2, 1), "tx_cu has shape (2, 25, 35), read as (S, M, K)"),
        (lambda array: array[:1], "S differs"),
        (lambda array: array[0], "tx_cu has shape (35, 25"),
        (lambda array: np.stack([array, array]), "tx_cu has shape (2, 2, 35, 25)"),
        (lambda array: array[:0], "tx_cu is empty"),
        (lambda array: array * [[[1]], [[np.nan]]], "tx_cu holds NaN or infinity, first in draw 1"),
        (lambda array: array + np.inf, "tx_cu holds NaN or infinity, first in draw 0"),
        (lambda array: array.real > 0, "tx_cu must be a full array of numbers"),
        (lambda array: array[0, 0].astype(object), "tx_cu must be a full array of numbers"),
    ],
)
def test_a_bad_array_is_named(save, d2d, suffix, change, expected):
    changed = change(d2d.pop("tx_cu"))
    assert expected in refusal(save(d2d if changed is None else d2d | {"tx_cu": changed}, suffix))


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({}, "it holds H, G, D"),
        (SIMRIS | {"bs_usr": "D"}, "did you mean 'bs_user'?"),
        (SIMRIS | {"bs_user": "d"}, "bs_user ('d') is missing"),
        (SIMRIS | {"bs_irs": "H:N,Nt,S"}, "bs_irs has the axes S,N,M"),
        (SIMRIS | {"bs_irs": "H:N,K,S"}, "bs_irs has the axes S,N,M"),
        (SIMRIS | {"bs_user": "steps:S"}, "bs_user ('steps') has shape (1, 4)"),
        ({"bs_irs": "H", "irs_user": "G"}, "give the axes"),
    ],
)
def test_a_bad_map_is_explained(data, arrays, expected):
    assert expected in refusal(data / "mat/simris-v7.mat", arrays)


def test_only_the_draw_axis_is_repeated(save):
    path = save(miso() | {"bs_user": ramp(4, 2)})
    assert "bs_user is given no axis M" in refusal(path, {"bs_user": "S,K"})


def test_a_misspelt_direct_path_does_not_pass_for_none(save):
    arrays = miso()
    arrays["BS_users"] = arrays.pop("bs_user")
    assert "bs_user is missing" in refusal(save(arrays))


@pytest.mark.parametrize("form", ["v6", "v7", "v73", "hdf5", "npz"])
def test_a_truncated_file_is_refused_wherever_it_ends(data, save, tmp_path, form):
    whole = save(miso()) if form == "npz" else data / f"mat/simris-{form}.mat"
    content, path = whole.read_bytes(), tmp_path / f"cut{whole.suffix}"
    for length in range(0, len(content), len(content) // 10 | 1):
        path.write_bytes(content[:length])
        assert "damaged" in refusal(path, {} if form == "npz" else SIMRIS)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_foreign_and_absent_files_are_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    assert "No such file" in refusal(path)
    path.write_text("1,2,3\n" * 100)
    assert f"is no {suffix} file" in refusal(path)
    assert ".npz or .mat" in refusal(path.rename(tmp_path / "a.csv"))


def test_reading_unpickles_nothing(save, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path = save(miso() | {"bs_irs": np.array([Payload()])})
    assert "object" in refusal(path)
    path.write_bytes(pickle.dumps(Payload()))
    refusal(path)
    assert not (tmp_path / "ran").exists()


def test_an_oversized_file_is_refused_from_its_headers(tmp_path):
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        for name in ("bs_irs", "irs_user"):
            header = io.BytesIO()
            fields = {"descr": "<c8", "fortran_order": False, "shape": (2**20, 64, 64)}
            np.lib.format.write_array_header_1_0(header, fields)
            archive.writestr(f"{name}.npy", header.getvalue())
    assert "would need 96.0 GiB of memory" in refusal(tmp_path / "huge.npz")


def test_the_fingerprint_follows_the_values_alone(save):
    channels = miso() | {"bs_user": -np.zeros((4, 2, 3), complex)}
    other = {name: channels[name].astype(np.complex64) for name in ("irs_user", "bs_irs")}
    assert fingerprint(read_channels(save(other, ".mat"))) == fingerprint(channels)
    reshaped = channels | {"bs_user": np.zeros((4, 3, 2), complex)}
    nudged = channels | {"bs_irs": channels["bs_irs"] + 1e-12}
    assert len({fingerprint(each) for each in (channels, reshaped, nudged)}) == 3


def test_a_scenario_takes_its_sizes_from_the_channels(d2d):
    cell = fit_scenario({"preset": "d2d-paper", "num_elements": 7}, d2d)
    assert (cell.num_cus, cell.num_pairs, cell.num_elements) == (25, 35, 50)
    assert cell.noise_dbm_per_hz == -144
    link = fit_scenario(None, miso())
    assert (link.num_antennas, link.num_users, link.num_elements) == (3, 2, 5)
    assert link.direct_path
    assert not fit_scenario("miso-geometric", miso() | {"bs_user": np.zeros((4, 2, 3))}).direct_path


def test_a_scenario_that_cannot_fit_is_refused():
    with pytest.raises(IrslabError, match="of the miso system, but the scenario is of d2d"):
        fit_scenario("d2d", miso())
    with pytest.raises(IrslabError, match="user_weights: 3 weights for 2 users"):
        fit_scenario({"preset": "miso", "user_weights": [1, 2, 3]}, miso())
