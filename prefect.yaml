# Deploys the flows to the work pool `tailgraph`, whose workers must have tailgraph installed.
#
#   prefect work-pool create tailgraph --type process
#   prefect --no-prompt deploy --all
#   prefect worker start --pool tailgraph --limit 1
name: tailgraph

# Resolves TAILGRAPH_HOME and TAILGRAPH_DATA to absolute paths at deployment time.
build:
  - flows.deployments.paths:
      id: paths

# No code is fetched. `.` is the empty directory that a process worker creates for each flow run, so a
# user's models.py or flows.py cannot shadow the installed packages.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

definitions:
  pool: &pool
    name: tailgraph
    job_variables:
      env:
        PYTHONSAFEPATH: "1"
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
  sample: &sample
    name: sample
    work_pool: *pool
    parameters: { dataset: sample, home: "{{ paths.home }}", data: "{{ paths.data }}" }
  redial: &redial
    name: redial
    work_pool: *pool
    parameters: { dataset: redial, home: "{{ paths.home }}", data: "{{ paths.data }}" }
  tgredial: &tgredial
    name: tgredial
    work_pool: *pool
    parameters: { dataset: tgredial, home: "{{ paths.home }}", data: "{{ paths.data }}" }
  lastfm: &lastfm
    name: lastfm
    work_pool: *pool
    parameters: { dataset: lastfm, home: "{{ paths.home }}", data: "{{ paths.data }}" }
  dbbook: &dbbook
    name: dbbook
    work_pool: *pool
    parameters: { dataset: dbbook, home: "{{ paths.home }}", data: "{{ paths.data }}" }

deployments:
  - { <<: *sample, entrypoint: flows.etl.etl }
  - { <<: *sample, entrypoint: flows.train.train_hycorec }
  - { <<: *sample, entrypoint: flows.train.train_awing }
  - { <<: *sample, entrypoint: flows.pipeline.pipeline }
  - { <<: *redial, entrypoint: flows.etl.etl }
  - { <<: *redial, entrypoint: flows.train.train_hycorec }
  - { <<: *redial, entrypoint: flows.train.train_awing }
  - { <<: *redial, entrypoint: flows.pipeline.pipeline }
  - { <<: *tgredial, entrypoint: flows.etl.etl }
  - { <<: *tgredial, entrypoint: flows.train.train_hycorec }
  - { <<: *tgredial, entrypoint: flows.train.train_awing }
  - { <<: *tgredial, entrypoint: flows.pipeline.pipeline }
  - { <<: *lastfm, entrypoint: flows.etl.etl }
  - { <<: *lastfm, entrypoint: flows.train.train_awing }
  - { <<: *lastfm, entrypoint: flows.pipeline.pipeline }
  - { <<: *dbbook, entrypoint: flows.etl.etl }
  - { <<: *dbbook, entrypoint: flows.train.train_awing }
  - { <<: *dbbook, entrypoint: flows.pipeline.pipeline }
