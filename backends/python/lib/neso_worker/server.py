"""What a model may know of the server, and ask of it, beside inference."""

from __future__ import annotations

import sys
from typing import Any

from . import link, outbox

# These describe the model, once it loads.
version_dir = ""
config: dict[str, Any] = {}
decoupled = False
lanes = 1  # batches that may run at once


def get_model_dir() -> str:
    return version_dir


class Logger:
    """Writes to the server's log or, with no server, to stderr."""

    # slog's levels.
    VERBOSE, INFO, WARNING, ERROR = -4, 0, 4, 8

    @staticmethod
    def log(message: str, level: int = INFO) -> None:
        if outbox.connected:
            link.note(log={"level": level, "text": str(message)})
        else:
            print(message, file=sys.stderr)

    @staticmethod
    def log_verbose(message: str) -> None:
        Logger.log(message, Logger.VERBOSE)

    @staticmethod
    def log_info(message: str) -> None:
        Logger.log(message, Logger.INFO)

    @staticmethod
    def log_warn(message: str) -> None:
        Logger.log(message, Logger.WARNING)

    @staticmethod
    def log_error(message: str) -> None:
        Logger.log(message, Logger.ERROR)


def is_model_ready(model_name: str, model_version: str = "") -> bool:
    return bool(link.query(ready={"name": model_name, "version": model_version}))


def load_model(model_name: str, config: str = "", files: dict[str, bytes] | None = None) -> None:
    import base64

    encoded = {name.removeprefix("file:"): base64.b64encode(data).decode() for name, data in (files or {}).items()}
    link.query(load={"name": model_name, "config": config, "files": encoded})


def unload_model(model_name: str, unload_dependents: bool = False) -> None:
    link.query(unload={"name": model_name, "dependents": unload_dependents})
