"""`check`: diagnose a scenario from a small sample of its draws."""

from irslab.config.evaluation import Evaluation
from irslab.config.scenario import Scenario
from irslab.evaluation.check_geometry import describe_excess_gain, describe_nodes_behind
from irslab.evaluation.draw_set import DrawSet
from irslab.physics.system import build_system

MAX_DRAWS = 100
SAMPLE_BYTES = 2**25  # fewer draws of a large scenario, so that the check takes seconds


def check_scenario(request: Evaluation) -> list[str]:
    """Return sentences on the outage, IRS gain, geometry and timing of the requested scenario."""
    draws = DrawSet.from_request(request)
    count = min(draws.count, MAX_DRAWS, max(2, SAMPLE_BYTES // draws.scenario.draw_bytes))
    scenario, stream = draws.scenario, draws.open_stream()
    sample = stream.take(count).true
    return [
        *build_system(scenario).diagnose(sample),
        *describe_nodes_behind(stream.sites, scenario),
        *describe_excess_gain(stream.sites, scenario),
        *_describe_time(scenario),
    ]


def _describe_time(scenario: Scenario) -> list[str]:
    """Return sentences on the mobility, fading and traffic load of an online scenario."""
    if (slots := scenario.time.slots) is None:
        return []
    time = scenario.time
    array_name = max(scenario.shapes, key=scenario.count_moving_ends)
    slot_correlation, report_correlation = (
        scenario.compute_fading_correlation(array_name, lag) for lag in (1, time.report_delay_slots)
    )
    sentences = [
        f"Those figures are of an episode's first slot. In its {slots:,} slots a node moves "
        f"{slots * time.step_m:.3g} m. The fading of {array_name} has a correlation of "
        f"{slot_correlation:.2f} from slot to slot, and of "
        f"{report_correlation:.2f} with its report."
    ]
    if (traffic := scenario.packet_traffic) is not None:
        load_se = scenario.num_queues * (traffic.packets_per_slot or 0) * traffic.packet_size
        sentences.append(f"The packets that arrive need {load_se:.1f} bit/s/Hz in all, on average.")
    return sentences
