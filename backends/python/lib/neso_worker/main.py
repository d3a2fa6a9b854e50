"""The main function of a worker process."""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import signal
import sys
import threading
import types
from typing import Any

from . import link, outbox, server
from .errors import TritonError, describe
from .inbox import Inbox
from .instance import Instance
from .request import InferenceRequest, incoming


def main() -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2)  # sent when it hangs
    for fd in outbox.SOCKET, outbox.SLABS, outbox.ASIDES, outbox.LIBRARY:
        os.set_inheritable(fd, False)
    outbox.connected = True
    os.register_at_fork(after_in_child=_disconnect)
    inbox = Inbox(outbox.SOCKET)
    if not inbox.fill():
        return
    ((_, _, _, load, _),) = inbox.messages()

    def probe(id: int) -> None:  # is_ready may itself wait for an aside
        threading.Thread(target=instance.probe, args=(id,), daemon=True).start()

    threading.Thread(target=link.hear_asides, args=(probe,), daemon=True).start()
    try:
        job = json.loads(load)
        server.version_dir, server.lanes = os.path.dirname(job["file"]), job["lanes"]
        module = (
            importlib.import_module(job["module"]) if job["module"] else _import(job["file"], job["args"]["model_repository"])
        )
        instance = Instance(module.TritonPythonModel, job["args"], job["auto_complete"])
    except BaseException as error:
        outbox.send(link.failure(outbox.READY, 0, 0, TritonError(describe(error))))
        return
    outbox.send(outbox.encode(outbox.READY, meta=json.dumps({"probe": instance.has_probe}).encode()))
    _serve(instance, inbox)
    instance.finalize()
    _disconnect()


def _disconnect() -> None:
    outbox.connected = False


def _serve(instance: Instance, inbox: Inbox) -> None:
    """Runs all the batches of one read, then writes their responses at once, unless it is told to hurry."""
    requests: list[InferenceRequest] = []
    lanes = None
    if server.lanes > 1:
        from concurrent.futures import ThreadPoolExecutor

        lanes = ThreadPoolExecutor(server.lanes)

    def run(batch: list[InferenceRequest], id: int, offers: list[Any]) -> None:
        link.offers = offers
        if batch:  # the server may have refused them all
            instance.execute(batch)
        batch.clear()
        link.withdraw(offers)
        outbox.append(outbox.HEADER.pack(outbox.HEADER.size - 4, outbox.DONE, 0, 0, id, 0, 0))
        if lanes or id <= link.hurry:
            outbox.flush()

    def run_all() -> None:  # a frame of its own, so that no tensor outlives its use
        nonlocal requests
        for kind, _, id, meta, tensors in inbox.messages():
            if kind == outbox.REQUEST:
                requests.append(incoming(id, meta, tensors))
                continue
            if lanes:
                lanes.submit(run, requests, id, tensors)
            else:
                run(requests, id, tensors)
            requests = []

    while inbox.fill():
        outbox.corked = True
        run_all()
        outbox.corked = False
        outbox.flush()


def _import(file: str, model_dir: str) -> Any:
    """Imports a model as a module of its version's folder, so that relative imports work.

    It is compiled afresh, since Python's cache misses an edit of the same size within a second.
    """
    folder, name = os.path.split(os.path.splitext(file)[0])
    sys.path += folder, model_dir
    package = types.ModuleType(os.path.basename(folder))
    package.__path__ = [folder]
    module = types.ModuleType(f"{package.__name__}.{name}")
    module.__file__, module.__package__ = file, package.__name__
    sys.modules.update({package.__name__: package, module.__name__: module})
    with open(file, "rb") as source:
        code = compile(source.read(), file, "exec", dont_inherit=True)
    exec(code, vars(module))
    return module
