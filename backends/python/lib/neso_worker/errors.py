"""Errors as a model raises and returns them."""

from __future__ import annotations


class TritonModelException(Exception):
    """A misuse of the API, or whatever a model wants to raise."""


class TritonError:
    """An error that is returned in a response. The codes are protocol.Kind's."""

    UNKNOWN, INTERNAL, NOT_FOUND, INVALID_ARG, UNAVAILABLE, UNSUPPORTED, ALREADY_EXISTS, CANCELLED = range(8)

    def __init__(self, message: str, code: int = INTERNAL) -> None:
        if code not in range(8):
            raise TypeError(f"{code!r} is not one of TritonError's codes")
        self._message, self._code = str(message), code

    def message(self) -> str:
        return self._message

    def code(self) -> int:
        return self._code

    def __repr__(self) -> str:
        return f"TritonError({self._message!r}, {self._code})"


def describe(error: BaseException) -> str:
    """Returns an exception's type and text, then its traceback from the model's first frame on."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    summary = f"{type(error).__name__}: {error}"
    if not frames and not isinstance(error, SyntaxError):
        return summary
    return summary + "\n\n" + "".join(traceback.format_exception(type(error), error, frames)).rstrip()
