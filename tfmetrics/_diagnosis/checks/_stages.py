"""Matches TensorFlow's timings of a pipeline to the stages that the user wrote."""

from collections.abc import Sequence

from tfmetrics._diagnosis._window import Window
from tfmetrics._types import _paths
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import Node, Pipeline, Stage

_NAMED = ("map", "interleave", "filter")  # the kinds that TensorFlow neither adds nor hides
_MORE_THAN_NOISE_BYTES = 4 * 2**20


def training_pipeline(window: Window, waits_at: Sequence[Location]) -> Pipeline | None:
    """The one that was opened where the job waits, or else the latest that is not evaluated."""
    candidates = [each for each in window.now.pipelines if each.api in ("", "fit")]
    opened_there = [each for each in candidates if each.opened_at in waits_at]
    if opened_there or len(candidates) < 2:
        return next(reversed(opened_there or candidates), None)
    # As with next(iterator): of those that are running, the one that has worked the most.
    return max(reversed(candidates), key=lambda each: _seconds(_profile(window, each, 30)))


def slowest(window: Window, pipeline: Pipeline, seconds: float) -> tuple[Stage, Node, float] | None:
    """The stage, its timing, and its share of the pipeline's time."""
    profile = _profile(window, pipeline, seconds)
    if not _seconds(profile):
        return None
    position = max(range(len(profile)), key=lambda i: profile[i].seconds / profile[i].threads)
    node = profile[position]
    # From the end, since the stages before a full cache no longer run.
    later = sum(each.kind == node.kind for each in profile[position + 1 :])
    stages = [each for each in reversed(pipeline.stages) if each.kind == node.kind]
    if node.kind == "other" or later >= len(stages):
        return None
    return stages[later], node, node.seconds / _seconds(profile)


def filling_cache(window: Window) -> tuple[Stage, Node] | None:
    for pipeline in reversed(window.now.pipelines):
        if caches := [stage for stage in pipeline.stages if stage.kind == "cache"]:
            profile = _profile(window, pipeline, 6)
            # Once it is full, nothing comes before it.
            if nodes := [node for node in profile[1:] if node.kind == "cache"]:
                return caches[-1], nodes[-1]
    return None


def filling_shuffle(window: Window, seconds: float) -> Stage | None:
    """The largest buffer of a pipeline that has been at work for this long and gave no batch."""
    # TensorFlow adds to its count of elements ever more seldom, at last once a minute.
    grown = window.now.usage.resident_bytes - window.last(seconds)[0].usage.resident_bytes
    is_at_work = window.rate(seconds, _paths.ELEMENTS) or grown > _MORE_THAN_NOISE_BYTES
    if not is_at_work or window.rate(seconds, _paths.INPUT_WAITS) or not window.now.pipelines:
        return None
    shuffles = [each for each in window.now.pipelines[-1].stages if each.kind == "shuffle"]
    return max(
        shuffles, key=lambda each: (each.size or 0) * (each.element_bytes or 1), default=None
    )


def _profile(window: Window, pipeline: Pipeline, seconds: float) -> tuple[Node, ...]:
    """TensorFlow does not say which dataset a profile is of, so it is told by its stages."""
    written = [stage.kind for stage in pipeline.stages]
    after_cache = (
        written[len(written) - written[::-1].index("cache") :] if "cache" in written else None
    )
    shapes = [_shape(written), _shape(after_cache) if after_cache is not None else None]
    profiles = (each for _, runtime in window.runtimes(seconds) for each in runtime.profiles)
    matching = (each for each in profiles if _shape([node.kind for node in each]) in shapes)
    return max(matching, key=_seconds, default=())


def _shape(kinds: Sequence[str]) -> list[str]:
    return [kind for kind in kinds if kind in _NAMED]


def _seconds(profile: Sequence[Node]) -> float:
    return sum(node.seconds for node in profile)
