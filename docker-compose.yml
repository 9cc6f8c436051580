# POSTGRES_PASSWORD=... docker compose up -d db      PostGIS alone
# POSTGRES_PASSWORD=... docker compose up -d         and a worker for optics.submit
services:
  db:
    image: postgis/postgis:18-3.6
    environment:
      POSTGRES_DB: pgoptics
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password and set POSTGRES_PASSWORD}
    ports:
      - "127.0.0.1:${POSTGRES_PORT:-5432}:5432"
    volumes:
      - data:/var/lib/postgresql
    shm_size: 256mb
    restart: unless-stopped
    healthcheck:
      # Over TCP, because the image's first-time set-up answers on the socket before it is ready.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=postgres", "--dbname=pgoptics"]
      interval: 2s
      timeout: 5s
      retries: 60

  worker:
    build: .
    command: ["worker"]
    environment:
      PGOPTICS_DSN: postgresql://postgres@db/pgoptics
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password and set POSTGRES_PASSWORD}
    depends_on:
      db:
        condition: service_healthy
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  data:
