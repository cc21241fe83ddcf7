import numpy as np
import pytest

from irslab.config import load_scenario
from irslab.config.experiment import load_experiment
from irslab.errors import IrslabError
from irslab.evaluation.task import Task
from irslab.physics.draws import DrawStream

pytestmark = pytest.mark.usefixtures("short_search")


@pytest.fixture
def write_channels(tmp_path):
    def write_channels(name, draw_count, seed=0, num_users=2):
        scenario = load_scenario("miso", num_users=num_users, num_elements=3)
        np.savez(tmp_path / name, **DrawStream(scenario, seed).take(draw_count).true.numpy())
        return str(tmp_path / name)

    return write_channels


def build_task(**files):
    return Task.from_experiment(load_experiment(channels=files))


def test_one_file_sets_the_system_and_sizes_and_is_split_in_three(write_channels):
    file = write_channels("all.npz", 25)
    task = build_task(train=file)
    assert (task.experiment.scenario.system, task.experiment.scenario.num_users) == ("miso", 2)
    split_arrays = [
        task.splits[purpose].channels["bs_irs"] for purpose in ("train", "validation", "test")
    ]
    assert list(map(len, split_arrays)) == [21, 2, 2]
    assert np.array_equal(np.concatenate(split_arrays), np.load(file)["bs_irs"])
    test_draws = task.build_draw_set("test")
    assert np.array_equal(
        test_draws.open_stream().take(test_draws.count).true.bs_irs, split_arrays[2]
    )


def test_files_are_identified_by_content(write_channels):
    first, copy, other = (
        write_channels("a.npz", 10),
        write_channels("b.npz", 10),
        write_channels("c.npz", 10, seed=1),
    )
    assert build_task(train=first).dump_settings() == build_task(train=copy).dump_settings()
    assert build_task(train=first).dump_settings() != build_task(train=other).dump_settings()


@pytest.mark.parametrize(
    ("draw_count", "test_options", "message"),
    [
        (20, {"seed": 0}, "channels.test: some of its draws are in another part too"),
        (20, {"seed": 1, "num_users": 3}, "channels.test: its sizes differ"),
        (9, {"seed": 1}, "channels.validation: train has too few draws"),
    ],
)
def test_incompatible_splits_are_rejected(draw_count, test_options, message, write_channels):
    with pytest.raises(IrslabError, match=message):
        build_task(
            train=write_channels("train.npz", draw_count),
            test=write_channels("test.npz", 2, **test_options),
        )


def test_draws_depend_on_purpose_and_test_seed_but_not_on_training_seed():
    def get_first_draw(purpose, **changes):
        return (
            Task.from_experiment(load_experiment(**changes))
            .build_draw_set(purpose)
            .open_stream()
            .take()
            .true.tx_rx
        )

    assert get_first_draw("test", seed=1).equal(get_first_draw("test", seed=2))
    assert not get_first_draw("test").equal(get_first_draw("validation"))
    assert not get_first_draw("test").equal(get_first_draw("test", test_seed=1))
