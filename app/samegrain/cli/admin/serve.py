"""`samegrain serve`. Each setting of a role becomes a flag."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from samegrain.local.roles import ROLES
from samegrain.rpc.server.settings import ServerSettings, flag, variable

app = typer.Typer(help="Run one service. Flags outrank SAMEGRAIN_* variables, which outrank the --config file.")

Config = Annotated[Path | None, typer.Option(envvar="SAMEGRAIN_CONFIG", help="A TOML file of settings.")]


def _command(name: str) -> Callable[..., None]:
    def run(config: Path | None, **flags: Any) -> None:
        from samegrain.local.process import serve

        serve(name, flags, config)

    annotations: dict[str, Any] = {"config": Config}
    for setting, field in (ServerSettings.model_fields | ROLES[name].settings().model_fields).items():
        default = f"; default {field.default}" if field.default and not field.default_factory else ""
        option = typer.Option(flag(setting), help=f"{field.description} ({variable(setting)}{default})")
        annotations[setting] = Annotated[(bool if field.annotation is bool else str) | None, option]
    run.__annotations__ = annotations
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(setting, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for setting, annotation in annotations.items()
        ]
    )
    return run


for _name, _role in ROLES.items():
    app.command(_name, help=_role.summary)(_command(_name))
