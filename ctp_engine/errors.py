"""The errors that callers are expected to handle."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause, the place and the remedy."""


class FitError(RuntimeError):
    """A fit diverged, so there is no model."""


class Cancelled(Exception):
    """Raised by a progress callback to stop a fit."""
