"""The config that a model's auto_complete_config fills in."""

from __future__ import annotations

import json
from typing import Any


class ModelConfig:
    """Each method raises ValueError where the model contradicts config.pbtxt."""

    def __init__(self, model_config: str) -> None:
        self._config: dict[str, Any] = json.loads(model_config)

    def __str__(self) -> str:
        return json.dumps(self._config)

    def as_dict(self) -> dict[str, Any]:
        return self._config

    def set_max_batch_size(self, max_batch_size: int) -> None:
        if (configured := self._config.get("max_batch_size", 0)) > max_batch_size:
            raise ValueError(f"the config has max_batch_size {configured}, but the model takes only {max_batch_size}")
        self._config["max_batch_size"] = max_batch_size

    def set_dynamic_batching(self) -> None:
        if "sequence_batching" in self._config:
            raise ValueError("the config has sequence_batching, but the model asks for dynamic_batching")
        self._config.setdefault("dynamic_batching", {})

    def set_model_transaction_policy(self, transaction_policy_dict: dict[str, Any]) -> None:
        _merge(
            "model_transaction_policy",
            self._config.setdefault("model_transaction_policy", {}),
            transaction_policy_dict,
            {"decoupled"},
        )

    def add_input(self, input: dict[str, Any]) -> None:
        self._add("input", input, {"name", "data_type", "dims", "optional"})

    def add_output(self, output: dict[str, Any]) -> None:
        self._add("output", output, {"name", "data_type", "dims"})

    def _add(self, kind: str, tensor: dict[str, Any], allowed: set[str]) -> None:
        what = f"{kind} '{tensor.get('name', '')}'"
        if missing := {"name", "data_type", "dims"} - tensor.keys():
            raise ValueError(f"{what} lacks {sorted(missing)}")
        listed = self._config.setdefault(kind, [])
        entry: dict[str, Any] = next((entry for entry in listed if entry["name"] == tensor["name"]), {})
        is_new = not entry
        _merge(what, entry, {**tensor, "dims": [int(dim) for dim in tensor["dims"]]}, allowed)
        if is_new:
            listed.append(entry)


def _merge(what: str, configured: dict[str, Any], given: dict[str, Any], allowed: set[str]) -> None:
    for key, value in given.items():
        if key not in allowed:
            raise ValueError(f"{what} has the property '{key}'; it may have only {sorted(allowed)}")
        if configured.get(key) not in (None, "TYPE_INVALID", [], value):
            raise ValueError(f"{what} has {key} {configured[key]} in the config, but {value} in the model")
    configured.update(given)
