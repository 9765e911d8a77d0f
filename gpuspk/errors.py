"""The exceptions that reach users without a traceback."""

from collections.abc import Callable, Iterable


class UserError(ValueError):
    """A mistake that the user can mend. The message names the file, the cause and the remedy."""


class DeviceLost(RuntimeError):
    """An error has spoilt the CUDA context. That is no input's fault, and nothing more can run in this process."""


def attempt[Item, Result](work: Callable[[Item], Result], item: Item) -> Result | UserError:
    """`work(item)`, or what is wrong with the item, so that one bad input does not stop the rest."""
    try:
        return work(item)
    except UserError as error:
        return error


def only[Result](results: Iterable[Result | UserError]) -> Result:
    """The one result, or its error raised."""
    (result,) = results
    if isinstance(result, UserError):
        raise result
    return result
