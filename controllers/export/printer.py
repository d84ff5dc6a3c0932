"""The language-independent part of the C and Lua printers."""

import itertools
import json
import re
import textwrap
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from brinkbot.controllers.export.description import Block, Description, has_effect, walk
from brinkbot.controllers.export.terms import Array, Function, Index, Term, as_term

LINE_WIDTH = 100
_SAFE_COMMENT_PATTERN = re.compile(r"\w[\w .,:;()+=<>'/-]*(?<!/)", re.ASCII)


def indent_lines(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]


class SourcePrinter(ABC):
    """A printer of one `Description`. A subclass defines the syntax of its language."""

    comment_prefix: str
    array_literal_format: str  # Wraps the comma-separated elements of a 0-based array
    scope_end: str

    def __init__(self, description: Description) -> None:
        self.description = description
        self.constant_arrays = [array for array in description.arrays() if array.constant]
        self.state_arrays = [array for array in description.arrays() if not array.constant]
        self._local_names: dict[int, str] = {}  # By the `id` of the term that each local variable holds

    @abstractmethod
    def format_file(self) -> list[str]:
        """Return the lines of the source file."""

    @abstractmethod
    def format_number(self, term: Term) -> str:
        """Return the literal for the constant `term`."""

    @abstractmethod
    def format_operation(self, term: Term, operands: list[str]) -> str:
        """Return the expression for `term`, which is not a number, variable or call, given its formatted `operands`."""

    @abstractmethod
    def is_infix(self, term: Term) -> bool:
        """Return whether `term` needs parentheses as an operand."""

    @abstractmethod
    def format_declaration(self, name: str, term: Term, value: str) -> str:
        """Return the declaration of the local variable `name`, with the type of `term` and the initializer `value`."""

    @abstractmethod
    def format_assignment(self, target: Term, value: str) -> str:
        """Return the statement that assigns `value` to the array element `target`."""

    @abstractmethod
    def format_scope_start(self, loop: Index | None) -> str:
        """Return the first line of a loop over `loop`, or of a block scope if `loop` is `None`."""

    def format_comment(self, text: str) -> str:
        """Return `text` as a line comment, escaped as JSON if `text` could terminate or extend the comment."""
        return f"{self.comment_prefix} {text if _SAFE_COMMENT_PATTERN.fullmatch(text) else json.dumps(text)}"

    def format_header(self, usage: str) -> list[str]:
        """Return the file's leading comment: a summary, followed by `usage`."""
        output_range = "0 or 1" if self.description.channels.bound is None else "from -1 to 1"
        summary = f"{self.description.title}, exported by brinkbot. Each output is {output_range}."
        usage_lines = (f"{self.comment_prefix} {line}".rstrip() for line in ["", *usage.split("\n")])
        return [self.format_comment(summary), *usage_lines]

    def format_term(self, term: Term) -> str:
        """Return the expression for `term`, with each subterm that has a local variable replaced by the variable."""
        if id(term) in self._local_names:
            return self._local_names[id(term)]
        if term.operation == "number":
            return self.format_number(term)
        if term.operation == "variable":
            return term.detail
        operands = [self.format_term(operand) for operand in term.operands]
        if term.operation == "call":
            return f"{term.detail.name}({', '.join(operands)})"
        for index in range(len(operands)):
            if self._needs_parentheses(term, index):
                operands[index] = f"({operands[index]})"
        return self.format_operation(term, operands)

    def format_blocks(self, blocks: Iterable[Block]) -> list[str]:
        """Return the statements of each of `blocks` that has an effect."""
        return [line for block in filter(has_effect, blocks) for line in self._format_block(block)]

    def format_function_body(self, function: Function, return_format: str) -> list[str]:
        """Return the indented body of `function`, whose last statement has `return_format`."""
        return indent_lines(self._format_statements([function.result], lambda _, value: return_format.format(value)))

    def format_elements(self, array: Array, values: np.ndarray) -> list[str]:
        """Return the lines between the braces of a literal that holds `values`, with the type and labels of `array`."""
        rows = [self._format_row(array, row) + "," for row in values]
        if len(array.labels) == len(rows):
            rows = [f"{row}  {self.format_comment(label)}" for row, label in zip(rows, array.labels, strict=True)]
        elif values.ndim == 1:
            rows = textwrap.wrap(" ".join(rows), LINE_WIDTH, break_on_hyphens=False)
        return indent_lines(rows)

    def _needs_parentheses(self, term: Term, operand_index: int) -> bool:
        operand = term.operands[operand_index]
        if term.operation == "element" or id(operand) in self._local_names or not self.is_infix(operand):
            return False
        is_left_associative_chain = operand.operation == term.operation and term.operation in ("+", "*", "|")
        return operand_index > 0 or not (term.operation == "where" or is_left_associative_chain)

    def _format_row(self, array: Array, row: np.ndarray) -> str:
        if row.ndim:
            return self.array_literal_format.format(", ".join(self._format_row(array, element) for element in row))
        return self.format_number(as_term(row, array.type))

    def _format_block(self, block: Block) -> list[str]:
        body = self._format_statements(
            [as_term(value) for _, value in block.assignments],
            lambda index, value: self.format_assignment(block.assignments[index][0], value),
        )
        scopes: Sequence[Index | None] = block.loops
        has_local_variables = len(body) > len(block.assignments)
        if has_local_variables and not scopes:
            scopes = [None]
        for scope in reversed(scopes):
            body = [self.format_scope_start(scope), *indent_lines(body), self.scope_end]
        return [self.format_comment(block.note), *body]

    def _format_statements(self, values: list[Term], format_statement: Callable[[int, str], str]) -> list[str]:
        """Return `format_statement(index, expression)` for each of `values`, preceded by the required declarations.

        Common subexpressions, named terms and long subterms become local variables.
        """
        terms = walk(values, set(), into_calls=False)
        use_counts = Counter(map(id, [*values, *(operand for term in terms for operand in term.operands)]))
        lines = []
        visited_ids: set[int] = set()
        name_counter = itertools.count(1)
        for index, value in enumerate(values):
            for term in walk([value], visited_ids, into_calls=False):
                is_long = term is not value and len(self.format_term(term)) > LINE_WIDTH // 2
                if term.operands and (term.name or use_counts[id(term)] > 1 or is_long):
                    name = term.name or f"v{next(name_counter)}"
                    lines.append(self.format_declaration(name, term, self.format_term(term)))
                    self._local_names[id(term)] = name
            lines.append(format_statement(index, self.format_term(value)))
        self._local_names.clear()
        return lines
