"""Matches TensorFlow's timings of a tf.data pipeline to the stages in the user's code."""

from collections.abc import Sequence

from tfmetrics._diagnosis._window import Window
from tfmetrics._types import _paths
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import Node, Pipeline, Stage

_NAMED = ("map", "interleave", "filter")  # the kinds that TensorFlow neither adds nor hides
_MORE_THAN_NOISE_BYTES = 4 * 2**20


def slow_pipeline(window: Window, seconds: float, waits_at: Sequence[Location]) -> Pipeline | None:
    """The pipeline that the job waited for, preferably one opened on a line where it waited."""
    is_evaluating = window.share(seconds, "evaluation input") > window.share(seconds, "input") / 2
    is_training = window.now.job.workload == "training" and not is_evaluating
    apis = ("", "fit") if is_training else ("", "evaluate", "predict")
    candidates = [each for each in window.now.pipelines if each.api in apis]
    opened_there = [each for each in candidates if each.opened_at in waits_at]
    if opened_there or len(candidates) < 2:
        return next(reversed(opened_there or candidates), None)
    # With next(iterator) the lines differ, so take the running pipeline that did the most work.
    return max(reversed(candidates), key=lambda each: _seconds(_profile(window, each, 30)))


def slowest(window: Window, pipeline: Pipeline, seconds: float) -> tuple[Stage, Node, float] | None:
    """The slowest stage, its timing, and its share of the pipeline's time."""
    profile = _profile(window, pipeline, seconds)
    if not _seconds(profile):
        return None
    position = max(range(len(profile)), key=lambda i: profile[i].seconds / profile[i].threads)
    node = profile[position]
    # Count from the end, because the stages before a full cache no longer run.
    later = sum(each.kind == node.kind for each in profile[position + 1 :])
    stages = [each for each in reversed(pipeline.stages) if each.kind == node.kind]
    if node.kind == "other" or later >= len(stages):
        return None
    return stages[later], node, node.seconds / _seconds(profile)


def filling_cache(window: Window) -> tuple[Stage, Node] | None:
    for pipeline in reversed(window.now.pipelines):
        if caches := [stage for stage in pipeline.stages if stage.kind == "cache"]:
            profile = _profile(window, pipeline, 6)
            # A full cache is the first node, so any later cache is still filling.
            if nodes := [node for node in profile[1:] if node.kind == "cache"]:
                return caches[-1], nodes[-1]
    return None


def filling_shuffle(window: Window, seconds: float) -> Stage | None:
    """The largest shuffle buffer of a pipeline that worked for `seconds` and yielded no batch."""
    # TensorFlow updates its element count as rarely as once a minute, so check memory too.
    grown = window.now.usage.resident_bytes - window.last(seconds)[0].usage.resident_bytes
    is_at_work = window.rate(seconds, _paths.ELEMENTS) or grown > _MORE_THAN_NOISE_BYTES
    if not is_at_work or window.rate(seconds, _paths.INPUT_WAITS) or not window.now.pipelines:
        return None
    shuffles = [each for each in window.now.pipelines[-1].stages if each.kind == "shuffle"]
    return max(
        shuffles, key=lambda each: (each.size or 0) * (each.element_bytes or 1), default=None
    )


def _profile(window: Window, pipeline: Pipeline, seconds: float) -> tuple[Node, ...]:
    """A pipeline's timings, matched by its stages because TensorFlow does not identify them."""
    written = [stage.kind for stage in pipeline.stages]
    after_cache = (
        written[len(written) - written[::-1].index("cache") :] if "cache" in written else None
    )
    shapes = [_shape(written), _shape(after_cache) if after_cache is not None else None]
    profiles = (
        each for _, runtime in window.registry_readings(seconds) for each in runtime.profiles
    )
    matching = (each for each in profiles if _shape([node.kind for node in each]) in shapes)
    return max(matching, key=_seconds, default=())


def _shape(kinds: Sequence[str]) -> list[str]:
    return [kind for kind in kinds if kind in _NAMED]


def _seconds(profile: Sequence[Node]) -> float:
    return sum(node.seconds for node in profile)
