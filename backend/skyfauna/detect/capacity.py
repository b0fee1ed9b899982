"""How many tiles a device works on at once."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import cv2

from skyfauna.errors import UserError
from skyfauna.hub import runtime

T = TypeVar("T")
U = TypeVar("U")

_CPU_MB = 700  # for the tiles in hand, beside the model itself
_GPU_SHARE, _APPLE_MB, _LARGEST_BATCH = 0.6, 2000, 32


def cores() -> int:
    """Those that this process may use. Dask, for one, limits its workers by OMP_NUM_THREADS."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(limit), 1) if limit.isdecimal() else cv2.getNumberOfCPUs()


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For making a network. Sums round by how they are split, and 8-bit layers magnify that."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@dataclass
class Capacity:
    """A CPU does best with a tile to each core, and a GPU with one large batch."""

    lanes: int = 1
    """Batches that run side by side."""
    batch_size: int = 1
    threads: int | None = None
    """Of torch, for all lanes together."""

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
            yield lanes
        finally:
            lanes.shutdown(wait=False, cancel_futures=True)
            self._share(1)

    def _share(self, among: int) -> None:
        """It holds for the calling thread, and for any that starts later."""
        if self.threads:
            import torch

            torch.get_num_threads()  # torch sets a thread up at first use, over any earlier choice
            torch.set_num_threads(self.threads // among)

    def through(self, work: Callable[[Sequence[T]], list[U]], items: Sequence[T]) -> list[U]:
        """In batches, which halve for good each time that a GPU runs out of memory."""
        results: list[U] = []
        while batch := items[len(results) :][: self.batch_size]:
            try:
                results += work(batch)
            except RuntimeError as error:
                if "out of memory" not in str(error):  # Apple's GPUs have no class for it
                    raise
                if len(batch) == 1:
                    raise UserError(
                        "The GPU has too little free memory for one tile. Close what else uses "
                        "it, or give --device cpu."
                    ) from error
                self.batch_size = len(batch) // 2
        return results
