"""Print a `Description` as a Lua 5.3 module. Lua computes in double precision, so each result is rounded to float32."""

from brinkbot.controllers.export.description import INPUTS, KEY, OUTPUTS, Description
from brinkbot.controllers.export.printer import SourcePrinter, indent_lines
from brinkbot.controllers.export.terms import Array, Index, Term, Type

_USAGE = """\
    local controller = dofile("controller.lua").new(seed)
    local outputs = controller:act(inputs)  (once per step, with lists of numbers)"""
_PREAMBLE = """
local pack, unpack = string.pack, string.unpack
local function f32(x) return (unpack("f", pack("f", x))) end

local module = {}
module.__index = module
"""
_SEED_STATEMENTS = [  # splitmix64
    "local key = (seed or 0) & math.maxinteger",
    "key = (key ~ (key >> 30)) * 0xbf58476d1ce4e5b9",
    "key = (key ~ (key >> 27)) * 0x94d049bb133111eb",
    "state.key[0] = (key ~ (key >> 31)) >> 32",
]
_OPERATION_FORMATS = {
    "^": "{} ~ {}",
    "where": "{} and {} or {}",
    "to_single": "f32({})",
    "to_real": "f32(({} ~ 0x80000000) - 0x80000000)",
    "bits_of": '(unpack("I4", pack("f", {})))',
    "real_of": '(unpack("f", pack("I4", {})))',
}


def to_lua(description: Description) -> str:
    """Return the Lua source of `description`."""
    return "\n".join(_LuaPrinter(description).format_file()) + "\n"


def quote_string(text: str) -> str:
    """Return a Lua string literal for the UTF-8 encoding of `text`."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\x{byte:02x}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(escaped)}"'


class _LuaPrinter(SourcePrinter):
    comment_prefix = "--"
    array_literal_format = "{{[0] = {}}}"
    scope_end = "end"

    def format_file(self) -> list[str]:
        lines = [*self.format_header(_USAGE), _PREAMBLE]
        for field, names in zip(("inputs", "outputs"), self.description.channels.names, strict=True):
            lines += [f"module.{field} = {{", *indent_lines(f"{quote_string(name)}," for name in names), "}", ""]
        for array in self.constant_arrays:
            lines += [*self._format_table(f"local {array.name}", array), ""]
        for function in self.description.functions():
            lines += [f"local function {function.name}({', '.join(function.parameters)})"]
            lines += [*self.format_function_body(function, "return {}"), "end", ""]
        lines += [*self._format_constructor(), ""]
        lines += ["local function update(state)", *indent_lines(self.format_blocks(self.description.update)), "end", ""]
        return [*lines, *self._format_act_method(), "", "return module"]

    def format_number(self, term: Term) -> str:
        if term.type >= Type.REAL:
            return repr(float(term.detail))
        return f"{term.detail:#x}" if term.type == Type.WORD and term.detail > 32 else str(term.detail)

    def format_operation(self, term: Term, operands: list[str]) -> str:
        if term.operation == "element":
            return self._format_subscript(term, operands)
        text = _OPERATION_FORMATS.get(term.operation, f"{{}} {term.operation} {{}}").format(*operands)
        if term.type == Type.WORD and term.operation in ("+", "-", "*", "<<"):
            return f"(({text}) & 0xffffffff)"
        return f"f32({text})" if term.type == Type.REAL and term.operation in ("+", "-", "*", "/") else text

    def is_infix(self, term: Term) -> bool:
        if term.operation in ("+", "-", "*", "/", "<<"):
            return term.type not in (Type.WORD, Type.REAL)
        return term.operation == "where" or not term.operation[0].isalpha()

    def format_declaration(self, name: str, term: Term, value: str) -> str:
        return f"local {name} = {value}"

    def format_assignment(self, target: Term, value: str) -> str:
        return f"{self._format_subscript(target, list(map(self.format_term, target.operands)))} = {value}"

    def format_scope_start(self, loop: Index | None) -> str:
        return "do" if loop is None else f"for {loop.detail} = 0, {loop.count - 1} do"

    def _format_constructor(self) -> list[str]:
        body = ["local state = {}"]
        for array in self.state_arrays:
            body += self._format_table(f"state.{array.name}", array)
        if KEY in self.state_arrays:
            body += _SEED_STATEMENTS
        body.append("return setmetatable({state = state}, module)")
        return ["function module.new(seed)", *indent_lines(body), "end"]

    def _format_act_method(self) -> list[str]:
        channels = self.description.channels
        body = [
            f'assert(#inputs == {channels.inputs}, "act takes a list of {channels.inputs} numbers")',
            "local state, outputs = self.state, {}",
            *self.format_blocks(self.description.sense),
            f"for _ = 1, {channels.updates} do update(state) end" if channels.updates > 1 else "update(state)",
            *self.format_blocks(self.description.respond),
            "return outputs",
        ]
        return ["function module:act(inputs)", *indent_lines(body), "end"]

    def _format_table(self, target: str, array: Array) -> list[str]:
        return [f"{target} = {{[0] =", *self.format_elements(array, array.values), "}"]

    def _format_subscript(self, term: Term, indices: list[str]) -> str:
        array = term.detail
        if array in (INPUTS, OUTPUTS):  # These are Lua sequences, which are 1-based.
            index = int(indices[0]) + 1 if indices[0].isdigit() else f"({indices[0]}) + 1"
            return f"{array.name}[{index}]"
        prefix = "" if array.constant else "state."
        return prefix + array.name + "".join(f"[{index}]" for index in indices)
