"""Prefect flows and deployments, which define task order, retries, schedules and artifacts."""

import os

from flows.runtime.garbage_collection import reduce_garbage_collection

TELEMETRY_OPT_OUT_VARIABLES = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}

# Prefect reads these at import time. This module runs before any module of the package can import Prefect.
os.environ.update({name: value for name, value in TELEMETRY_OPT_OUT_VARIABLES.items() if name not in os.environ})

if "PREFECT__FLOW_RUN_ID" in os.environ:  # a runner or a worker has started this process for one flow run
    reduce_garbage_collection()
