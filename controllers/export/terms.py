"""Symbolic expressions, built with Python's operators and printed as source code."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Operand = Any  # A term or a number


class Type(IntEnum):
    """The data type of a term. A binary operation promotes its operands to the greater of their types."""

    CONDITION = 0
    INTEGER = 1  # Non-negative, and small enough not to overflow
    WORD = 2  # 32 bits, with wraparound
    REAL = 3  # Rounded to single precision after each operation
    DOUBLE = 4  # For scaling inputs


def _create_operator(symbol: str, *, reflected: bool = False) -> Callable[[Term, Operand], Term]:
    """Return the method that overloads the binary operator `symbol`, with swapped operands if `reflected`."""

    def apply_operator(term: Term, other: Operand) -> Term:
        left, right = _promote_operands(other, term) if reflected else _promote_operands(term, other)
        if symbol in ("+", "<<", ">>") and term.type < Type.REAL and isinstance(other, int) and other == 0:
            return term
        return Term(symbol, Type.CONDITION if symbol in ("<", ">", "==") else max(left.type, right.type), left, right)

    return apply_operator


class Term:
    """A node of an expression tree. `detail` is the number, variable name, array or function of the node."""

    __array_ufunc__ = None  # Makes NumPy scalars defer to the reflected operators.

    def __init__(self, operation: str, type: Type, *operands: Term, detail: Any = None) -> None:
        self.operation = operation
        self.type = type
        self.operands = operands
        self.detail = detail
        self.name = ""

    def named(self, name: str) -> Term:
        """Mark this term to be printed as the local variable `name`, and return `self`."""
        self.name = name
        return self

    __add__, __radd__ = _create_operator("+"), _create_operator("+", reflected=True)
    __sub__, __rsub__ = _create_operator("-"), _create_operator("-", reflected=True)
    __mul__, __rmul__ = _create_operator("*"), _create_operator("*", reflected=True)
    __truediv__, __rtruediv__ = _create_operator("/"), _create_operator("/", reflected=True)
    __and__, __or__, __xor__, __lshift__, __rshift__ = map(_create_operator, ("&", "|", "^", "<<", ">>"))
    __lt__, __gt__ = _create_operator("<"), _create_operator(">")
    __eq__: Any = _create_operator("==")

    def __bool__(self) -> bool:
        raise TypeError("a symbolic term has no truth value; use `where(condition, a, b)` instead of `if`")


def as_term(value: Operand, min_type: Type = Type.INTEGER) -> Term:
    """Return the number `value` as a constant of `min_type` or a greater type. A term is returned unchanged."""
    if isinstance(value, Term):
        return value
    if min_type == Type.DOUBLE:
        return Term("number", min_type, detail=float(value))
    if min_type == Type.REAL or isinstance(value, float | np.floating):
        return Term("number", Type.REAL, detail=np.float32(value))
    return Term("number", min_type, detail=int(value))


def _promote_operands(*operands: Operand) -> list[Term]:
    common_type = max(as_term(operand).type for operand in operands)
    return [as_term(operand, common_type) for operand in operands]


def where(condition: Term, if_true: Operand, if_false: Operand) -> Term:
    """Return the term for `if_true if condition else if_false`."""
    branches = _promote_operands(if_true, if_false)
    return Term("where", max(branch.type for branch in branches), condition, *branches)


def to_floats(word: Term) -> Term:
    """Return `word`, interpreted as a signed integer, converted to a real."""
    return Term("to_real", Type.REAL, word)


def to_single(double: Term) -> Term:
    """Return `double` rounded to single precision."""
    return Term("to_single", Type.REAL, double)


def from_bits(bits: Sequence[Term]) -> Term:
    """Return the integer whose binary digits are `bits`, least significant first."""
    return functools.reduce(operator.or_, (bit << position for position, bit in enumerate(bits)))


def reinterpret(term: Term) -> Term:
    """Reinterpret the bit pattern of `term`: a real becomes a word, and a word becomes a real."""
    return Term("bits_of", Type.WORD, term) if term.type == Type.REAL else Term("real_of", Type.REAL, term)


class Index(Term):
    """A loop variable that runs from 0 to `count` − 1, as in `unit = Index("unit", 8)`."""

    def __init__(self, name: str, count: int) -> None:
        super().__init__("variable", Type.INTEGER, detail=name)
        self.count = count


class Array:
    """A named array: one-dimensional state with initial `values`, or a `constant` table of one or two dimensions.

    Floats are reals and `uint32` values are words. In C, other constant integers get the narrowest type that fits, and
    Boolean state is bit-packed. `labels` are comments for the rows. Indexing returns a term, as in
    `Array("gains", [0.5, 2.0])[1]`.
    """

    def __init__(self, name: str, values: ArrayLike, *, constant: bool = False, labels: Sequence[str] = ()) -> None:
        self.name = name
        self.values = np.asarray(values)
        self.constant = constant
        self.labels = labels
        if self.values.dtype.kind == "f":
            self.type = Type.REAL
            self.values = self.values.astype(np.float32)
        else:
            self.type = Type.WORD if self.values.dtype == np.uint32 else Type.INTEGER

    def __getitem__(self, index: Operand) -> Term:
        indices = index if isinstance(index, tuple) else (index,)
        return Term("element", self.type, *map(as_term, indices), detail=self)


class Function:
    """A `formula` that is printed once as a function, and called by `name`: `Function("twice", lambda x: x + x)(term)`.

    All its parameters have the data type `type`.
    """

    def __init__(self, name: str, formula: Callable[..., Term], type: Type = Type.REAL) -> None:
        self.name = name
        self.type = type
        self.parameters = list(inspect.signature(formula).parameters)
        self.result = formula(*(Term("variable", type, detail=parameter) for parameter in self.parameters))

    def __call__(self, *arguments: Operand) -> Term:
        return Term("call", self.result.type, *(as_term(argument, self.type) for argument in arguments), detail=self)
