"""The `skyfauna` program. Its exit status is 0, 2 for a mistake in the input, or 1 for a bug."""

import gc
import inspect
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import Field, fields
from typing import Annotated, Any, get_args, get_origin

import typer

from skyfauna import __version__, api
from skyfauna.cli.commands import COMMANDS, Command, Parameter
from skyfauna.cli.output import JsonLines, Output, Terminal
from skyfauna.errors import UserError
from skyfauna.extras import lacking
from skyfauna.files import allow_long_paths

_STOPPED = 130  # the exit status that shells give to a program stopped by Ctrl+C
# New objects per garbage collection. With Python's own 700, `estimate` on 100,000 boxes takes
# an eighth longer (benchmarks/commands.py).
_OBJECTS_PER_COLLECTION = 100_000
_JSON = Parameter("json", "Print JSON lines on standard output.", bool, ("--json",), False)


def main() -> None:
    allow_long_paths()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    if (status := run(sys.argv[1:])) == _STOPPED:
        os._exit(status)  # a usual exit would wait for the tiles that other threads have begun
    gc.freeze()  # or Python would search every object for garbage as it exits
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    output = JsonLines() if "--json" in arguments else Terminal()
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(help="Count wildlife in aerial photos and orthomosaics.")(_program)
    words = [word for word in arguments if word != "--json"] or ["--help"]
    # Building every command's options is slow, so a command that is named is built alone.
    for command in [one for one in COMMANDS if one.name == words[0]] or COMMANDS:
        app.command(command.name, help=command.help)(_function(command, output))
    try:
        status = typer.main.get_command(app).main(words, "skyfauna", standalone_mode=False)
    except (UserError, typer.TyperException) as error:
        message = error.format_message() if isinstance(error, typer.TyperException) else str(error)
        output.error(" ".join(message.splitlines()))
        return 2
    except MemoryError:
        output.error("This computer ran out of memory. Close other programs, or split the input.")
        return 2
    except OSError as error:
        output.error(f"A file could not be used: {error}.")
        return 2
    except Exception as error:
        if extra := lacking(error):
            how = f'Run: pip install "skyfauna[{extra}]"'
            output.error(
                f"This needs the extra '{extra}', which is not installed. {how}", extra=extra
            )
            return 2
        traceback.print_exc()
        output.error(f"Skyfauna has a fault. Please report it: {error!r}")
        return 1
    if status == _STOPPED:
        output.error("Stopped. Run the same command again to resume.")
    return status or 0


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_version)
    ] = False,
) -> None:
    pass


def _function(command: Command, output: Output) -> Callable[..., None]:
    """A function with the signature from which Typer builds the command."""

    def call(**values: Any) -> None:
        arguments = {parameter.name: values[parameter.name] for parameter in command.parameters}
        for name, kind in command.settings.items():
            given = {option.name: values[option.name] for option in fields(kind)}
            arguments[name] = kind(**{k: v for k, v in given.items() if v is not None})
        with _claim(arguments.get("output")):
            function = getattr(api, command.name.replace("-", "_"))
            output.result(function(**arguments, reporter=output))

    parameters = [*map(_parameter, (*command.parameters, _JSON)), *map(_option, command.options)]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def _claim(output: str | None) -> AbstractContextManager[None]:
    """Lock the output. Of the processes of a distributed training run, only the first writes."""
    if not output or os.environ.get("RANK", "0") != "0":
        return nullcontext()
    from skyfauna.outputs import claimed

    return claimed(output)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _parameter(parameter: Parameter) -> inspect.Parameter:
    if parameter.flags:
        default = typer.Option(
            parameter.default,
            *parameter.flags,
            help=parameter.help,
            metavar=None if parameter.annotation is bool else parameter.shown_as,
        )
    else:
        default = typer.Argument(parameter.default, help=parameter.help, show_default=False)
    return _keyword(parameter.name, parameter.annotation, default)


def _option(setting: Field[Any]) -> inspect.Parameter:
    option, annotation, default = setting.metadata["option"], setting.type, setting.default
    if get_origin(annotation) is tuple:
        annotation, default = list[get_args(annotation)[0]] | None, None  # type: ignore[misc]
    details: dict[str, Any] = {
        "help": f"{option.label}. {option.help}",
        "metavar": "|".join(option.choices) or None,
    }
    return _keyword(setting.name, annotation, typer.Option(default, **details))
