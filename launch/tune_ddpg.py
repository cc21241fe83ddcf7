#!/usr/bin/env python3
"""Searches for DDPG's settings. Extra arguments go to `irslab tune`.

ray job submit launch/tune_ddpg.py
"""

import sys
from pathlib import Path

from irslab.cli.main import main

EXPERIMENT = Path(__file__).resolve().parents[1] / "rllib_configs" / "ddpg_search.yaml"

if __name__ == "__main__":
    main(["tune", str(EXPERIMENT), "--out", "results/tune_ddpg", *sys.argv[1:]])
