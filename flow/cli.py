"""The `posefab` command. Each subcommand is one call of a function of `posefab.flow`."""

from __future__ import annotations

import atexit
import gc
import importlib
import json
import math
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import asdict, is_dataclass
from typing import Any, NoReturn

from posefab.compile.preprocessing import Preprocessing
from posefab.errors import PosefabError, Refused
from posefab.flow import summaries
from posefab.flow.options import parse

# A command's module and function have its name, except for these.
_FUNCTIONS = {
    "compile": ("compile", "compile_model"),
    "bench": ("timing", "bench"),
    "key-poses": ("key_poses", "key_poses"),
    "eval": ("evaluate", "evaluate"),
}
_EXTRAS = {
    "distributed": "sweep",
    "matplotlib": "sweep",
    "pynq": "virtual",
    "tree_sitter": "virtual",
}


def program() -> NoReturn:
    """The command as a whole process.

    It skips the interpreter's teardown, which takes up to a second after PyTorch, and in which
    Triton would report each frozen object as a leak.
    """
    try:
        status = main()
        print(end="", flush=True)  # unlike sys.stdout.flush(), it allows for a closed one
    except BrokenPipeError:  # as behind `head`
        status = 128 + signal.SIGPIPE
    atexit._run_exitfuncs()
    os._exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 for done, 1 for a failed check, 2 for refused input."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    as_json = "--json" in (sys.argv if arguments is None else arguments)
    try:
        options = {name: v for name, v in vars(parse(arguments)).items() if v is not None}
        command, as_json = options.pop("command"), options.pop("json")
        result = _call(command, options, owns_process=arguments is None)
    except PosefabError as error:
        print(f"posefab: {error}", file=sys.stderr)
        if as_json:
            print(json.dumps({"error": error.cause, "remedy": error.remedy}))
        return error.status
    except KeyboardInterrupt:
        print("posefab: interrupted.", file=sys.stderr)
        return 130
    record, text = _shown(command, result)
    print(json.dumps(_plain(record), default=str) if as_json else text)
    return 0 if getattr(result, "passed", True) else 1


def _import_without_collecting(module: str) -> None:
    """Imports make a million lasting objects. Searching them for garbage would take a second."""
    gc.disable()
    importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _call(command: str, options: dict[str, Any], owns_process: bool) -> Any:
    module, name = _FUNCTIONS.get(command, (command, command))
    try:
        if owns_process:
            _import_without_collecting(f"posefab.flow.{module}")
        function = getattr(importlib.import_module(f"posefab.flow.{module}"), name)
        return function(**_keywords(command, options))
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(str(error.name), "compile")
        raise Refused(
            f"This needs the package {error.name}, which is not installed.",
            f"Install posefab's {extra} extra: pip install '.[{extra}]' in its source folder.",
        ) from None
    except OSError as error:
        raise Refused(f"{error}.", "Check the path, its permissions and the free space.") from None


def _keywords(command: str, options: dict[str, Any]) -> dict[str, Any]:
    scaling = {name: options.pop(name) for name in {"white", "mean", "std"} & set(options)}
    if options.pop("bgr", False):
        scaling["channel_order"] = "bgr"
    if scaling:
        options["preprocessing"] = Preprocessing(**scaling)
    for name in {"weight_bits", "activation_bits"} & set(options):
        options[name] = options[name] if command == "sweep" else dict(options[name])
    return options


def _shown(command: str, result: Any) -> tuple[Any, str]:
    """A result as JSON, and as text."""
    if command == "compile":
        return {"bundle": result.path, **result.plan()}, summaries.compiled(result)
    if command == "export":
        return {"output": result}, f"Wrote {result}."
    if command == "doctor":
        return {"findings": result}, summaries.findings(result)
    if command == "build":
        return result, summaries.built(result)
    return result, str(result)


def _plain(value: Any) -> Any:
    """JSON has no dataclasses and no infinity."""
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
