"""How many tiles a device processes at once: parallel batches, batch size and threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import cv2
from threadpoolctl import threadpool_limits

from skyfauna.errors import UserError
from skyfauna.hub import runtime

T = TypeVar("T")
U = TypeVar("U")

_CPU_MB = 700  # MB of memory for the tiles being processed, not counting the model. A guess
_GPU_SHARE = 0.6  # share of a CUDA GPU's free memory that a batch may use. A guess
_APPLE_MB = 2000  # MB that a batch may use on an Apple GPU. A guess
_LARGEST_BATCH = 32  # tiles. A guess


def cores() -> int:
    """The number of cores to use. It honours OMP_NUM_THREADS, which Dask sets for its workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(limit), 1) if limit.isdecimal() else cv2.getNumberOfCPUs()


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Limit torch to one thread while a network is built, so that all computers agree.

    The rounding of a sum depends on how threads split it, and 8-bit layers magnify the difference.
    """
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@dataclass
class Capacity:
    """A CPU is fastest with one tile per core, and a GPU with one large batch."""

    lanes: int = 1
    """The number of batches that run in parallel."""
    batch_size: int = 1
    threads: int | None = None
    """The number of torch threads, for all lanes together."""

    @classmethod
    def of_cores(cls, tile_mb: float) -> "Capacity":
        """For a network that runs on one thread, without torch."""
        return cls(min(cores(), max(int(_CPU_MB / tile_mb), 1)))

    @classmethod
    def of(cls, device: str, tile_mb: float) -> "Capacity":
        """`tile_mb` is the working memory of one tile."""
        import torch

        kind, threads = runtime(device)[0].type, torch.get_num_threads()
        if kind == "cpu":
            room = max(int(_CPU_MB / tile_mb), 1)
            lanes = max(range(1, min(threads, room) + 1), key=lambda n: (threads // n * n, n))
            return cls(lanes, 1, threads)
        free_mb = _GPU_SHARE * torch.cuda.mem_get_info()[0] / 1e6 if kind == "cuda" else _APPLE_MB
        return cls(1, min(max(int(free_mb / tile_mb), 1), _LARGEST_BATCH))

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        lanes = ThreadPoolExecutor(self.lanes, initializer=self._share, initargs=(self.lanes,))
        try:
            # Between NumPy's small products its own threads would spin, and take a core.
            with threadpool_limits(1, "blas"):
                yield lanes
        finally:
            lanes.shutdown(wait=False, cancel_futures=True)
            self._share(1)

    def _share(self, among: int) -> None:
        """Divide torch's threads among lanes. It applies to this thread and any started later."""
        if self.threads:
            import torch

            torch.get_num_threads()  # initialise first, or torch later undoes the next line
            torch.set_num_threads(self.threads // among)

    def through(self, work: Callable[[Sequence[T]], list[U]], items: Sequence[T]) -> list[U]:
        """Run `work` in batches. If the GPU runs out of memory, the batch size stays halved."""
        results: list[U] = []
        while batch := items[len(results) :][: self.batch_size]:
            try:
                results += work(batch)
            except RuntimeError as error:
                if "out of memory" not in str(error):  # Apple's GPUs raise no specific exception
                    raise
                if len(batch) == 1:
                    raise UserError(
                        "The GPU has too little free memory for one tile. Close what else uses "
                        "it, or give --device cpu."
                    ) from error
                self.batch_size = len(batch) // 2
        return results
