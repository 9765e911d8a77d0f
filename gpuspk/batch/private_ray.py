"""Start Ray so that it listens on loopback only and contacts no outside host.

This is the one place that reaches into Ray, which has no switch for its API server. That asks three clouds' metadata
servers where it runs, even with usage reports and the dashboard off.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from gpuspk.batch.environment import environment

# Arguments for every node that is started here. Unless told that there is no TPU, Ray may ask Google's metadata server.
PRIVATE_NODE: dict[str, Any] = {"include_dashboard": False, "resources": {"TPU": 0}}


class NotPrivate(Exception):
    """This release of Ray cannot be kept to this machine, so it must not be started."""


@contextmanager
def private_ray() -> Iterator[None]:
    """Within this, a cluster that is started with `PRIVATE_NODE` is private.

    Raises:
        NotPrivate: on entry, if a release has moved what is replaced here.
    """
    # Despite its name, the second variable keeps Ray from looking up the machine's outside address on any system.
    with environment(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"), ExitStack() as stack:
        try:
            for owner, name, value in [
                (import_module("ray._private.ray_constants"), "ENABLE_RAY_CLUSTER", False),  # read at Ray's import
                (import_module("ray._private.node").Node, "start_api_server", lambda *_, **__: None),
            ]:
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
        except (ImportError, AttributeError) as error:
            raise NotPrivate(str(error)) from error
        yield
