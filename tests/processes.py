"""Child processes for tests. pytest's own process has threads, so children come from a fork server."""

import multiprocessing
import os
import sys

import cloudpickle
from ledgers import LEDGER

CHILD_NAME = "test-child"
CONTEXT = multiprocessing.get_context("forkserver")
"""Creates barriers and events. They reach a child as `arguments`, and cannot be part of a closure."""
CONTEXT.set_forkserver_preload(["fork_preload"], on_error="fail")


def serialize_function(function):
    """Pickle a function or closure. Test modules are pickled by value, since a child cannot import them."""
    for name, module in list(sys.modules.items()):
        if name.rpartition(".")[2].startswith("test_"):
            cloudpickle.register_pickle_by_value(module)
    return cloudpickle.dumps(function)


def run_pickled_function(pickled_function, arguments, environment, ledger_url):
    os.environ.clear()
    os.environ.update(environment)
    LEDGER.url = ledger_url
    cloudpickle.loads(pickled_function)(*arguments)


def start_process(function, *arguments):
    """Start `function(*arguments)` in a child with this working directory, environment and `LEDGER`."""
    if multiprocessing.current_process().name == CHILD_NAME:  # single-threaded, like the fork server
        process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    else:
        call = serialize_function(function), arguments, dict(os.environ), LEDGER.url
        process = CONTEXT.Process(target=run_pickled_function, args=call)
    process.name = CHILD_NAME
    process.start()
    return process


def run_process(function, *arguments):
    """Run `function(*arguments)` as `start_process` does, and return the child's exit code."""
    process = start_process(function, *arguments)
    process.join()
    return process.exitcode
