#!/usr/bin/env bash
# Usage: smoke.sh VENV. Runs each command once, on a tiny cell, with the irslab installed there.
set -euo pipefail
PATH=$(cd "$1/bin" && pwd):$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cat >tiny.yaml <<END
scenario: {num_cus: 2, num_pairs: 2, num_elements: 4}
env: {irs_steps: 1}
learner: {num_envs: 4, warmup_steps: 32}
budget: {steps: 128}
validation_draws: 4
test_draws: 4
END
echo 'search: {trials: 2, space: {learner.lr: {log_uniform: [1e-4, 1e-2]}}}' | cat tiny.yaml - >search.yaml

irslab train tiny.yaml --out results/run
irslab tune search.yaml --out results/search
irslab export channels.mat --draws 4
irslab check --channels channels.mat
irslab evaluate --method joint --channels channels.mat --out results/joint
irslab evaluate --method results/run --draws 4 --out again
irslab report results
grep -q DDPG results/report/report.html

# Neither a request nor a look-up: the endpoint and the region are given.
AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=key AWS_SECRET_ACCESS_KEY=secret python - <<END
import pandas as pd

from irslab.config.reproduction import figure_experiment
from irslab.envs import parallel_env, vector_env
from irslab.storage.directory import Directory

Directory("s3://bucket/x?endpoint_override=127.0.0.1:1&region=us-east-1")
scores = [pd.read_parquet(f"{run}/draws.parquet").served_se.tolist() for run in ("results/run", "again")]
assert scores[0] == scores[1]
assert figure_experiment("d2d-4")["figures"]
parallel_env().reset()
env = vector_env(num_envs=2)
env.reset()
env.step(env.action_space.sample())
END
