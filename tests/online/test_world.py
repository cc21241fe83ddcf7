"""Motion, fading, reports and packets, held to what the model says of them."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import j0

from irslab.config import load_scenario
from irslab.config.online import Traffic
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.evaluation.episodes import run_method
from irslab.evaluation.methods import BUILT_IN
from irslab.physics.draws import DrawStream
from irslab.physics.miso.rates import MisoDecision
from irslab.physics.online.queues import Queues, compute_arrivals
from irslab.physics.online.world import SlotNoise, World
from irslab.physics.scoring import score
from irslab.results.fingerprints import are_among

SOLVERS = BUILT_IN["d2d"]
SMALL = {"num_cus": 2, "num_pairs": 4, "num_elements": 4}


def build_scenario(**changes):
    return load_scenario("d2d-online", **SMALL | changes)


def run_slots(scenario, method="random", episodes=8):
    draws = DrawStream(scenario).take(episodes)
    return list(run_method(SOLVERS.get(method, method), draws, scenario, np.random.default_rng(0)))


def list_worlds(scenario, episodes=8):
    start = DrawStream(scenario).take(episodes).start
    worlds = [World.from_start(start, SlotNoise.draw(start, 0, scenario), scenario)]
    for slot in range(1, scenario.time.slots):
        worlds.append(worlds[-1].advance(SlotNoise.draw(start, slot, scenario), scenario))
    return worlds


def measure_correlation(first, second):
    return ((first * second.conj()).sum().real / (first.norm() * second.norm())).item()


@pytest.mark.parametrize(
    ("speed", "slot_s", "carrier_hz"), [(3, 0.005, 2e9), (1, 0.02, 3.5e9), (15, 0.005, 2e9)]
)
def test_markov_fading_has_the_correlation_j0_at_lag_one(speed, slot_s, carrier_hz):
    """In the channels themselves, on links of one mean gain, and in their late reports."""
    time = {"slots": 12, "speed_m_per_s": speed, "slot_s": slot_s, "report_delay_slots": 3}
    scenario = load_scenario("miso", carrier_hz=carrier_hz, time=time | {"fading_model": "markov"})
    slots = [each.before for each in run_slots(scenario, _choose_any_beams, 16)]
    true = torch.stack([slot.true.irs_user for slot in slots])
    reports = torch.stack([slot.report.channels.irs_user for slot in slots])
    expected = j0(2 * math.pi * speed * carrier_hz / 3e8 * slot_s)
    assert measure_correlation(true[1:], true[:-1]) == pytest.approx(expected, abs=0.015)
    assert measure_correlation(true[:3], reports[:3]) == pytest.approx(expected**3, abs=0.025)
    assert torch.equal(reports[3:], true[:-3])
    assert true[-1].abs().square().mean() == pytest.approx(1, abs=0.06)


def _choose_any_beams(channels, scenario, rng):
    return MisoDecision(None, 0 * channels.bs_user.mT)


def test_shadowing_follows_the_distance_moved():
    scenario = build_scenario(
        num_pairs=30, time={"slots": 6, "speed_m_per_s": 200}
    )  # a metre a slot
    first, *_, last = (world.large_scale for world in list_worlds(scenario, 200))
    assert measure_correlation(first["bs_rx"], last["bs_rx"]) == pytest.approx(
        math.exp(-5 / 20), abs=0.02
    )
    assert measure_correlation(first["tx_cu"], last["tx_cu"]) == pytest.approx(
        math.exp(-10 / 20), abs=0.02
    )
    assert last["tx_cu"].std() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("movement", ["straight", "random-waypoint"])
def test_nodes_keep_their_speed_and_their_region(movement):
    scenario = build_scenario(
        cell_radius_m=60,
        transmitters={"x_range_m": [0, 80], "y_range_m": [10, 70]},
        pair_distance_m=[5, 20],
        time={"slots": 150, "slot_s": 0.5, "speed_m_per_s": 3, "movement": movement},
    )
    worlds = list_worlds(scenario)
    at_m = {
        role: torch.stack([w.mobility[role].position_m for w in worlds])
        for role in ("cu", "tx", "rx")
    }
    for path_m in at_m.values():
        strides_m = path_m.diff(dim=0).abs()
        assert strides_m.max() <= 1.5 + 1e-9
        assert strides_m.mean() == pytest.approx(1.5, rel=0.005)
        assert (path_m - path_m[0]).abs().amax(0).median() > 20
    assert 10 <= at_m["cu"].abs().min() <= at_m["cu"].abs().max() <= 60
    pairs_m = torch.cat([at_m["tx"], at_m["rx"]])
    assert 0 <= pairs_m.real.min() <= pairs_m.real.max() <= 80
    assert 10 <= pairs_m.imag.min() <= pairs_m.imag.max() <= 70
    assert 5 <= (at_m["tx"] - at_m["rx"]).abs().min() <= (at_m["tx"] - at_m["rx"]).abs().max() <= 20
    lines = at_m["cu"].diff(dim=0).sgn() ** 2  # turning back keeps the line
    assert ((lines - lines[0]).abs().max() < 1e-6) == (movement == "straight")
    assert torch.equal(*(worlds[at].get_sites(scenario)["irs"].plane_m for at in (0, -1)))


def move_east(movers, scenario):
    return np.broadcast_to([2.0 * (movers.role == "cu"), 0], movers.position_m.shape).copy()


def return_scalar(movers, scenario):
    return 1.0


def test_a_users_own_movement_is_followed_and_checked():
    first, *_, last = list_worlds(
        build_scenario(time={"slots": 5, "slot_s": 1, "movement": f"{__name__}:move_east"})
    )
    way_m = {
        role: last.mobility[role].position_m - first.mobility[role].position_m
        for role in ("cu", "tx")
    }
    assert np.allclose(way_m["cu"], 8) and np.allclose(way_m["tx"], 0)
    with pytest.raises(IrslabError, match=r"time.movement: .* shape \(8, 2, 2\)"):
        list_worlds(build_scenario(time={"movement": f"{__name__}:return_scalar"}))


def test_an_episode_is_the_same_for_any_method_batch_or_knowledge():
    scenario = build_scenario(time={"slots": 6}, surface={"phase_noise_kappa": 4})
    rough = scenario.replace(knowledge={"error_db": -5}, time={"report_delay_slots": 4})
    for one, other in zip(
        run_slots(scenario, "edf", 2), run_slots(rough, "random", 5), strict=True
    ):
        assert torch.allclose(one.after.true.tx_cu, other.after.true.tx_cu[:2], atol=0)
        assert torch.equal(one.after.phase_error_rad, other.after.phase_error_rad[:2])
        assert torch.equal(one.after.totals.arrived, other.after.totals.arrived[:2])


def test_reports_hold_the_estimates_and_the_sinrs_of_an_earlier_slot():
    scenario = build_scenario(traffic={"packets_per_slot": None}, knowledge={"error_db": -10})
    slots = run_slots(scenario.replace(time={"slots": 12, "report_delay_slots": 2}), episodes=32)
    assert not slots[1].before.report.sinr.any()
    errors = []
    for then, now in zip(slots, slots[2:], strict=False):
        true, report = then.before.true, now.before.report
        really = score(true, then.decision, scenario)["sum_se"]
        assert np.allclose(torch.log2(1 + report.sinr).sum(-1), really, rtol=1e-4)
        mean_gain = then.before.world.compute_statistics(scenario)["tx_cu"].std ** 2
        errors.append((report.channels.tx_cu - true.tx_cu).abs().square() / mean_gain)
    assert torch.stack(errors).mean() == pytest.approx(0.1, rel=0.1)


def test_arrivals_are_poisson():
    normals = torch.randn(1, 100_000, generator=torch.Generator().manual_seed(0))
    for mean in (0.25, 40):
        counts = compute_arrivals(normals, Traffic(packets_per_slot=mean))
        assert (counts.mean(), counts.var()) == pytest.approx((mean, mean), rel=0.02)


@given(
    st.integers(1, 4),
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 20)), min_size=1, max_size=25),
)
def test_queues_agree_with_a_list_of_packets(deadline, slots):
    queues = Queues.from_arrivals(torch.zeros(1, 1, 1), Traffic(deadline_slots=deadline))
    waiting = []  # each is [eighths left to send, slots waited]
    for arrivals, eighths in slots:
        queues, counts = queues.advance(
            torch.tensor([[eighths / 8]]), torch.tensor([[1.0 * arrivals]])
        )
        for packet in waiting:
            packet[:], eighths = (
                (packet[0] - min(packet[0], eighths), packet[1] + 1),
                max(0, eighths - packet[0]),
            )
        done = [age for left, age in waiting if not left]
        lost = [age for left, age in waiting if left and age == deadline]
        waiting = [each for each in waiting if each[0] and each[1] < deadline]
        waiting += [[8, 0] for _ in range(arrivals)]
        assert [each.item() for each in counts[1:]] == [len(done), len(lost), sum(done)]
        assert queues.backlog.item() == sum(left for left, _ in waiting) / 8


def test_only_served_pairs_deliver_and_idle_ones_are_silent():
    slots = run_slots(build_scenario(cu_min_rate=6, time={"slots": 40}))
    assert any((each.outcome.achieved.d2d > each.outcome.served.d2d).any() for each in slots)
    for now in slots:
        assert (now.decision.block[~now.before.queues.is_waiting] == -1).all()
        assert not now.outcome.packets.delivered[now.outcome.served.d2d == 0].any()


def test_episodes_that_start_alike_and_move_apart_have_other_fingerprints():
    straight, again, own = (
        evaluate(
            method, build_scenario(time={"slots": 3, "slot_s": 1, "movement": movement}), draws=4
        )["fingerprint"]
        for method, movement in [
            ("edf", "straight"),
            ("random", "straight"),
            ("edf", f"{__name__}:move_east"),
        ]
    )
    assert straight.equals(again) and not are_among(own.to_numpy(), straight.to_numpy()).any()
