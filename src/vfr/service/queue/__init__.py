"""The queue: tables derived from the ledger, with the review tasks and each run's stage."""

from vfr.service.queue.queue import Queue, ReviewTask, RunPage, RunRow

__all__ = ["Queue", "ReviewTask", "RunPage", "RunRow"]
