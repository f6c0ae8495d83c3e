"""python -m benchmarks [NAME ...]: runs each benchmark in a fresh process."""

import os
import subprocess
import sys

NAMES = ["scrape", "large_registry", "cells", "footprint", "merge", "training"]
NAMES += ["service", "requests", "monitor", "comparing", "profiles", "memory"]

quiet = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "2"}
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True, env=quiet)
