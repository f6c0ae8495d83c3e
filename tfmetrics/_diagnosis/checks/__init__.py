"""One module for each kind of finding. Each module's CHECK is run, and gets an alert."""

import pkgutil

from tfmetrics._diagnosis._check import Check
from tfmetrics._runtime._imports import load_module

CHECKS: tuple[Check, ...] = tuple(
    load_module(f"{__name__}.{module.name}").CHECK
    for module in pkgutil.iter_modules(__path__)
    if not module.name.startswith("_")
)
