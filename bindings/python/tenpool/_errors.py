from . import _native


class Error(Exception):
    """The base of tenpool's exceptions, and a planner's refusal of a constraint."""


class InvalidProblem(Error, ValueError):
    """A buffer, memory or step makes no sense, or a limit is passed."""


class InvalidPlan(Error, ValueError):
    """A plan breaks a rule."""

    buffers: list[int]
    """The indices of the buffers at fault."""


class InvalidFile(Error, ValueError):
    """A file is broken, ambiguous or past a limit, or its format cannot hold what it is given."""


class DoesNotFit(Error):
    """No plan within the capacity was found, or no schedule within the budget."""

    proved: bool
    """True if none exists; false if a longer search may find one."""
    missing_bytes: int
    """If proved, at least this many more are needed. If not, the best plan needs this many."""
    step: int
    """Where memory is tightest."""
    buffers: list[int]
    """If proved, buffers that cannot fit together. If not, those that crowd `step`."""
    smallest_bytes: int | None = None
    """For a budget, the smallest found to work. Every larger one works too."""


def over_budget(budget: int, smallest: int, step: int, buffers: list[int]) -> DoesNotFit:
    """`step` and `buffers` are those of the smallest schedule's placement problem."""
    error = DoesNotFit(
        f"a budget of {_native.show_bytes(budget)} is too small; the smallest found to work is "
        f"{smallest} bytes ({_native.show_bytes(smallest)})"
    )
    error.proved, error.missing_bytes, error.smallest_bytes = False, smallest - budget, smallest
    error.step, error.buffers = step, buffers
    return error
