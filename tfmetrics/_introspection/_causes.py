"""Follows an exception to its root cause, through chains, groups and TensorFlow's wrappers."""

import dis
import itertools
from collections.abc import Iterator
from types import CodeType

from tfmetrics._introspection import (
    _exceptions,
    _objects,
    _out_of_memory,
    _printed_tracebacks,
    _source_code,
    _stacks,
)
from tfmetrics._introspection._printed_tracebacks import Raised
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types._ending import Cause, Link, MemoryKind
from tfmetrics._types._findings import Location

_MAX_FOLLOWED = 1000
_MAX_KEPT = 10
_MAX_MEMBERS = 4  # of each group
_AUTOGRAPH = "ag_error_metadata"


def of(error: BaseException) -> tuple[tuple[Cause, ...], MemoryKind | None]:
    """The chain from `error` to its root cause, and the kind of memory that ran out, if any."""
    chain: list[Raised] = []
    try:
        for each in itertools.islice(_follow(error), _MAX_FOLLOWED):
            chain.append(_at_users_line(each, chain[-1].location) if chain else each)
    except Exception as fault:
        log_fault("causes", "cannot find the root cause of the exception", fault)
    # The program may have recovered from an error that it was handling.
    certain = list(itertools.takewhile(lambda each: each.link != "context", chain))
    kinds = (
        _out_of_memory.kind_of(each.exception, _exceptions.without_clutter(each.text))
        for each in reversed(certain)
    )
    return tuple(map(_cause, _shortened(chain))), next(filter(None, kinds), None)


def _at_users_line(raised: Raised, outer: Location | None) -> Raised:
    """An exception that a library caught has none of the user's lines in its traceback."""
    if raised.location is None:
        return raised._replace(location=outer)
    # A wrapped exception comes from another thread or process, so its own line says more.
    if outer is None or raised.link == "wrapped" or _stacks.origin(raised.location.file) == "user":
        return raised
    return raised._replace(location=outer) if _stacks.origin(outer.file) == "user" else raised


def _shortened(chain: list[Raised]) -> list[Raised]:
    """Leaves out the middle of a long chain, such as that of a loop that retries."""
    if len(chain) <= _MAX_KEPT:
        return chain
    half = _MAX_KEPT // 2
    first, *rest = chain[-half:]
    if any(each.link == "context" for each in chain[half:-half]):
        first = first._replace(link="context")
    return [*chain[:half], first, *rest]


def _cause(raised: Raised) -> Cause:
    message, code = _exceptions.one_line(raised.text), _source_code.line(raised.location)
    return Cause(raised.exception, message, raised.location, code, raised.link)


def _follow(outermost: BaseException) -> Iterator[Raised]:
    error: BaseException | None = outermost
    link: Link | None = None
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        raised = _raised(error, link)
        if raised.exception.endswith("RemoteTraceback"):  # a process pool's text of the exception
            yield from _printed_tracebacks.chain(raised.text)
            return
        yield raised
        if "_error_code" in _exceptions.attributes(error):  # TensorFlow's OpError
            if printed := _printed_tracebacks.chain(raised.text):
                yield from printed
                return
            if (line := _printed_tracebacks.definition(raised.text)) and line != raised.location:
                yield raised._replace(location=line, link="wrapped")
        if members := _exceptions.members(error)[:_MAX_MEMBERS]:
            # The first member failed first, so it is the one to follow.
            yield from (_raised(each, "member") for each in reversed(members[1:]))
            error, link = members[0], "member"
        else:
            error, link = _next(error)


def _raised(error: BaseException, link: Link | None) -> Raised:
    location = (_line_before_autograph(error) if link else None) or _exceptions.location(error)
    return Raised(_exceptions.name(error), _exceptions.text(error), location, link)


def _next(error: BaseException) -> tuple[BaseException | None, Link]:
    if (cause := _exceptions.field(error, BaseException, "__cause__")) is not None:
        return cause, "cause"
    context = _exceptions.field(error, BaseException, "__context__")
    if context is None or _is_copy_by_keras(error, context):
        return context, "cause"
    if all(_AUTOGRAPH in _exceptions.attributes(each) for each in (error, context)):
        return context, "wrapped"
    is_hidden = _exceptions.field(error, BaseException, "__suppress_context__")
    return None if is_hidden and not _is_hidden_by_filter(error) else context, "context"


def _is_copy_by_keras(error: BaseException, original: BaseException) -> bool:
    """Keras raises a copy with the same traceback, and adds the layer's name to the message."""
    own, others = _exceptions.frames(error), _exceptions.frames(original)
    is_from_same_line = bool(own) and own[-1:] == others[-1:]
    return is_from_same_line and any(
        _stacks.in_framework(frame.f_code.co_filename) for frame, _ in own
    )


def _is_hidden_by_filter(error: BaseException) -> bool:
    """Keras and TensorFlow filter a traceback with `raise ... from None`, which drops its chain.

    The chain stays hidden if the function that raised the error may have asked for that itself.
    """
    codes = [frame.f_code for frame, _ in _exceptions.frames(error)]
    files = (_stacks.in_framework(code.co_filename) for code in codes)
    if not any(file.endswith("/traceback_utils.py") for file in files):
        return False
    return _stacks.origin(codes[-1].co_filename) == "user" and not _raises_from_none(codes[-1])


def _raises_from_none(code: CodeType) -> bool:
    return any(
        (before.opname, before.argval, each.opname) == ("LOAD_CONST", None, "RAISE_VARARGS")
        for before, each in itertools.pairwise(dis.get_instructions(code))
    )


def _line_before_autograph(error: BaseException) -> Location | None:
    """The traceback of converted code names generated files, and AutoGraph keeps the real lines."""
    metadata = _exceptions.attributes(error).get(_AUTOGRAPH)
    if metadata is None or not _objects.is_a(metadata, "ErrorMetadataBase"):
        return None
    frames = reversed(metadata.translated_stack)
    return _stacks.innermost_own(
        (each.filename, each.lineno, each.function_name) for each in frames
    )
