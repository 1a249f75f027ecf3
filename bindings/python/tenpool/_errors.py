class Error(Exception):
    """The base of tenpool's exceptions, and a planner's refusal of a constraint."""


class InvalidProblem(Error, ValueError):
    """A buffer, memory or step makes no sense, or a limit is passed."""


class InvalidPlan(Error, ValueError):
    """A plan breaks a rule."""

    buffers: list[int]
    """The indices of the buffers at fault."""


class DoesNotFit(Error):
    """No plan within the capacity was found."""

    proved: bool
    """True if none exists; false if a longer search may find one."""
    missing_bytes: int
    """If proved, at least this many more are needed. If not, the best plan needs this many."""
    step: int
    """Where memory is tightest."""
    buffers: list[int]
    """If proved, buffers that cannot fit together. If not, those that crowd `step`."""
