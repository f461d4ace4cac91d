# PostgreSQL, the pooler on 127.0.0.1:6432, and the dashboard on http://127.0.0.1:8432/.
#
#   POSTGRES_PASSWORD=... DASHBOARD_PASSWORD=... docker compose up --build
name: cistern

x-cistern: &cistern
  image: cistern
  build: {context: ../.., dockerfile: packaging/container/Containerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped

services:
  db:
    image: postgres:17
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the user app}
    volumes: [data:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, app], interval: 2s, retries: 30}

  pooler:
    <<: *cistern
    environment:
      CISTERN_IMITATE: none
      DATABASE_URL: postgres://app@db:5432/app
      PGPASSWORD: ${POSTGRES_PASSWORD}
      CISTERN_LISTEN_ADDR: "*"
      CISTERN_STATS_USERS: app
      # Docker kills a container 10 seconds after SIGTERM.
      CISTERN_DRAIN_TIMEOUT: "8"
    ports: ["127.0.0.1:6432:6432"]
    healthcheck: {test: [CMD, cistern, --health], interval: 5s, timeout: 6s}
    depends_on: {db: {condition: service_healthy}}

  dashboard:
    <<: *cistern
    image: cistern-dashboard
    command:
      - cistern-insights
      - serve
      - --db=host=db port=5432 user=app dbname=app
      - --pooler=host=pooler port=6432 user=app
      - --listen=0.0.0.0:8432
      - --history=/var/lib/cistern-insights/history.db
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
      CISTERN_INSIGHTS_TOKEN: ${DASHBOARD_PASSWORD:?choose a password of 8 characters or more}
    volumes: [history:/var/lib/cistern-insights]
    ports: ["127.0.0.1:8432:8432"]
    healthcheck: {disable: true}
    depends_on: {pooler: {condition: service_healthy}}

volumes:
  data:
  history:
