services:
  database:
    image: registry.site.test/postgres
    ports: ["5432:5432"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --timeout=60]
      interval: 5s
      timeout: 2m
      start_period: 20m
