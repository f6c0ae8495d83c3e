"""Finds the op of TensorFlow's that an instruction of XLA's was made from."""

import collections
from collections.abc import Iterator
from typing import Any

from tfmetrics._host._imports import imported
from tfmetrics._host._threads import with_breaks

_PRODUCTS = ("convolution", "dot")  # in a fusion, these take nearly all of the time
_CONTAINERS = ("while", "call", "conditional")  # what they run has events of its own
_MOST_FOLLOWED = 20


class Module:
    def __init__(self, serialized: bytes) -> None:
        messages = imported("tensorflow.compiler.xla.service.hlo_pb2")
        computations = messages["HloProto"].FromString(serialized).hlo_module.computations
        self._computations = {each.id: each for each in computations}
        self._by_name: dict[str, tuple[int, Any]] = {}
        self._users: dict[tuple[int, int], list[Any]] = collections.defaultdict(list)
        for computation in with_breaks(computations):
            for each in computation.instructions:
                self._by_name[each.name] = computation.id, each
                for operand in each.operand_ids:
                    self._users[computation.id, operand].append(each)

    def origin(self, name: str) -> tuple[str, str] | None:
        """The op's name and type, which are empty if nothing tells them. None for a container."""
        if name not in self._by_name:
            return "", ""
        computation, instruction = self._by_name[name]
        if instruction.opcode in _CONTAINERS:
            return None
        products = (each for each in self._fused(instruction) if each.opcode in _PRODUCTS)
        # What XLA has rewritten, such as a filter's gradient, has its name only on what follows it.
        for each in (*products, instruction, *self._followers(computation, instruction)):
            if each.metadata.op_name:
                return each.metadata.op_name, each.metadata.op_type
        return "", ""

    def _fused(self, instruction: Any) -> Any:
        if instruction.opcode != "fusion":
            return ()
        return self._computations[instruction.called_computation_ids[0]].instructions

    def _followers(self, computation: int, instruction: Any) -> Iterator[Any]:
        """Those that take its result, the nearest first."""
        waiting = collections.deque([(computation, instruction)])
        for _ in range(_MOST_FOLLOWED):
            if not waiting:
                return
            computation, taken = waiting.popleft()
            for user in self._users.get((computation, taken.id), ()):
                position = list(user.operand_ids).index(taken.id)
                for each in self._fused(user):
                    if each.opcode == "parameter" and each.parameter_number == position:
                        waiting.append((user.called_computation_ids[0], each))
                if user.opcode != "fusion":
                    yield user
                waiting.append((computation, user))
