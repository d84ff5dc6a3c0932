"""Print a `Description` as C99 that uses no heap allocation and no library."""

import re

import numpy as np

from brinkbot.controllers.export.description import INPUTS, KEY, OUTPUTS, Description
from brinkbot.controllers.export.printer import SourcePrinter, indent_lines
from brinkbot.controllers.export.terms import Array, Function, Index, Term, Type

_USAGE = """\
    controller_state state;
    controller_reset(&state, seed);
    controller_act(&state, inputs, outputs);  (once per step, with arrays of floats)

Do not compile with -ffast-math: a rounding difference can change an output."""
_PREAMBLE = """
#include <stdint.h>

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif
"""
_BIT_ACCESSORS = """\
#define GET_BIT(bits, place) ((uint32_t)((bits)[(place) >> 3] >> ((place) & 7) & 1))
static inline void set_bit(uint8_t *bits, uint32_t place, uint32_t value) {
    bits[place >> 3] = (uint8_t)((bits[place >> 3] & ~(1u << (place & 7))) | value << (place & 7));
}
"""
_TYPE_PUNNING_UNION = "typedef union { float real; uint32_t bits; } controller_pun;\n"
_SEED_STATEMENTS = [  # splitmix64
    "seed &= UINT64_MAX >> 1;",
    "seed = (seed ^ (seed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);",
    "seed = (seed ^ (seed >> 27)) * UINT64_C(0x94d049bb133111eb);",
    "state->key[0] = (uint32_t)((seed ^ (seed >> 31)) >> 32);",
]
_OPERATION_FORMATS = {
    "where": "{} ? {} : {}",
    "to_single": "(float){}",
    "to_real": "(float)(int32_t){}",
    "bits_of": "(controller_pun){{.real = {}}}.bits",
    "real_of": "(controller_pun){{.bits = {}}}.real",
}


def to_c(description: Description) -> str:
    """Return the C99 source of `description`."""
    return "\n".join(_CPrinter(description).format_file()) + "\n"


class _CPrinter(SourcePrinter):
    comment_prefix = "//"
    array_literal_format = "{{{}}}"
    scope_end = "}"

    def format_file(self) -> list[str]:
        input_names, output_names = self.description.channels.names
        state_arrays = self.state_arrays or [KEY]  # C forbids an empty struct.
        lines = [*self.format_header(_USAGE), _PREAMBLE]
        lines += self._format_channel_enum(input_names, "CONTROLLER_IN", "CONTROLLER_INPUTS")
        lines += self._format_channel_enum(output_names, "CONTROLLER_OUT", "CONTROLLER_OUTPUTS")
        members = [f"{_format_declarator(array)};" for array in state_arrays]
        lines += ["typedef struct controller_state {", *indent_lines(members), "} controller_state;", ""]
        for array in self.constant_arrays:
            elements = self.format_elements(array, array.values)
            lines += [f"static const {_format_declarator(array)} = {{", *elements, "};", ""]
        if any(map(_is_bit_packed, state_arrays)):
            lines.append(_BIT_ACCESSORS)
        if any(term.operation in ("bits_of", "real_of") for term in self.description.terms()):
            lines.append(_TYPE_PUNNING_UNION)
        for function in self.description.functions():
            lines += self._format_function(function)
        return [*lines, *self._format_reset_function(state_arrays), "", *self._format_act_function()]

    def format_number(self, term: Term) -> str:
        if term.type == Type.REAL:
            return f"{term.detail!s}f"
        return f"{term.detail:#x}u" if term.type == Type.WORD and term.detail > 32 else str(term.detail)

    def format_operation(self, term: Term, operands: list[str]) -> str:
        if term.operation != "element":
            return _OPERATION_FORMATS.get(term.operation, f"{{}} {term.operation} {{}}").format(*operands)
        array = term.detail
        if _is_bit_packed(array):
            return f"GET_BIT(state->{array.name}, {operands[0]})"
        prefix = "" if array.constant or array in (INPUTS, OUTPUTS) else "state->"
        return prefix + array.name + "".join(f"[{index}]" for index in operands)

    def is_infix(self, term: Term) -> bool:
        return term.operation == "where" or not term.operation[0].isalpha()

    def format_declaration(self, name: str, term: Term, value: str) -> str:
        return f"const {_get_c_type(term.type)} {name} = {value};"

    def format_assignment(self, target: Term, value: str) -> str:
        if _is_bit_packed(target.detail):
            return f"set_bit(state->{target.detail.name}, {self.format_term(target.operands[0])}, {value});"
        return f"{self.format_operation(target, list(map(self.format_term, target.operands)))} = {value};"

    def format_scope_start(self, loop: Index | None) -> str:
        if loop is None:
            return "{"
        return f"for (uint32_t {loop.detail} = 0; {loop.detail} < {loop.count}; {loop.detail}++) {{"

    def _format_channel_enum(self, names: tuple[str, ...], prefix: str, count_name: str) -> list[str]:
        """Return an enum of the channel `names`, followed by `count_name`. Indices disambiguate equal identifiers."""
        suffixes = [re.sub(r"[^A-Z0-9]+", "_", name.upper())[:40].strip("_") for name in names]
        if len(set(suffixes) - {""}) < len(suffixes):
            suffixes = [f"{index}_{suffix}".strip("_") for index, suffix in enumerate(suffixes)]
        members = [
            f"{prefix}_{suffix},  {self.format_comment(name)}" for suffix, name in zip(suffixes, names, strict=True)
        ]
        return ["enum {", *indent_lines([*members, count_name]), "};", ""]

    def _format_function(self, function: Function) -> list[str]:
        parameters = ", ".join(f"{_get_c_type(function.type)} {name}" for name in function.parameters)
        signature = f"static {_get_c_type(function.result.type)} {function.name}({parameters})"
        return [f"{signature} {{", *self.format_function_body(function, "return {};"), "}", ""]

    def _format_reset_function(self, state_arrays: list[Array]) -> list[str]:
        initializers = [line for array in state_arrays for line in self._format_initializer(array)]
        body = ["static const controller_state first = {", *indent_lines(initializers), "};", "*state = first;"]
        body += _SEED_STATEMENTS if KEY in self.state_arrays else ["(void)seed;"]
        return ["void controller_reset(controller_state *state, uint64_t seed) {", *indent_lines(body), "}"]

    def _format_act_function(self) -> list[str]:
        update = self.format_blocks(self.description.update)
        update_count = self.description.channels.updates
        if update_count > 1:
            update = [self.format_scope_start(Index("update", update_count)), *indent_lines(update), "}"]
        body = [
            "(void)state, (void)inputs;",
            *self.format_blocks(self.description.sense),
            *update,
            *self.format_blocks(self.description.respond),
        ]
        signature = "void controller_act(controller_state *state, const float *inputs, float *outputs)"
        return [f"{signature} {{", *indent_lines(body), "}"]

    def _format_initializer(self, array: Array) -> list[str]:
        values = _get_stored_values(array)
        return ["{", *self.format_elements(array, values), "},"] if values.any() else ["{0},"]


def _get_c_type(term_type: Type) -> str:
    return {Type.REAL: "float", Type.DOUBLE: "double"}.get(term_type, "uint32_t")


def _is_bit_packed(array: Array) -> bool:
    return array.values.dtype == bool and not array.constant


def _get_stored_values(array: Array) -> np.ndarray:
    return np.packbits(array.values, bitorder="little") if _is_bit_packed(array) else array.values


def _format_declarator(array: Array) -> str:
    """Return the element type, name and dimensions of `array`. Constant integers get the narrowest type that fits."""
    values = _get_stored_values(array)
    can_narrow = array.type == Type.INTEGER and (array.constant or _is_bit_packed(array))
    element_type = f"{np.min_scalar_type(int(values.max()))}_t" if can_narrow else _get_c_type(array.type)
    return f"{element_type} {array.name}" + "".join(f"[{size}]" for size in values.shape)
