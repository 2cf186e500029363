"""What the fork server of `multiprocessing` loads once, so that each forked command, build or service starts quickly.

A process has one fork server, so this module serves all tests. Prefect is not preloaded, because it reads a command's
environment variables when it is imported.
"""

import gc
from importlib import import_module

from benchmarks.etl_faults import PRELOADED_MODULES
from graphstore.text.english import lemmatize

for name in (*PRELOADED_MODULES, "tailgraph.service.server", "uvicorn.protocols.http.auto", "pydantic.v1", "httpx"):
    import_module(name)
lemmatize("films")  # reads the dictionary
gc.freeze()  # in a fork, a collection would copy every page of these modules
