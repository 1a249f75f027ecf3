import re
from fractions import Fraction
from numbers import Real

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgtp])(i?b?)|b?)", re.IGNORECASE | re.ASCII)


def to_bytes(size: float | str) -> int:
    """Reads bytes, or a size as the command does: 64MiB and 64M are binary, and 64MB is decimal."""
    exact: Fraction | float | None = None
    if isinstance(size, str) and (match := _SIZE.fullmatch(size.strip())):
        number, prefix, suffix = (part.lower() for part in match.groups(""))
        power = "kmgtp".index(prefix) + 1 if prefix else 0
        if prefix or "." not in number:
            exact = Fraction(number) * (1000 if suffix == "b" else 1024) ** power
    elif isinstance(size, Real) and not isinstance(size, bool):
        exact = size
    if exact is None or not 0 <= exact < 1 << 64:
        raise ValueError(f"expected a number of bytes, such as 1048576 or '64MiB', not {size!r}")
    return int(exact)
