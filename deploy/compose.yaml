# A simulated noisy stream, through Kafka and unflip, to Prometheus and Grafana.
#   docker compose -f deploy/compose.yaml up --build
# This is a demonstration with no access control, so every port is published on loopback only.
name: unflip

x-unflip: &unflip
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  depends_on:
    topic:
      condition: service_completed_successfully

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      # unflip's checkpoint holds offsets into this log, so the two must last equally long.
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 15s
      timeout: 15s
      retries: 10

  # unflip refuses to start on a topic that does not exist.
  topic:
    image: apache/kafka:4.1.0
    entrypoint: /opt/kafka/bin/kafka-topics.sh
    command: >-
      --bootstrap-server kafka:9092 --create --if-not-exists --topic events --partitions 4
      --config retention.bytes=268435456 --config segment.bytes=67108864
    depends_on:
      kafka:
        condition: service_healthy

  producer:
    <<: *unflip
    command: >-
      simulate kafka://kafka:9092/events
      --events 0 --rate 500 --features 20 --noise 0.3,0.1 --drift 150000 --drift-noise 0.15,0.25

  unflip:
    <<: *unflip
    command: run kafka://kafka:9092/events --noise auto --state /var/lib/unflip/state --listen 0.0.0.0:9464
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["unflip:/var/lib/unflip"]
    stop_grace_period: 60s  # time for the last checkpoint
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9464/readyz")
      interval: 15s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/unflip.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]

volumes:
  kafka:
  prometheus:
  unflip:
