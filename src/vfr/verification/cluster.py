"""Run audits on a Dask cluster, with the same code as on a single machine."""

import hashlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from vfr.core.errors import InputError, VfrError
from vfr.core.parallel import iter_ordered_results, map_chunk
from vfr.ledger.stored_run import StoredRun, load_runs
from vfr.verification.audit import distributed_map
from vfr.verification.shapes import serialize_metric_model, shapes
from vfr.verification.sources import load_source

_POLL_INTERVAL_SECONDS = 30
_MAX_CHUNK_FILES, _MAX_CHUNK_BYTES = 128, 8 * 2**20


@contextmanager
def cluster(scheduler: str) -> Iterator[None]:
    """Return a context manager within which every audit runs on the workers of a Dask cluster.

    Workers need the same vfr version and metric plugins, but no shared file system.

    Args:
        scheduler: The address of the Dask scheduler, such as "tcp://127.0.0.1:8786".

    Returns:
        A context manager that connects on entry and disconnects on exit.

    Raises:
        InputError: The `dask` extra is not installed, or the scheduler is unreachable.
        VfrError: An audit in the block finds no workers, or a worker fails or has a different installation.
    """
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler requires the optional extra `dask`: install vfr with it") from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach this Dask scheduler: {error}", scheduler) from None
    token = distributed_map.set(_DaskExecutor(client).map)
    try:
        with client:
            yield
    finally:
        distributed_map.reset(token)


class _DaskExecutor:
    def __init__(self, client: Any) -> None:
        self.client = client

    def map[T, R](self, function: Callable[[T], R], blocks: Sequence[T]) -> Iterator[R]:
        def submit_chunk(chunk: list[T]) -> Callable[[], list[R]]:
            # A partial, so that Dask does not search the arguments for task definitions.
            job = partial(_process_chunk, function, chunk, _compute_installation_digest())
            return partial(self._wait_for_result, self.client.submit(job, key=f"vfr-{uuid.uuid4().hex}"))

        window_size = 3 * max(2, sum(self.client.nthreads().values()))
        return iter_ordered_results(submit_chunk, _iter_chunks(blocks), window_size)

    def _wait_for_result(self, future: Any) -> Any:
        """Poll `future`. Dask reassigns a lost worker's chunk, but blocks forever if no worker remains."""
        while True:
            try:
                with suppress(TimeoutError):
                    return future.result(_POLL_INTERVAL_SECONDS)
                if not self.client.nthreads():
                    raise VfrError("the Dask scheduler has no workers")
            except VfrError:
                raise
            except Exception as error:  # a worker or the connection can raise any exception
                raise VfrError(f"a task failed on the Dask cluster: {error!r}") from error


def _iter_chunks(blocks: Sequence[Any]) -> Iterator[list[Any]]:
    """Load `blocks` and group them into chunks. Files are sent as bytes, so workers need no shared disk."""
    chunk, byte_count = [], 0
    for block in blocks:
        with suppress(InputError):  # the worker retries, and reports the error as a finding
            block = list(load_runs(block) if isinstance(block[0], StoredRun) else map(load_source, block))
        chunk.append(block)
        byte_count += sum(len(getattr(item, "raw", None) or getattr(item, "latest", b"")) for item in block)
        if sum(map(len, chunk)) >= _MAX_CHUNK_FILES or byte_count > _MAX_CHUNK_BYTES:
            yield chunk
            chunk, byte_count = [], 0
    if chunk:
        yield chunk


def _process_chunk[T, R](function: Callable[[T], R], chunk: list[T], expected_digest: str) -> list[R]:
    if expected_digest != _compute_installation_digest():
        raise VfrError("a Dask worker's vfr version or metric plugins differ from the client's")
    return map_chunk(function, chunk)


@cache
def _compute_installation_digest() -> str:
    return hashlib.sha256(f"{version('vfr')}{shapes()}{serialize_metric_model()}".encode()).hexdigest()
