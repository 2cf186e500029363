"""The layout of `--help`. Contexts and formatters are annotated as `Any` because their Typer types are private."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

# Ordered as a new user needs them. A command that is missing here is listed in a final section.
HELP_SECTIONS = {
    "Start here": ("demo", "status", "doctor", "fetch-encoder"),
    "From your files to a model": ("init", "check", "run", "add"),
    "Get recommendations": ("recommend", "similar", "chat", "serve", "vectors"),
    "Explore the graph": ("show", "query"),
    "Run a single step": ("ingest", "materialize", "export", "train", "evaluate"),
    "Compare models": ("compare", "experiment"),
    "Schedule and clean up": ("schedule", "remove"),
}


class SectionedHelpGroup(TyperGroup):
    """A command group whose help lists the commands by section, each with the first line of its docstring."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        name_width = max(map(len, self.commands))
        summaries = {name: (command.help or "").partition("\n")[0] for name, command in self.commands.items()}
        for title, names in (HELP_SECTIONS | {"Other commands": tuple(summaries)}).items():
            if rows := [(name.ljust(name_width), summaries.pop(name)) for name in names if name in summaries]:
                with formatter.section(title):
                    formatter.write_dl(rows)


class PlainUsageCommand(TyperCommand):
    """A command whose help prints an argument as the docs do: `RUN` instead of Typer's `{RUN}` and `RUN <str>`."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (parameter for parameter in self.params if isinstance(parameter, TyperArgument))
        return [*map(_format_argument, arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        argument_rows, option_rows = [], []
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                argument_rows.append((_format_argument(parameter), parameter.help or ""))
            elif help_record := parameter.get_help_record(ctx):
                option_rows.append(help_record)
        for title, rows in {"Arguments": argument_rows, "Options": option_rows}.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _format_argument(argument: TyperArgument) -> str:
    name = str(argument.metavar or argument.name).upper().strip("[].")
    return (name if argument.required else f"[{name}]") + ("" if argument.nargs == 1 else "...")
