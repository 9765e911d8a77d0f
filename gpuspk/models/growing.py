"""What a pass through a long recording keeps of each block."""

from torch import Tensor


class Growing:
    """A tensor that grows along its last axis, in one buffer.

    A list of small tensors would do, but each would pin a hole among the large ones that come and go: hundreds of
    megabytes an hour, with glibc's allocator.
    """

    def __init__(self, empty: Tensor) -> None:
        self._buffer, self._length = empty, 0

    def __len__(self) -> int:
        return self._length

    def append(self, part: Tensor) -> None:
        end = self._length + part.shape[-1]
        if end > self._buffer.shape[-1]:
            held, self._buffer = self.whole, self._buffer.new_empty(*self._buffer.shape[:-1], 2 * end)
            self._buffer[..., : self._length] = held
        self._buffer[..., self._length : end], self._length = part, end

    @property
    def whole(self) -> Tensor:
        """A view."""
        return self._buffer[..., : self._length]
