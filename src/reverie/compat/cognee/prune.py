"""cognee's tutorials begin with these. Here the store may hold other tools' memory too, so they are refused."""

from reverie import InvalidInput

_INSTEAD = "call cognee.forget(dataset=NAME), or cognee.forget(everything=True) to erase all that you own"


async def prune_data(*args: object, **options: object) -> None:
    raise InvalidInput(f"cognee.prune.prune_data is not supported by Reverie; {_INSTEAD}")


async def prune_system(*args: object, **options: object) -> None:
    raise InvalidInput(f"cognee.prune.prune_system is not supported by Reverie; {_INSTEAD}")
