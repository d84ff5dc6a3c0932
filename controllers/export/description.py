"""The language-independent intermediate representation of a controller's step."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from brinkbot.controllers.export.maths import clamp
from brinkbot.controllers.export.terms import Array, Function, Index, Operand, Term, Type, as_term, to_single, where
from brinkbot.core.channels import MAX_INPUT_MAGNITUDE, Channels

INPUTS, OUTPUTS = Array("inputs", []), Array("outputs", [])
INPUTS.type = Type.DOUBLE
KEY = Array("key", np.zeros(1, np.uint32))  # State that a reset sets to the high 32 bits of `splitmix64(seed)`


class Block(NamedTuple):
    """A sequence of `assignments` to array elements, executed in the nested `loops`, of which the last is innermost.

    A common subexpression is evaluated once, before its first use. `note` becomes a comment.
    """

    note: str
    assignments: Sequence[tuple[Term, Operand]]
    loops: Sequence[Index] = ()


class Description(NamedTuple):
    """A controller's step: `sense` reads `INPUTS`, `update` runs `channels.updates` times, `respond` sets `OUTPUTS`."""

    title: str
    channels: Channels
    sense: Sequence[Block]
    update: Sequence[Block]
    respond: Sequence[Block]

    def terms(self) -> Iterator[Term]:
        """Yield every term of the blocks that have an effect, after its operands."""
        blocks = filter(has_effect, [*self.sense, *self.update, *self.respond])
        return walk((as_term(term) for block in blocks for pair in block.assignments for term in pair), set())

    def arrays(self) -> list[Array]:
        """Return the arrays that the terms use, except `INPUTS` and `OUTPUTS`, in order of first use."""
        arrays = dict.fromkeys(term.detail for term in self.terms() if term.operation == "element")
        return [array for array in arrays if array not in (INPUTS, OUTPUTS)]

    def functions(self) -> list[Function]:
        """Return the functions that the terms call, in topological order with callees first."""
        return list(dict.fromkeys(term.detail for term in self.terms() if term.operation == "call"))


def has_effect(block: Block) -> bool:
    """Return whether `block` executes at least one assignment."""
    return bool(block.assignments) and all(index.count for index in block.loops)


def walk(terms: Iterable[Term], seen: set[int], *, into_calls: bool = True) -> Iterator[Term]:
    """Yield `terms` and their subterms in post-order, including the bodies of called functions if `into_calls`.

    A term with operands is yielded only if its `id` is not in `seen`, and its `id` is then added to `seen`.
    """
    for term in terms:
        if id(term) not in seen or not term.operands:
            if term.operands:
                seen.add(id(term))
            body = [term.detail.result] if into_calls and term.operation == "call" else []
            yield from walk([*term.operands, *body], seen, into_calls=into_calls)
            yield term


def input_term(channels: Channels, channel: int) -> Term:
    """Return the term for input `channel`, scaled and clipped as the controller receives it from `channels`."""
    if channel in channels.muted:
        return as_term(0.0)
    center, half_width = channels.scaling[channel]
    scaled = INPUTS[channel] if (center, half_width) == (0, 1) else (INPUTS[channel] - center) / half_width
    return clamp(to_single(scaled), MAX_INPUT_MAGNITUDE)


def output_term(channels: Channels, value: Term) -> Term:
    """Return the term that converts the raw output `value` to an action for `channels`."""
    if channels.bound is None:
        return where(value > 0.0, 1, 0)
    return clamp(value if channels.bound == 1 else value / channels.bound, 1.0)
