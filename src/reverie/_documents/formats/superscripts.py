"""Raised digits, which would otherwise turn 10³ into 103, or add a footnote's number to a price."""

_RAISED = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")


def raised(text: str) -> str:
    return text.translate(_RAISED) if text.strip().lstrip("-−").isdecimal() else text
