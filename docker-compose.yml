# Make a key before the first start. See docs/deploying.md.
name: wellread

services:
  wellread:
    build: .
    restart: unless-stopped
    init: true
    stop_grace_period: 60s # it drains for up to 35 s, and then closes its files
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      qdrant:
        condition: service_healthy
    networks: [default, index]
    ports:
      - "127.0.0.1:${PORT:-8000}:8000" # plain HTTP: other machines come through a proxy with TLS
    env_file:
      - path: .env # any other setting
        required: false
    environment: # an empty value counts as unset
      WELLREAD_HOME: /data
      WELLREAD_QDRANT_URL: http://qdrant:6333
      WELLREAD_PUBLIC_URL: ${WELLREAD_PUBLIC_URL:-}
      WELLREAD_ALLOWED_HOSTS: ${WELLREAD_ALLOWED_HOSTS:-wellread} # its name for other containers
      WELLREAD_MODEL: ${WELLREAD_MODEL:-}
      WELLREAD_BASE_URL: ${WELLREAD_BASE_URL:-}
      WELLREAD_API_KEY: ${WELLREAD_API_KEY:-}
    volumes:
      - home:/data
      - models:/cache
      - type: bind
        source: ${DOCUMENTS:-./examples/notes}
        target: /documents
        read_only: true
        bind:
          create_host_path: false # a misspelt folder is an error, and not an empty one

  qdrant:
    image: qdrant/qdrant:v1.20.2
    restart: unless-stopped
    networks: [index]
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
    healthcheck: # the image has no curl
      test: [CMD, bash, -c, ": > /dev/tcp/127.0.0.1/6333"]
      interval: 5s
      start_period: 5m
    volumes:
      - qdrant:/qdrant/storage

networks:
  index:
    internal: true # Qdrant has no key, so only Wellread reaches it

volumes:
  home:
  models:
  qdrant:
