"""Gets hold of a launch before it runs."""

from kernelbook.runtime._scope import scoped


class _SeenError(Exception):
    pass


def launch_of(start, *args, **kwargs):
    """The `Launch` that `start(*args, **kwargs)` would run."""

    def observe(launch):
        raise _SeenError(launch)

    try:
        with scoped(observer=observe):
            start(*args, **kwargs)
    except _SeenError as seen:
        return seen.args[0]
    raise AssertionError("nothing was launched")
