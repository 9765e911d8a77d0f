"""A bank as Python callers give it."""

from os import PathLike

from gpuspk.io.bank import Bank

GivenBank = Bank | str | PathLike


def open_bank(bank: GivenBank, create: bool = False) -> Bank:
    """The bank itself, or the one at that path."""
    return bank if isinstance(bank, Bank) else Bank(bank, create)
