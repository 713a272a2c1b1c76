"""Why a unit was not installed or removed."""


class ServiceError(Exception):
    """Something stands in the way. The message says what to do, and `quoted` is another program's output."""

    def __init__(self, message: str, *quoted: str) -> None:
        super().__init__(message)
        self.quoted = quoted


class FailedError(ServiceError):
    """A change was attempted and failed, as opposed to being refused beforehand."""
