"""The one exception that reaches users without a traceback."""

from collections.abc import Callable, Iterable


class UserError(ValueError):
    """A mistake that the user can mend. The message names the file, the cause and the remedy."""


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
