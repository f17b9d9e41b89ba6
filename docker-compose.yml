# Make a key before the first start. See docs/guides/deployment.md.
name: wellread

services:
  wellread: &wellread
    build: .
    restart: unless-stopped
    init: true
    stop_grace_period: 60s # it drains for up to 35 s, and then closes its files
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      qdrant: { condition: service_healthy }
      postgres: { condition: service_healthy, required: false }
      temporal-namespace: { condition: service_completed_successfully, required: false }
    networks: [default, index]
    ports:
      - "127.0.0.1:${PORT:-8000}:8000" # plain HTTP: other machines come through a proxy with TLS
    env_file:
      - path: .env # any other setting
        required: false
    environment: # an empty value counts as unset
      WELLREAD_HOME: /data
      WELLREAD_QDRANT_URL: http://qdrant:6333
      WELLREAD_DATABASE_URL: ${WELLREAD_DATABASE_URL:-}
      WELLREAD_TEMPORAL_ADDRESS: ${WELLREAD_TEMPORAL_ADDRESS:-}
      WELLREAD_PUBLIC_URL: ${WELLREAD_PUBLIC_URL:-}
      WELLREAD_ALLOWED_HOSTS: ${WELLREAD_ALLOWED_HOSTS:-wellread} # its name for other containers
      WELLREAD_MODEL: ${WELLREAD_MODEL:-}
      WELLREAD_BASE_URL: ${WELLREAD_BASE_URL:-}
      WELLREAD_API_KEY: ${WELLREAD_API_KEY:-}
    volumes:
      - home:/data
      - models:/cache
      - &documents
        type: bind
        source: ${DOCUMENTS:-./examples/notes}
        target: /documents
        read_only: true
        bind:
          create_host_path: false # a misspelt folder is an error, and not an empty one

  qdrant:
    image: qdrant/qdrant:v1.20.2
    restart: unless-stopped
    networks: [index]
    ulimits:
      nofile: { soft: 65535, hard: 65535 } # each segment keeps files open, and Docker may allow only 1,024
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
    healthcheck: # the image has no curl
      test: [CMD, bash, -c, ": > /dev/tcp/127.0.0.1/6333"]
      interval: 5s
      start_period: 5m
    volumes:
      - qdrant:/qdrant/storage

  worker:
    <<: *wellread
    profiles: [cluster]
    command: [worker, --host, 0.0.0.0, --port, "8000"] # the image's health check asks there
    ports: []
    volumes:
      - /data # each has a home of its own
      - models:/cache
      - *documents
    deploy:
      replicas: ${WORKERS:-2}

  postgres:
    image: postgres:17.6-bookworm
    profiles: [cluster]
    restart: unless-stopped
    networks: [index]
    shm_size: 256m
    command: [postgres, -c, max_connections=400]
    environment:
      POSTGRES_USER: wellread
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-} # it refuses to start without one
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, wellread]
      interval: 5s
      start_period: 5m
    volumes:
      - postgres:/var/lib/postgresql/data

  temporal-schema: # makes Temporal's databases, or upgrades them
    image: &temporal-tools temporalio/admin-tools:1.30.8
    profiles: [cluster]
    depends_on:
      postgres: { condition: service_healthy }
    networks: [index]
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD:-}
    entrypoint: [sh, -ec]
    command:
      - |
        prepare() {
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u wellread --db $$1"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d /etc/temporal/schema/postgresql/v12/$$2/versioned
        }
        prepare temporal temporal
        prepare temporal_visibility visibility

  temporal:
    image: temporalio/server:1.30.8 # Temporal must be upgraded one minor version at a time
    profiles: [cluster]
    restart: unless-stopped
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    networks: [index]
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: wellread
      POSTGRES_PWD: ${POSTGRES_PASSWORD:-}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
      TEMPORAL_VERSION_CHECK_DISABLED: "1"
    configs:
      - { source: temporal, target: /etc/temporal/dynamic.yaml }
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 5s
      start_period: 5m

  temporal-namespace:
    image: *temporal-tools
    profiles: [cluster]
    depends_on:
      temporal: { condition: service_healthy }
    networks: [index]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    entrypoint: [sh, -c]
    command: # the port opens before the server is ready
      - |
        for attempt in $$(seq 60); do
          temporal operator namespace describe --namespace "$$TEMPORAL_NAMESPACE" && exit 0
          temporal operator namespace create --namespace "$$TEMPORAL_NAMESPACE" --retention 24h
          sleep 2
        done
        exit 1

configs:
  temporal:
    content: "{}" # the server needs this file, and its image has none

networks:
  index:
    internal: true # Qdrant and Temporal have no key, so only Wellread reaches them

volumes:
  home:
  models:
  qdrant:
  postgres:
