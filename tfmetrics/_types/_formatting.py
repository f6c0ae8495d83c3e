"""Formats numbers with their units, for every message."""


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else "1 s"
    for unit, length, below in (("s", 1, 120), ("min", 60, 120), ("h", 3600, 48)):
        if seconds / length < below:
            return f"{_rounded(seconds / length)} {unit}"
    return f"{seconds / 86400:.0f} days"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}" if count == 1 else f"{count:,} {thing}s"


def rate(per_second: float) -> str:
    return f"{float(f'{per_second:.3g}'):,g}"


def cores(count: float) -> str:
    number = f"{round(count, 2 if count < 1 else 1):g}"
    return f"{number} core" if number == "1" else f"{number} cores"


def callee(model: str, version: str, function: str) -> str:
    """Returns the name of a model's function as all messages spell it, such as "ranker/3.score"."""
    versioned = "/".join(filter(None, (model, version)))
    return ".".join(filter(None, (versioned, function)))


def size(amount: float) -> str:
    for unit, power in (("TiB", 40), ("GiB", 30)):
        if amount >= 2**power:
            return f"{amount / 2**power:,.1f} {unit}"
    return f"{_rounded(amount / 2**20)} MiB"


def energy(joules: float) -> str:
    watt_hours = joules / 3600
    return f"{rate(watt_hours / 1000)} kWh" if watt_hours >= 1000 else f"{rate(watt_hours)} Wh"


def _rounded(amount: float) -> str:
    return f"{amount:.1f}" if amount < 10 else f"{amount:.0f}"
