"""AutoMoDe's text format: the flags that follow `--fsm-config` in demiurge-project/ARGoS3-AutoMoDe."""

import re
import reprlib

from brinkbot.controllers.state_machine.machine import (
    BEHAVIOR_PARAMETERS,
    CONDITION_PARAMETERS,
    MAX_STATES,
    MAX_TRANSITIONS,
    Behavior,
    Condition,
    Machine,
    Parameter,
    State,
    Transition,
    format_value,
)
from brinkbot.core.errors import InputError

_MAX_TEXT_LENGTH = 100_000
_FLAG_PATTERN = re.compile(r"--(nstates|(s|n|rwm|att|rep)\d+|[ncpw]\d+x\d+)")
_FLAG_FORMS = "--nstates, --sI, --rwmI, --attI, --repI, --nI, --nIxJ, --cIxJ, --pIxJ or --wIxJ"
_NUMBER_PATTERN = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII)
_SEPARATORS = str.maketrans(dict.fromkeys("\"'`\u2018\u2019\u201c\u201d\\=\ufeff", " "))
# Word processors and LaTeX replace a double hyphen with an en dash or an em dash.
_DASHES = str.maketrans(dict.fromkeys("\u2013\u2014", "--"))


def is_automode_text(text: str) -> bool:
    """Return whether `text` is meant as a machine in AutoMoDe's format, rather than as JSON."""
    return not text.lstrip().startswith("{") and bool(re.search("nstates|fsm-config|--s0", text, re.IGNORECASE))


def format_machine(machine: Machine) -> str:
    """Return the flags of `machine`, in the order that AutoMoDe's parser requires."""
    flags: dict[str, float] = {"nstates": len(machine)}

    def add_parameters(parameters: tuple[Parameter, ...], suffix: object, values: tuple[float, ...]) -> None:
        flags.update(zip((f"{parameter.name}{suffix}" for parameter in parameters), values, strict=True))

    for source, state in enumerate(machine):
        flags[f"s{source}"] = state.behavior
        add_parameters(BEHAVIOR_PARAMETERS[state.behavior], source, state.values)
        if state.transitions:
            flags[f"n{source}"] = len(state.transitions)
        for index, (target, condition, values) in enumerate(state.transitions):
            flags[f"n{source}x{index}"] = target - (target > source)
            flags[f"c{source}x{index}"] = condition
            add_parameters(CONDITION_PARAMETERS[condition], f"{source}x{index}", values)
    return " ".join(f"--{name} {format_value(value)}" for name, value in flags.items())


def parse_machine(text: str) -> Machine:
    """Return the machine in `text`. Raise an `InputError` that names the flag if one is invalid, missing or unused."""
    flags = _split_flags(text)
    state_count = _pop_integer(flags, "--nstates", 1, MAX_STATES)
    machine = tuple(_pop_state(flags, index, state_count) for index in range(state_count))
    if flags:
        raise InputError(
            f"{next(iter(flags))} is unused: the machine has no state, transition or parameter that it applies to"
        )
    return machine


def _split_flags(text: str) -> dict[str, str]:
    """Return the value of each flag in `text`."""
    flags: dict[str, str] = {}
    tokens = iter(_split_tokens(text))
    for flag in tokens:
        if len(flag) > 20 or not _FLAG_PATTERN.fullmatch(flag):
            location = f" after {next(reversed(flags))}" if flags else ""
            raise InputError(
                f"{reprlib.repr(flag)}{location} is not a known flag; expected {_FLAG_FORMS}, "
                "where I is a state's index and J a transition's"
            )
        if flag in flags:
            raise InputError(f"{flag} occurs twice; expected one machine, with one value per flag")
        flags[flag] = next(tokens, "--")
        if flags[flag].startswith("--"):
            raise InputError(f"{flag} has no value; expected a number")
    return flags


def _split_tokens(text: str) -> list[str]:
    """Return the flags and values in `text`, which may be a command line, an ARGoS attribute or irace's output."""
    if not isinstance(text, str) or len(text) > _MAX_TEXT_LENGTH:
        raise InputError(f"text = {reprlib.repr(text)}: should be a string of at most {_MAX_TEXT_LENGTH:,} characters")
    text = re.sub(r"#.*", "", text.lower()).translate(_DASHES)
    text = " ".join(re.findall(r'fsm-config\s*=\s*"([^"]*)"', text)) or text.split("--fsm-config", 1)[-1]
    tokens = text.translate(_SEPARATORS).split()
    has_configuration_id = bool(tokens) and tokens[0].isdigit()  # irace prints one before the flags.
    return tokens[has_configuration_id:]


def _pop_state(flags: dict[str, str], index: int, state_count: int) -> State:
    behavior = Behavior(_pop_integer(flags, f"--s{index}", 0, max(Behavior)))
    values = _pop_parameters(flags, BEHAVIOR_PARAMETERS[behavior], str(index))
    transition_count = _pop_integer(flags, f"--n{index}", 1, MAX_TRANSITIONS) if state_count > 1 else 0
    transitions = []
    for suffix in (f"{index}x{transition_index}" for transition_index in range(transition_count)):
        rank = _pop_integer(flags, f"--n{suffix}", 0, state_count - 2)  # Among the other states
        condition = Condition(_pop_integer(flags, f"--c{suffix}", 0, max(Condition)))
        condition_values = _pop_parameters(flags, CONDITION_PARAMETERS[condition], suffix)
        transitions.append(Transition(rank + (rank >= index), condition, condition_values))
    return State(behavior, values, tuple(transitions))


def _pop_parameters(flags: dict[str, str], parameters: tuple[Parameter, ...], suffix: str) -> tuple[float, ...]:
    return tuple(
        _pop_number(flags, f"--{name}{suffix}", low, high, is_integer=is_integer)
        for name, low, high, _, is_integer in parameters
    )


def _pop_integer(flags: dict[str, str], flag: str, low: int, high: int) -> int:
    return int(_pop_number(flags, flag, low, high, is_integer=True))


def _pop_number(flags: dict[str, str], flag: str, low: int, high: int, *, is_integer: bool) -> float:
    """Remove `flag` from `flags` and return its value, which must be in [`low`, `high`]."""
    expected = f"{'an integer' if is_integer else 'a number'} from {low} to {high:d}" if low < high else str(low)
    if flag not in flags:
        raise InputError(f"{flag} is missing; its value should be {expected}")
    text = flags.pop(flag)
    if not _NUMBER_PATTERN.fullmatch(text) or not low <= float(text) <= high or (is_integer and float(text) % 1):
        raise InputError(f"{flag} {text:.40}: should be {expected}")
    return abs(float(text))  # Converts -0 to 0.
