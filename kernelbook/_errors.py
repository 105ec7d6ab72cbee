"""The exceptions that users catch."""


class _Explained(Exception):
    """An error whose message says all there is to say, so frames would only bury it."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback.
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


class CompileError(_Explained):
    """A kernel, or a function that it calls, is not valid in the kernel language."""


class KernelError(_Explained, RuntimeError):
    """A thread faulted while a kernel ran. That launch's outputs are unspecified."""


class KernelIndexError(KernelError, IndexError):
    """A thread indexed outside an array."""


class BackendUnavailable(_Explained, RuntimeError):
    """The backend or device that was asked for does not exist on this machine."""


class Unsupported(_Explained, RuntimeError):
    """The device lacks a feature, or the work exceeds one of its limits."""


class NotShareable(Unsupported, BufferError):
    """An array's memory cannot be shared with another library."""


class GraphError(RuntimeError):
    """A graph cannot record something, or cannot be replayed."""


class RankError(_Explained, RuntimeError):
    """A job on a cluster failed. `ranks` are those at fault, and `errors` what they raised."""

    def __init__(
        self,
        message: str,
        ranks: tuple[int, ...] = (),
        errors: dict[int, BaseException] | None = None,
    ) -> None:
        super().__init__(message)
        self.ranks, self.errors = ranks, errors or {}


class Unchangeable:
    """For a class whose constructor's arguments a user might expect to be attributes."""

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and type(self).__module__ == "kernelbook":
            kind = type(self).__name__
            raise AttributeError(f"`{name}` cannot be set; make another `kb.{kind}(…)` with it")
        super().__setattr__(name, value)


def kind_of(value: object) -> str:
    """For a message that says what was given."""
    name = type(value).__name__
    article = "an" if name.lower().startswith(("a", "e", "i", "o", "nd")) else "a"
    return "None" if value is None else f"{article} {name}"


ABOUT_THE_CALL = (
    _Explained, GraphError, TypeError, ValueError, IndexError, NameError, OverflowError,
    MemoryError, SyntaxError, ImportError, KeyboardInterrupt,
)  # fmt: skip
"""Any other error from inside kernelbook is a bug, whose report needs the frames."""

for _public in (
    CompileError, KernelError, KernelIndexError, BackendUnavailable, Unsupported, RankError,
):  # fmt: skip
    _public.__module__ = "kernelbook"
