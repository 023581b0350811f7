"""The only package that imports Ray: connecting, actors, supervision and fan-out."""

import os

# Read when Ray is imported. At the defaults of the first two, a port that is not a head's takes minutes to refuse.
os.environ.setdefault("RAY_py_gcs_connect_timeout_s", "4")
os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")
# Under `uv run`, Ray would otherwise build an environment for each worker.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
