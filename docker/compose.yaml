# LINKGATE_DB_PASSWORD=... docker compose -f docker/compose.yaml up --build --detach
name: linkgate

x-client: &client
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: worker
  environment:
    LINKGATE_DSN: host=server dbname=links user=postgres
    PGPASSWORD_FILE: /run/secrets/db_password
  secrets: [db_password]
  init: true

services:
  server:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: server
      args:
        POSTGRES_VERSION: ${LINKGATE_POSTGRES_VERSION:-18}
    environment:
      POSTGRES_DB: links
      POSTGRES_PASSWORD_FILE: /run/secrets/db_password
    secrets: [db_password]
    ports: ["127.0.0.1:${LINKGATE_PORT:-5432}:5432"]
    volumes: ["data:/var/lib/postgresql"]
    shm_size: 256mb
    healthcheck:
      # Over TCP: the server that the image runs while it initialises has only a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres, --dbname=links]
      interval: 2s
      retries: 60
    restart: unless-stopped

  install:
    <<: *client
    command: [install, --starter]
    depends_on:
      server: { condition: service_healthy }

  worker:
    <<: *client
    command: [worker]
    # Not on install, or `run worker status` would first repair the drift that it is to report.
    # The worker waits for the gate by itself.
    depends_on:
      server: { condition: service_healthy }
    restart: unless-stopped

secrets:
  db_password:
    environment: LINKGATE_DB_PASSWORD

volumes:
  data:
