# The same stack, with the learning spread over Dask workers.
#   docker compose -f deploy/compose.yaml -f deploy/compose.dask.yaml up --build
# Whoever reaches a Dask scheduler can run code on its workers, so its port is not published.

x-with-dask: &with-dask
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      EXTRAS: "[dask]"
  restart: unless-stopped

services:
  scheduler:
    <<: *with-dask
    entrypoint: dask
    command: scheduler --host scheduler --port 8786 --no-dashboard
    healthcheck:
      test: [CMD, python, -c, 'import socket; socket.create_connection(("scheduler", 8786))']
      interval: 10s

  worker:
    <<: *with-dask
    entrypoint: dask
    command: worker tcp://scheduler:8786 --nthreads 1 --memory-limit 2GiB --no-dashboard
    deploy:
      replicas: 2
      resources:
        limits:
          memory: 2G  # as in the command: by itself, Dask would take one core's share of this
    depends_on:
      scheduler:
        condition: service_healthy

  unflip:
    <<: *with-dask
    command: >-
      run kafka://kafka:9092/events --noise auto --state /var/lib/unflip/state --listen 0.0.0.0:9464
      --scheduler tcp://scheduler:8786
    depends_on: [worker]
