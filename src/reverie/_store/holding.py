"""Keeping an operation's last transaction open, so that its result can commit with it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from reverie._store.backend import Transaction


class Held:
    """A write whose work is done and that has not committed yet."""

    def __init__(self) -> None:
        self.tx: Transaction | None = None
        self._ending = ExitStack()

    def keep(self, tx: Transaction, ending: ExitStack) -> None:
        self.tx, self._ending = tx, ending

    def release(self) -> ExitStack:
        """Leaving what this returns ends the transaction."""
        self.tx = None
        return self._ending.pop_all()


current: ContextVar[Held | None] = ContextVar("reverie_held", default=None)


@contextmanager
def holding() -> Iterator[Held]:
    """Within this, each write commits only when the next begins. The last commits on leaving, unless by an error."""
    token = current.set(held := Held())
    with ExitStack() as ending:
        try:
            yield held
        finally:
            current.reset(token)
            ending.enter_context(held.release())


def commit() -> None:
    """Commit the write that is being held, if there is one, so that it outlasts an error that follows."""
    if held := current.get():
        held.release().close()
