name: supersonic

# Compose names each service's image after it. Under one tag, builds that run side by side would collide.
x-image: &image
  build: { context: .., dockerfile: docker/Dockerfile }
  init: true
  shm_size: 1gb

x-cluster: &cluster
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:-}

services:
  # The cluster publishes no port. Commands run in the head, with `docker compose exec`.
  head:
    <<: *image
    command: [supersonic, node, --head, --ray-address, "head:6379"]
    environment: *cluster
    volumes: ["../results:/results"]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('head', 6379))"]
      interval: 5s
      retries: 12
  worker:
    <<: *image
    command: [supersonic, node, --ray-address, "head:6379"]
    environment: *cluster
    depends_on: { head: { condition: service_healthy } }
    deploy: { replicas: 2 }

  # It listens on the container's own interface, which is published to the host's loopback alone.
  notebook:
    <<: *image
    profiles: [notebook]
    command: [notebook]
    environment: { NOTEBOOK_HOST: 0.0.0.0, JUPYTER_TOKEN: "${JUPYTER_TOKEN:-}" }
    ports: ["127.0.0.1:8888:8888"]
