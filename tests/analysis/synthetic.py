"""Stored runs with made-up scores, in the format that evaluation and training write."""

import numpy as np

from irslab.config.base import merge
from irslab.config.systems import scenario_class
from irslab.results.manifest import CURVE, DRAWS, LAYOUT, Manifest
from irslab.results.tables import write_table
from irslab.storage.directory import Directory

ENV = {"irs_action": "beams", "allocation": "solver", "reward_gain": False, "reward_scope": "team"}
CELL = {
    "role": ["bs", "irs", "cu", "cu", "tx", "tx", "rx", "rx"],
    "index": [0, 0, 0, 1, 0, 1, 0, 1],
    "x_m": [0.0, 40, -300, 200, 150, -70, 180, -90],
    "y_m": [0.0, 60, 100, -250, 300, -180, 330, -150],
    "block": [-1, -1, -1, -1, 1, -1, 1, -1],
}


def _manifest(path, kind, settings, point=None, changes=None):
    settings = merge(settings, {**(changes or {}), **(point or {})})
    content = {}
    if "scenario" in settings:
        scenario = scenario_class(settings["scenario"]).parse(settings["scenario"])
        settings["scenario"], content["draws"] = scenario.dump(), scenario.draw_facts()
    if kind == "training" and (files := settings["channels"]):
        settings["channels"] = {"train": "training file", "test": files}
    Manifest(kind, settings, point or {}, content=content).write(Directory(path))
    return settings


def _draws(path, settings, scores, decision_ms, **columns):
    scores = np.asarray(scores, float)
    scenario, draw = settings["scenario"], np.arange(len(scores))
    layout = draw // scenario["draws_per_layout"] * (scenario["layouts"] != "fixed")
    columns |= {"draw": draw, "layout": layout, "method": settings["name"], "sum_se": scores}
    columns |= {"decision_ms": decision_ms, "outage": draw % 2 / 10, "jain_fairness": 0.8}
    columns |= {"transmit_power_w": 2.0, "energy_efficiency": scores / 4}
    if scenario["system"] == "d2d":
        columns |= {"served_se": scores, "sum_se": scores + 7, "admitted_pairs": 2}
        write_table(Directory(path), LAYOUT, CELL)
    if scenario.get("objective"):
        columns["objective"] = scores
    elif scenario.get("traffic", {}).get("packets_per_slot"):
        columns |= {"lost_share": scores, "served_se": 50 - scores}
    full = {key: np.broadcast_to(value, len(draw)).copy() for key, value in columns.items()}
    write_table(Directory(path), DRAWS, full)


def _learned(scores, settings, protocol="policy", learning="model-free"):
    traits = {key: settings["env"][key] for key in ("irs_action", "allocation")}
    untrained = np.asarray(scores) / 2
    traits |= {"untrained_score": untrained, "constant_score": 1.5 * untrained}
    return traits | {"protocol": protocol, "learning": learning}


def evaluation(path, name, scores, point=None, changes=None, *, decision_ms=1.0, trained=None):
    """A solver's run or, given the seed that it was `trained` with, a policy's."""
    settings = {"name": name, "method": name, "effort": None, "scenario": {}, "seed": 0}
    settings |= {"draws": len(scores), "channels": None, "env": None, "training_seed": trained}
    if trained is not None:
        settings |= {"env": ENV, "method": "ddpg", "policy": f"hash of {path}"}
    settings = _manifest(path, "evaluation", settings, point, changes)
    columns = {"protocol": "solver"} if trained is None else _learned(scores, settings)
    _draws(path, settings, scores, decision_ms, **columns)


def training(path, name, scores, point=None, changes=None, *, curve=(1, 2, 3), **traits):
    """`curve` holds validation scores, 100 steps apart. With no `scores` the run is unfinished."""
    settings = {"name": name, "scenario": {}, "seed": 0, "test_seed": 0, "channels": None}
    settings |= {"env": ENV, "learner": {"algorithm": "ddpg", "lr": 0.001}}
    settings |= {"protocol": traits.get("protocol", "policy"), "budget": {"steps": 1000}}
    settings = _manifest(path, "training", settings, point, changes)
    if len(curve):
        iteration, curve = np.arange(len(curve)), np.asarray(curve, float)
        columns = {"iteration": iteration, "steps": 100 * iteration, "updates": iteration}
        columns |= {"seconds": iteration / 2, "reward": np.r_[np.nan, curve[1:] / 2]}
        columns |= {"validation_score": curve, "best_validation_score": np.fmax.accumulate(curve)}
        write_table(Directory(path), CURVE, columns | {"loss": 1 / (1 + iteration)})
    if scores is not None:
        _draws(path, settings, scores, 0.1, **_learned(scores, settings, **traits))


def study(path, name, figures=(), search=None, label=None):
    settings = {"name": name, "search": search, "figures": figures, "budget": {"label": label}}
    _manifest(path, "study", settings)


def cus_sweep(path, values=(5, 10, 15), seeds=3, draws=40, **settings):
    """Two solvers and two learners against the number of CUs."""
    study(path, **{"name": "cus"} | settings)
    rng = np.random.default_rng(0)
    rise = 1 - 0.4 * np.exp(-np.arange(30) / 6)
    for cus in values:
        point, cell = {"scenario.num_cus": cus}, 60 * cus**0.7 + rng.normal(0, 25, draws)
        for name, share, time_ms in (("joint", 1, 100), ("scheme-1", 0.7, 0.5)):
            evaluation(path / f"runs/{name}-{cus}", name, share * cell, point, decision_ms=time_ms)
        for name, share in (("DDPG", 0.9), ("DQN", 0.8)):
            for seed in range(seeds):
                scores = cell * rng.normal(share, 0.01) + rng.normal(0, 5, draws)
                curve = scores.mean() * rise + rng.normal(0, 3, len(rise))
                folder = path / f"runs/{name}-{cus}-{seed}"
                training(folder, name, scores, point, {"seed": seed}, curve=curve)


def search(path, trials=6):
    """Trial 0 wins. Later trials are stopped sooner."""
    study(path, "search", search={"trials": trials})
    for trial in range(trials):
        point = {
            "learner.lr": 0.1 ** (2 + trial / 2),
            "learner.hidden": [32 << trial % 2] * 2,
        }
        curve = 100 + (50 - 5 * trial) * np.log1p(np.arange(max(2, 20 - 3 * trial)))
        scores = None if trial else [240, 250, 260]
        training(path / f"runs/{trial}", "DDPG", scores, point, curve=curve)
