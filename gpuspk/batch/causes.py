"""Word an error for the user."""

import errno

from gpuspk.errors import DeviceLost, UserError

NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
REMEDIES = {
    **dict.fromkeys(NO_SPACE, "Free some space and run the command again."),
    errno.EACCES: "Check its permissions.",
    errno.EROFS: "Write to another folder.",
}


def explain(error: Exception) -> str:
    """The file, the cause and the remedy, as far as `error` knows them."""
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{f'{path}: ' if path else ''}{error.strerror}. {REMEDIES.get(error.errno or 0, 'Check the path.')}"
    return str(error) if isinstance(error, UserError | OSError | DeviceLost) else f"{type(error).__name__}: {error}"
