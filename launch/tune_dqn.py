#!/usr/bin/env python3
"""Searches for DQN's settings. Extra arguments go to `irslab tune`.

ray job submit launch/tune_dqn.py
"""

import sys
from pathlib import Path

from irslab.cli.main import main

EXPERIMENT = Path(__file__).resolve().parents[1] / "rllib_configs" / "dqn_search.yaml"

if __name__ == "__main__":
    main(["tune", str(EXPERIMENT), "--out", "results/tune_dqn", *sys.argv[1:]])
