# Neo4j, a Prefect server and a worker:
#
#   export NEO4J_PASSWORD=...                                   # 8 characters or more
#   docker compose up --build
#   docker compose --profile gpu up --build --scale worker=0    # a worker with a GPU instead
name: tailgraph

x-no-telemetry: &no-telemetry
  DO_NOT_TRACK: "1"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
  PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

# A client of Prefect's API can run code in the worker, which has Neo4j's password, so the two share it by default.
x-prefect-login: &prefect-login ${PREFECT_API_AUTH_STRING:-tailgraph:${NEO4J_PASSWORD}}

x-client: &client
  build: .
  init: true
  environment:
    <<: *no-telemetry
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: *prefect-login
    NEO4J_URI: bolt://neo4j:7687
    NEO4J_USERNAME: neo4j
    NEO4J_PASSWORD: ${NEO4J_PASSWORD:?set NEO4J_PASSWORD to 8 characters or more}
    TAILGRAPH_HOME: /workspace
    TAILGRAPH_DATA: ${TAILGRAPH_DATA:+/data}  # empty unless the host sets it, so that built-in datasets are downloaded
  volumes:
    - workspace:/workspace
    - ${TAILGRAPH_DATA:-./data}:/data:ro

x-worker: &worker
  <<: *client
  restart: unless-stopped
  command: prefect worker start --pool tailgraph --limit 1
  depends_on:
    neo4j: { condition: service_healthy }
    deploy: { condition: service_completed_successfully }

services:
  neo4j:
    image: neo4j:2026.10.2-community
    restart: unless-stopped
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?set NEO4J_PASSWORD to 8 characters or more}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_server_fleet__discovery_enabled: "false"
      NEO4J_dbms_fleet__manager_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
      NEO4J_dbms_security_allow__csv__import__from__file__urls: "false"
      NEO4J_server_memory_heap_max__size: 2g
      NEO4J_server_memory_pagecache_size: 1g
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - neo4j:/data
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:7474"]
      interval: 5s
      retries: 36

  # The project's own image, so that the server and its clients have the same version.
  prefect:
    build: .
    init: true
    restart: unless-stopped
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      <<: *no-telemetry
      PREFECT_HOME: /prefect
      PREFECT_SERVER_API_AUTH_STRING: *prefect-login
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200,http://localhost:4200
    ports:
      - 127.0.0.1:4200:4200
    volumes:
      - prefect:/prefect
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 36

  deploy:
    <<: *client
    command:
      - sh
      - -ec
      - |
        prefect work-pool create tailgraph --type process --overwrite
        prefect --no-prompt deploy --all
    depends_on:
      prefect: { condition: service_healthy }

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

volumes:
  neo4j:
  prefect:
  workspace:
