# From the repository's root: docker build -f docker/Dockerfile -t irslab:0.1.0 .
FROM python:3.14-slim

# Compiled environments and policies need g++, and KubeRay's health probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

# An index with a CPU build of torch makes the image several GB smaller.
ARG PIP_EXTRA_INDEX_URL
COPY README.md constraints.txt pyproject.toml /opt/irslab/
COPY irslab /opt/irslab/irslab
RUN pip install --no-cache-dir -c /opt/irslab/constraints.txt /opt/irslab
COPY envs /opt/irslab/envs
COPY launch /opt/irslab/launch
COPY rllib_configs /opt/irslab/rllib_configs

# Ray asks cloud metadata addresses where it runs unless its home folder has a bootstrap file.
RUN useradd --create-home --uid 1000 irslab \
    && echo 'provider: {type: local}' >/home/irslab/ray_bootstrap_config.yaml \
    && install -d -o irslab -g irslab /storage

# With statistics off, `ray start` would still report that they are off, so the URL leads nowhere.
ENV HOME=/home/irslab \
    IRSLAB_STORAGE=/storage \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=nowhere:

USER 1000:1000
WORKDIR /storage
CMD ["irslab", "--help"]
