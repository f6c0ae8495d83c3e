"""Declares the native modules; all else is in pyproject.toml."""

import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup

if sysconfig.get_config_var("Py_GIL_DISABLED"):  # or setuptools would complain of the stable ABI
    sys.exit("tfmetrics does not work on a free-threaded Python. Use one with the GIL.")

core = Extension(
    "tfmetrics.reader._core",
    sorted(glob("tfmetrics/reader/*.cc")),
    depends=glob("tfmetrics/reader/*.h"),
    define_macros=[("Py_LIMITED_API", "0x030A0000")],
    extra_compile_args=["-std=c++17", "-O2", "-g0", "-Wall", "-fvisibility=hidden"],
    py_limited_api=True,
)

native = Extension(
    "tfmetrics._native",
    sorted(glob("tfmetrics/_native/*.c")),
    depends=glob("tfmetrics/_native/*.h"),
    define_macros=[("Py_LIMITED_API", "0x030A0000")],
    extra_compile_args=["-O2", "-g0", "-Wall", "-fvisibility=hidden"],
    py_limited_api=True,
)

# Later headers take it that None needs no reference and that sizes are Py_ssize_t, whatever
# Py_LIMITED_API says. What is built with them fails on an older Python.
oldest = "cp310" if sys.version_info < (3, 12) else f"cp3{sys.version_info.minor}"

# Elsewhere the package still installs, and says that it cannot read the registry.
setup(
    ext_modules=[core, native] if sys.platform == "linux" else [],
    options={"bdist_wheel": {"py_limited_api": oldest}},
)
