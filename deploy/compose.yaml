# The proxy on 127.0.0.1:8686, with its store in PostgreSQL. See docs/deploy.md.
name: ecoclaw

services:
  proxy:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      ECOCLAW_UPSTREAM: ${ECOCLAW_UPSTREAM:-}
      ECOCLAW_UPSTREAM_API_KEY: ${ECOCLAW_UPSTREAM_API_KEY:-}
      ECOCLAW_ACCESS_TOKEN: ${ECOCLAW_ACCESS_TOKEN:-}
      ECOCLAW_ADMIN_TOKEN: ${ECOCLAW_ADMIN_TOKEN:?choose a token for the dashboard}
      ECOCLAW_TENANT: ${ECOCLAW_TENANT:-}
      ECOCLAW_WORKERS: ${ECOCLAW_WORKERS:-}
      ECOCLAW_STORE: postgresql://ecoclaw@postgres/ecoclaw
      PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database}
    ports:
      - 127.0.0.1:8686:8686
    depends_on:
      postgres:
        condition: service_healthy
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 10m10s # open replies get ten minutes to finish
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: ecoclaw
      POSTGRES_PASSWORD: *password
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=ecoclaw]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

volumes:
  store:
