"""Conversion of numba's compilation errors into one-line messages with a location in the user's code."""

import re
import traceback
from typing import Any

from brinkbot.core.errors import is_user_file
from brinkbot.plugins.compilation import get_source_location

_MAX_REASON_LENGTH = 300
_ALLOCATION_ERROR = re.compile("NRT required|Only accept returning of array|requires NRT")
_READ_ONLY_ERROR = re.compile(r"setitem\(readonly array|Cannot modify readonly")
_ALLOCATING_FUNCTIONS = {"array", "zeros", "ones", "empty", "full", "arange"}


def format_typing_error(error: Exception, method: Any, expected_result: str) -> str:
    """Return the message for numba's `error` in `method`. `expected_result` describes what the method should return."""
    location, reason = _find_innermost_error(_normalize_error_message(error), method)
    if _READ_ONLY_ERROR.search(str(error)):
        reason = (
            "it writes to a read-only array, such as a global one or a large one in a TrialTask's rules; keep mutable "
            "state in a TrialTask's `state`, or else among the tuple's fields"
        )
    if _ALLOCATION_ERROR.search(str(error)):
        if location == get_source_location(method):
            allocator_names = _ALLOCATING_FUNCTIONS & set(method.__code__.co_names)
            location = get_source_location(method, min(allocator_names, default=None))
        reason = "it may not allocate arrays or lists: use tuples, or keep arrays among the tuple's fields"
        if expected_result:
            reason += f", and {method.__name__} should return {expected_result}"
    return f"{location} can't be compiled: {reason[:_MAX_REASON_LENGTH]}"


def format_lowering_error(error: Exception, method: Any) -> str:
    """Return the message for an `error` without a source location, which numba raised while compiling `method`."""
    location = get_source_location(method)
    for frame, _ in traceback.walk_tb(error.__traceback__):
        # numba's lowering object has the location of the current statement.
        if frame.f_globals.get("__name__") == "numba.core.lowering":
            statement = getattr(frame.f_locals.get("self"), "loc", None)
            if statement and is_user_file(statement.filename):
                location = f"{statement.filename}, line {statement.line}"
    reason = _normalize_error_message(error).partition("\n")[0][:_MAX_REASON_LENGTH]
    if match := re.match(r"No definition for lowering .*\.(\w+) = ", str(error)):
        reason = (
            f"the field {match[1]!r} can't be assigned, since a NamedTuple is immutable; make it a NumPy array and "
            f"assign its elements, as in `self.{match[1]}[0] += 1`"
        )
    return f"{location} can't be compiled: {reason or type(error).__name__}"


def _normalize_error_message(error: Exception) -> str:
    """Return the message of `error` without terminal escape sequences and the hash suffixes of class names."""
    return re.sub(r"\x1b\[\d*m|_[0-9a-f]{16}\b", "", str(error)).strip()


def _find_innermost_error(message: str, method: Any) -> tuple[str, str]:
    """Return the first location in user code that numba's `message` names, and the reason that precedes it.

    numba lists the innermost call first. If `message` names no user's file, the location is the start of `method`.
    """
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    for index, line in enumerate(lines):
        match = re.fullmatch(r'File "(.*)", line (\d+):', line)
        if match and is_user_file(match[1]):
            return f"{match[1]}, line {match[2]}", _extract_reason(lines[:index])
    return get_source_location(method), lines[min(1, len(lines) - 1)]


def _extract_reason(lines: list[str]) -> str:
    """Return the unsupported call that numba's message `lines` name, or else the last non-context item of `lines`."""
    reasons = [line for line in lines if not line.startswith(("During:", "raised from"))]
    calls = [line.removeprefix(">>> ") for line in reasons if line.startswith(">>> ")]
    if calls and any(line.startswith("No implementation of function") for line in reasons):
        return f"compiled code has no {calls[0]}"
    return reasons[-1]
