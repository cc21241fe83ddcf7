"""Evaluate one method on one scenario, and store the results."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from irslab.config.evaluation import Evaluation
from irslab.config.files import ScenarioSource
from irslab.config.plugins import source_hashes
from irslab.errors import reject_secrets
from irslab.evaluation.draw_set import DrawSet
from irslab.evaluation.labelled import LabelledMethod
from irslab.evaluation.methods import wrap_act
from irslab.evaluation.preparation import build_validation_draws, prepare_evaluation, resolve_env
from irslab.progress import log_progress
from irslab.results.channel_files import fingerprint
from irslab.results.manifest import CURVE, DRAWS, Manifest, hold
from irslab.results.ownership import reject_managed_directory
from irslab.results.replacement import replacing
from irslab.results.tables import read_table, write_table
from irslab.storage.directory import Directory, Location

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)


def evaluate(
    method: Any,
    scenario: ScenarioSource | None = None,
    *,
    out: Location | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Score a method on test draws.

    Args:
        method: A solver's name, an import path, a function, an `act(observations)`, a policy, a
            policy file or a run's directory.
        scenario: A preset's name, a file, a mapping or a `Scenario`. The default is the scenario
            of the policy or of the `env` option, or else `d2d`.
        out: The directory for `draws.parquet` and `decisions.npz`. With None, nothing is stored.
        **options: Fields of `Evaluation`, such as `draws`, `seed` and `channels`.

    Returns:
        One row for each draw, with the columns of `draws.parquet`.
    """
    reject_secrets(method, "method")
    reject_secrets(out, "out")
    labelled, test_draws = prepare_evaluation(method, Evaluation.of(scenario, **options))
    if out is None:
        tables = (pa.table(rows) for _, rows in test_draws.iterate_rows(labelled))
        return pa.concat_tables(tables).to_pandas()
    store_evaluation(labelled, test_draws, out)
    return read_table(Directory(out), DRAWS).to_pandas()


def validation_score(
    act: Any, scenario: ScenarioSource | None = None, *, env: Any = None, seed: int = 0
) -> float:
    """Return the mean score of `act` on the validation draws that the built-in learners use.

    Args:
        act: Maps observations (draws, agents, inputs) to actions (draws, agents, entries).
        scenario: As for `evaluate`.
        env: The env that `act` was trained in, or a mapping of its settings.
        seed: The `test_seed` of the experiment to compare with.
    """
    request, env_settings = resolve_env(act, Evaluation.of(scenario, env=env, seed=seed))
    validation_draws = build_validation_draws(DrawSet.from_request(request), request)
    return validation_draws.compute_mean_score(wrap_act(act, env_settings))


def store_evaluation(labelled: LabelledMethod, test_draws: DrawSet, out: Location) -> None:
    """Score `labelled` on `test_draws`, log the progress, and write the results to `out`.

    The files appear only after the last draw is scored, so a failure leaves `out` unchanged.
    """
    output_directory, manifest = Directory(out), build_evaluation_manifest(labelled, test_draws)
    reject_managed_directory(output_directory)
    scenario, draw_count = test_draws.scenario, test_draws.num_scored
    with hold(output_directory, manifest), replacing(output_directory) as staging_directory:
        logger.info("Scoring %s; results go to %s", labelled.name, output_directory)
        if excluded_count := test_draws.count - draw_count:
            counts = f"{excluded_count:,} of {test_draws.count:,}"
            logger.info("Left out %s draws: it was trained or chosen on them", counts)
        score_sum, scored_count = 0.0, 0
        for rows in test_draws.store(labelled, staging_directory):
            score_sum += rows[scenario.score].sum()
            scored_count += len(rows["draw"])
            if scored_count < draw_count:
                mean_text = scenario.score_text(score_sum / scored_count)
                message = f"{scored_count:,} of {draw_count:,} draws, mean {mean_text}"
                log_progress(logger, scored_count / draw_count, message)
            else:
                manifest.write(staging_directory)
                if labelled.curve is not None:
                    write_table(staging_directory, CURVE, labelled.curve)


def build_evaluation_manifest(
    labelled: LabelledMethod, test_draws: DrawSet, point: Mapping[str, Any] | None = None
) -> Manifest:
    """Return the manifest of an evaluation. `point` holds its swept settings, if it has any."""
    scenario = test_draws.scenario
    settings = dict.fromkeys(("effort", "env", "training_seed")) | labelled.settings
    settings |= {
        "name": labelled.name,
        "scenario": scenario.dump(),
        "seed": test_draws.seed,
        "draws": test_draws.count,
        "channels": test_draws.stored and fingerprint(test_draws.stored),
    }
    code_hashes = source_hashes([*labelled.plugins, *scenario.plugins])
    unused_keys = frozenset(f"scenario.{setting.key}" for setting in scenario.unused())
    content = {"code": code_hashes, "draws": scenario.draw_facts()}
    return Manifest("evaluation", settings, dict(point or {}), content, unused=unused_keys)
