# Set POSTGRES_PASSWORD (letters and digits) and EXTRACTS (the folder where files arrive). Then:
#   docker compose run --rm churn init /extracts/customers.csv --id COL --label COL
#   docker compose up --detach
#   docker compose exec churn cat .prefect/password
name: churn

services:
  churn:
    build:
      context: ..
      dockerfile: deployments/Dockerfile
    init: true
    restart: unless-stopped
    stop_grace_period: 45s
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      CHURN_DATABASE_URL: postgresql://churn:${POSTGRES_PASSWORD:?}@postgres/churn
      CHURN_ALERT_WEBHOOK_URL: ${CHURN_ALERT_WEBHOOK_URL:-}
      CHURN_ALERT_SLACK_URL: ${CHURN_ALERT_SLACK_URL:-}
      CHURN_ALERT_SMTP_PASSWORD: ${CHURN_ALERT_SMTP_PASSWORD:-}
    ports:
      - 127.0.0.1:4200:4200
    volumes:
      - project:/project
      - ${EXTRACTS:?}:/extracts:ro

  postgres:
    image: postgres:15
    restart: unless-stopped
    shm_size: 1gb
    environment:
      POSTGRES_USER: churn
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=churn]
      interval: 5s
      retries: 30
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql/data

volumes:
  project:
  postgres:
