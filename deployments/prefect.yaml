# For a team that runs its own Prefect server. On the worker's machine, with churn-scoring
# installed and CHURN_DATABASE_URL set:
#   export CHURN_PROJECT=/var/lib/churn
#   prefect work-pool create churn --type process
#   prefect deploy --all --no-prompt --prefect-file deployments/prefect.yaml
#   prefect worker start --pool churn
# Keep the cron lines and the time zone equal to those under [schedule] in churn.toml.
name: churn-scoring

# The flows are installed, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $CHURN_PROJECT }}"

definitions:
  pool: &pool
    name: churn
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_SERVER_ANALYTICS_ENABLED: "false"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

deployments:
  - name: nightly
    entrypoint: churn_flows.scoring.score_customers
    parameters:
      project: "{{ $CHURN_PROJECT }}"
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    work_pool: *pool

  - name: weekly
    entrypoint: churn_flows.training.train_model
    parameters:
      project: "{{ $CHURN_PROJECT }}"
    schedules:
      - cron: "0 4 * * 0"
        timezone: UTC
    work_pool: *pool
