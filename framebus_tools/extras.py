"""The heavy dependencies, which are installed only by those who want them."""

from importlib.util import find_spec

from common.errors import UsageError


def require_extra(extra: str, module: str) -> None:
    if not find_spec(module):
        raise UsageError(f"this needs the extra `{extra}`: run `pip install '.[{extra}]'` in the checkout")
