# Postgres, the server and any number of workers:
#
#     docker compose up --build --scale worker=3
#
# OPWATCH_CONFIG_DIR   the folder that holds opwatch.toml
# OPWATCH_CORPORA      a folder that the server sees as /srv/corpora
# OPWATCH_PUBLISH      the host's address and port for the pages
# POSTGRES_PASSWORD    goes into a URL, so use letters and digits

name: opwatch

x-opwatch: &opwatch
  build: .
  init: true
  cap_drop: [ALL]
  restart: unless-stopped

x-database: &database
  DATABASE_URL: postgres://opwatch:${POSTGRES_PASSWORD:-opwatch}@postgres/opwatch

services:
  postgres:
    # No newer than the Dockerfile's PostgreSQL, whose pg_dump backs it up.
    image: postgres:17
    restart: unless-stopped
    # It writes a checkpoint before it stops.
    stop_grace_period: 120s
    shm_size: 256m
    environment:
      POSTGRES_USER: opwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-opwatch}
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      # Over TCP, which the temporary server of the first start doesn't answer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=opwatch]
      interval: 2s
      retries: 30

  server:
    <<: *opwatch
    command: [server, --config=/etc/opwatch/opwatch.toml, --data=/var/lib/opwatch/data, "--listen=0.0.0.0:7878"]
    # Requests in hand get 10 s, and background work a few more.
    stop_grace_period: 30s
    environment:
      <<: *database
      OPWATCH_WEBHOOK_SECRET:
      OPWATCH_SIGN_IN_SECRET:
    ports:
      - ${OPWATCH_PUBLISH:-127.0.0.1:7878}:7878
    volumes:
      - ${OPWATCH_CONFIG_DIR:-./examples/compose}:/etc/opwatch:ro
      - ${OPWATCH_CORPORA:-./examples}:/srv/corpora:ro
      - server:/var/lib/opwatch
    networks: [default, database]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7878/healthz"]
      interval: 5s
      start_period: 2m

  # Makes the workers' token once, and leaves it in a volume that they read.
  token:
    <<: *opwatch
    restart: "no"
    entrypoint: [sh, -ec]
    command:
      - |
        cd /var/lib/opwatch-token
        if [ ! -s worker ]; then
          opwatch token create --scope worker --name compose >worker.new
          mv worker.new worker
        fi
    environment: *database
    volumes:
      - token:/var/lib/opwatch-token
    networks: [database]
    depends_on:
      server: { condition: service_healthy }

  worker:
    <<: *opwatch
    entrypoint: [sh, -ec]
    command:
      - |
        OPWATCH_TOKEN=$$(cat /var/lib/opwatch-token/worker)
        export OPWATCH_TOKEN
        exec opwatch worker --data /var/lib/opwatch/data
    # A running job gets 25 s, and is then handed back to the server.
    stop_grace_period: 45s
    environment:
      OPWATCH_SERVER: http://server:7878
    volumes:
      - token:/var/lib/opwatch-token:ro
      # Unnamed, so that each worker gets its own.
      - /var/lib/opwatch
    # bubblewrap makes a user namespace, mounts inside it and needs an unmasked /proc, all of which
    # Docker's defaults forbid. The host must allow unprivileged user namespaces too.
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    depends_on:
      token: { condition: service_completed_successfully }

networks:
  # Workers, and the builds that they run, can't reach this one.
  database:
    internal: true

volumes:
  postgres:
  server:
  token:
