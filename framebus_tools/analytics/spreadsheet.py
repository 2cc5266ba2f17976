"""Keeps users' text from being read as a formula when a CSV file is opened in a spreadsheet."""

_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # the last four are their full-width forms


def as_text(cell: str) -> str:
    """Puts an apostrophe before a cell that would be a formula. For names and labels, not for numbers."""
    return f"'{cell}" if cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(_FORMULA_SIGNS) else cell
