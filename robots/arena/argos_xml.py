"""Parsing of ARGoS 3's XML dialect, and validated access to its elements and attributes."""

import re
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from brinkbot.core.errors import InputError
from brinkbot.robots.arena.argos_distribution import Vector3

# Unlike XML, ARGoS allows "--" inside comments and text before the declaration. So both are removed before parsing.
_COMMENT_OR_DECLARATION = re.compile(r"<!--.*?(?:-->|\Z)|<\?xml[^<>]*>", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?\s*", re.ASCII | re.IGNORECASE)


def parse_xml(text: str) -> Element:
    """Return the `<argos-configuration>` element of `text`, or raise `InputError`."""
    text = _COMMENT_OR_DECLARATION.sub(lambda match: "\n" * match[0].count("\n"), text)  # Preserves line numbers
    if "<!DOCTYPE" in text:
        raise InputError("<!DOCTYPE> is not allowed in an ARGoS file; remove it")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        hint = ". If this is a template, substitute each ${…} first" if "${" in text else ""
        raise InputError(f"invalid XML: {error}{hint}") from None
    if root.tag != "argos-configuration":
        raise InputError(f"the root element {format_element(root)} should be <argos-configuration>")
    return root


def format_element(element: Element) -> str:
    """Return the start tag of `element` with only its `id` and `label`, for error messages."""
    attributes = "".join(f" {key}={element.get(key, '')[:60]!r}" for key in ("id", "label") if key in element.attrib)
    return f"<{element.tag[:60]}{attributes}>"


def require_child(parent: Element, tag: str) -> Element:
    """Return the first child of `parent` with `tag`, where "*" matches any tag, or raise `InputError`."""
    child = parent.find(tag)
    if child is None:
        expected = "an entity" if tag == "*" else f"<{tag}>"
        raise InputError(f"{format_element(parent)} should contain {expected}")
    return child


def parse_floats(element: Element, attribute: str, count: int = 3, default: Any = None) -> Any:
    """Return the `count` comma-separated numbers in `attribute` of `element`, which is required without `default`."""
    text = element.get(attribute)
    if text is None:
        if default is None:
            raise InputError(f"{format_element(element)} lacks the attribute {attribute!r}")
        return default
    tokens = text.split(",")
    if len(tokens) != count or not all(_NUMBER.fullmatch(token) and abs(float(token)) < 1e10 for token in tokens):
        expected = "a number" if count == 1 else f"{count} comma-separated numbers"
        raise InputError(f"{format_element(element)} has {attribute}={text[:60]!r}, which should be {expected}")
    return tuple(map(float, tokens))


def parse_integers(element: Element, attribute: str, maximum: int, count: int = 1, default: Any = None) -> list[int]:
    """Return the `count` integers, each from 0 to `maximum`, in `attribute` of `element`."""
    values = parse_floats(element, attribute, count, default)
    if not all(0 <= value <= maximum and value % 1 == 0 for value in values):
        expected = "an integer" if count == 1 else "integers"
        raise InputError(
            f"{format_element(element)} has {attribute}={element.get(attribute)!r}, "
            f"which should be {expected} from 0 to {maximum:,}"
        )
    return list(map(int, values))


def parse_bounds(element: Element) -> tuple[Vector3, Vector3]:
    """Return the attributes `min` and `max` of `element`."""
    minimum, maximum = parse_floats(element, "min"), parse_floats(element, "max")
    if any(np.greater(minimum, maximum)):
        raise InputError(f"{format_element(element)} has min={element.get('min')!r} above max={element.get('max')!r}")
    return minimum, maximum
