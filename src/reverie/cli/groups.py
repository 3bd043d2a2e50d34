"""Options that several commands share, declared once as a dataclass and received as one value."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import typer


@dataclass
class OptionGroup:
    """Each field of a subclass is a Typer option."""

    @classmethod
    def parsed(cls, context: typer.Context, values: dict[str, Any]) -> Self:
        return cls(**values)

    def given(self) -> dict[str, Any]:
        """The options that were given, as the library's keywords."""
        return {name: value for name, value in vars(self).items() if value is not None}


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with each `OptionGroup` parameter replaced by the group's fields."""
    own = [inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    shared: list[inspect.Parameter] = []
    groups: dict[str, type[OptionGroup]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, OptionGroup):
            groups[name] = parameter.annotation
            # The first group is the most general, so it goes last in the help.
            shared[:0] = inspect.signature(parameter.annotation).parameters.values()
        else:
            own.append(parameter)

    @functools.wraps(command)
    def call(context: typer.Context, **values: Any) -> None:
        built = {
            name: group.parsed(context, {field: values.pop(field) for field in inspect.signature(group).parameters})
            for name, group in groups.items()
        }
        command(**built, **values)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in own + shared]
    vars(call)["__signature__"] = inspect.Signature(parameters)
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call
