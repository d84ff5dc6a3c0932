"""BoolNet's text format, which has one line `target, expression` per node."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from brinkbot.controllers.boolean_network.networks import MAX_K, MAX_NODES, get_table_size
from brinkbot.core.errors import InputError

Rule = list[int | str]  # Tokens in postfix order: node indices, the constants "0" and "1", and operators

MAX_NESTING_DEPTH = 1_000_000  # Published models nest parentheses 10,000 deep.
MAX_TABLE_BYTES = 100_000_000
_NAME_PATTERN = re.compile(r"\w[\w.]*")
_TOKEN_PATTERN = re.compile(rf"{_NAME_PATTERN.pattern}|\S")
_HEADER_PATTERN = re.compile(r"targets\s*,\s*(factors|functions)(\s*,\s*probabilities)?[\s,]*", re.IGNORECASE)
_PADDING = ", \t"  # Spreadsheets pad short rows with commas.
_CONSTANTS = {"0": "0", "1": "1", "false": "0", "true": "1"}
_PRECEDENCE = {"(": 0, "|": 1, "&": 2, "!": 3}
_ATOM_PRECEDENCE = 4
_UNSUPPORTED_FEATURES = {"[": "temporal terms", "(": "functions", ",": "probabilities"}  # By the token after an operand


def is_valid_node_name(name: str) -> bool:
    return bool(_NAME_PATTERN.fullmatch(name)) and name.lower() not in _CONSTANTS


def parse_rules(text: str, file_name: str) -> tuple[list[str], list[Rule]]:
    """Return the node names and rules in `text`. Names that are not targets come last, and get the identity rule."""
    lines = [(line_number, line.partition("#")[0].strip()) for line_number, line in enumerate(text.split("\n"), 1)]
    lines = [(line_number, line) for line_number, line in lines if line.strip(_PADDING)]
    if lines and _HEADER_PATTERN.fullmatch(lines[0][1]):
        del lines[0]
    if not 1 <= len(lines) <= MAX_NODES:
        raise InputError(f"{file_name} has {len(lines):,} rules, and should have from 1 to {MAX_NODES:,}")
    targets = [line.partition(",")[0].strip() for _, line in lines]
    node_indices = {name: node for node, name in enumerate(dict.fromkeys(targets))}
    rules = []
    for index, ((line_number, line), target) in enumerate(zip(lines, targets, strict=True)):
        try:
            if "," not in line or not is_valid_node_name(target):
                raise ValueError("should be a name, a comma and a rule, as in 'A, B & !C'")
            if node_indices[target] != index:
                raise ValueError(
                    f"probabilistic networks, with several rules for a target, aren't supported: {target!r}"
                )
            rules.append(_parse_expression(line.partition(",")[2].rstrip(_PADDING), node_indices))
        except ValueError as error:
            raise InputError(f"{file_name}, line {line_number}: {error}") from None
    return list(node_indices), rules + [[node] for node in range(len(rules), len(node_indices))]


def _parse_expression(expression: str, node_indices: dict[str, int]) -> Rule:
    """Convert `expression` to postfix with the shunting-yard algorithm. Add new names to `node_indices`."""
    rule: Rule = []
    operator_stack: list[str] = []
    expects_operand = True
    depth = 0
    for token in (match[0] for match in _TOKEN_PATTERN.finditer(expression)):
        if expects_operand and token in ("!", "("):
            operator_stack.append(token)
        elif expects_operand and _NAME_PATTERN.match(token):
            rule.append(_CONSTANTS.get(token.lower()) or node_indices.setdefault(token, len(node_indices)))
            expects_operand = False
        elif not expects_operand and token in ("&", "|", ")"):
            while operator_stack and _PRECEDENCE[operator_stack[-1]] >= _PRECEDENCE.get(token, 1):
                rule.append(operator_stack.pop())
            if token != ")":
                operator_stack.append(token)
                expects_operand = True
            elif operator_stack:
                operator_stack.pop()  # The matching "("
            else:
                raise ValueError("unbalanced parentheses: a ')' has no '('")
        elif not expects_operand and token in _UNSUPPORTED_FEATURES:
            raise ValueError(f"{token!r}: {_UNSUPPORTED_FEATURES[token]} aren't supported")
        else:
            raise ValueError(f"expected {'a name' if expects_operand else '& or |'}, and found {token[:40]!r}")
        depth += (token == "(") - (token == ")")
        if depth > MAX_NESTING_DEPTH or len(node_indices) > MAX_NODES:
            raise ValueError(f"exceeds the limit of {MAX_NESTING_DEPTH:,} levels of nesting, or of {MAX_NODES:,} names")
    if expects_operand:
        raise ValueError("the rule is unfinished: expected an operand")
    if depth:
        raise ValueError("unbalanced parentheses: a '(' has no ')'")
    return rule + list(reversed(operator_stack))


def evaluate_rule(rule: Rule, node_values: Sequence[int] | Mapping[int, int]) -> int:
    """Evaluate `rule` bitwise, so that each bit position of `node_values` is an independent assignment."""
    stack = []
    for token in rule:
        if isinstance(token, int):
            stack.append(node_values[token])
        elif token == "!":
            stack[-1] = ~stack[-1]
        elif token == "&":
            stack.append(stack.pop() & stack.pop())
        elif token == "|":
            stack.append(stack.pop() | stack.pop())
        else:
            stack.append(-int(token))  # −1 has all bits set.
    return stack[0]


def convert_rules_to_tables(names: list[str], rules: list[Rule]) -> tuple[np.ndarray, np.ndarray]:
    """Return the wiring and truth tables of `rules`. Unused inputs pad each node to the maximum in-degree."""
    wiring = [list(dict.fromkeys(token for token in rule if isinstance(token, int))) for rule in rules]
    in_degrees = list(map(len, wiring))
    node_count = len(rules)
    k = max(1, *in_degrees)
    if k > min(MAX_K, node_count - 1) or node_count * get_table_size(k) > MAX_TABLE_BYTES:
        raise InputError(
            f"{names[np.argmax(in_degrees)]!r} has {k} inputs: should have at most {MAX_K}, and fewer than the "
            f"{node_count} nodes, with at most {MAX_TABLE_BYTES // 10**6} MB of truth tables in total"
        )
    rows = np.arange(2**k)
    input_columns = [
        int.from_bytes(np.packbits(rows >> slot & 1, bitorder="little").tobytes(), "little") for slot in range(k)
    ]
    tables = bytearray()
    for node, (rule, sources) in enumerate(zip(rules, wiring, strict=True)):
        table = evaluate_rule(rule, dict(zip(sources, input_columns, strict=False))) & (1 << 2**k) - 1
        tables += table.to_bytes(get_table_size(k), "little")
        next_nodes = ((node + offset) % node_count for offset in range(1, k + 1))
        sources += [other for other in next_nodes if other not in sources][: k - len(sources)]
    return np.array(wiring, np.uint32), np.frombuffer(tables, np.uint8).reshape(node_count, -1)


def convert_tables_to_rules(wiring: np.ndarray, tables: np.ndarray) -> list[Rule]:
    """Return one rule per node that is equivalent to its row of `wiring` and of the packed `tables`."""
    entries = np.unpackbits(tables, axis=1, count=2 ** wiring.shape[1], bitorder="little")
    return [
        _compute_shannon_expansion(table.tobytes(), sources)
        for table, sources in zip(entries, wiring.tolist(), strict=True)
    ]


def _compute_shannon_expansion(table: bytes, sources: list[int]) -> Rule:
    """Return the Shannon expansion of the unpacked `table` on the last of `sources`, omitting irrelevant inputs."""
    if len(set(table)) == 1:
        return [str(table[0])]
    negative_cofactor, positive_cofactor = table[: len(table) // 2], table[len(table) // 2 :]
    if negative_cofactor == positive_cofactor:
        return _compute_shannon_expansion(negative_cofactor, sources[:-1])
    negative_literal: Rule = [sources[-1], "!"]
    positive_literal: Rule = [sources[-1]]
    terms = []
    for cofactor, literal in ((negative_cofactor, negative_literal), (positive_cofactor, positive_literal)):
        if any(cofactor):
            terms.append(
                literal if all(cofactor) else [*literal, *_compute_shannon_expansion(cofactor, sources[:-1]), "&"]
            )
    return terms[0] if len(terms) == 1 else [*terms[0], *terms[1], "|"]


def format_rules(names: list[str], rules: list[Rule]) -> str:
    """Return the contents of a BoolNet file for the nodes with `names` and `rules`."""
    lines = (f"{name}, {_format_infix_expression(rule, names)}\n" for name, rule in zip(names, rules, strict=True))
    return "targets, factors\n" + "".join(lines)


def _format_infix_expression(rule: Rule, names: list[str]) -> str:
    """Return `rule` in infix notation with the node `names`. Building from right to left takes linear time."""
    fragments = []
    pending: list[int | str] = [0]  # A stack of literal text and, for each remaining operand, its minimum precedence
    for token in reversed(rule):
        min_precedence = pending.pop()
        if isinstance(token, int) or token not in _PRECEDENCE:
            fragments.append(names[token] if isinstance(token, int) else token)
        else:
            precedence = _PRECEDENCE[token]
            if precedence < int(min_precedence):
                fragments.append(")")
                pending.append("(")
            pending += ["!", _ATOM_PRECEDENCE] if token == "!" else [precedence, f" {token} ", precedence]
        while pending and isinstance(pending[-1], str):
            fragments.append(str(pending.pop()))
    return "".join(reversed(fragments))
