# A Ray head and workers that share one results volume. See docs/deployment.md.
name: irslab

x-node: &node
  image: irslab:0.1.0
  init: true
  shm_size: 1gb
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
  volumes:
    - results:/storage

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: >-
      ray start --block --head --num-cpus=0 --dashboard-host=0.0.0.0
      --object-store-memory=268435456
    ports:
      - 127.0.0.1:8265:8265
    healthcheck:
      test: [CMD, ray, status]
      interval: 30s
      start_period: 60s

  worker:
    <<: *node
    pull_policy: never # the head's build makes the image
    command: >-
      ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-2}
      --object-store-memory=268435456
    healthcheck:
      test: [CMD, wget, -q, -O-, "http://localhost:52365/api/local_raylet_healthz"]
      interval: 30s
      start_period: 60s
    depends_on:
      head:
        condition: service_healthy
    deploy:
      replicas: ${WORKERS:-2}

volumes:
  results:
