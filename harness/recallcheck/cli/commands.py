"""What the commands do around their own work: fill in their help, and claim their `--out`."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from recallcheck.model.errors import InvalidInput
from recallcheck.runner.out import CALIBRATION_FILES, COMPARISON_FILES, RUN_FILES, claimed

_VERDICTS = {
    "run": RUN_FILES,
    "upgrade": RUN_FILES,
    "report": RUN_FILES,
    "compare": COMPARISON_FILES,
    "calibrate": CALIBRATION_FILES,
}


def is_usage_error(error: Exception) -> bool:
    """Its class is Click's, or that of Typer's private copy of Click."""
    return hasattr(error, "format_message")


class Command(TyperCommand):
    """A call that fails, however early, leaves no old verdict to be read as its own."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Fills `{engines}` in only now. Looking them up takes a fifth of a start."""
        from recallcheck.runtime.registry import DEFAULT_ENGINES

        for one in self.params:
            if words := vars(one).get("help"):
                vars(one)["help"] = words.replace("{engines}", ", ".join(DEFAULT_ENGINES))
        super().format_help(ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except Exception as error:
            if self.name in _VERDICTS and is_usage_error(error):
                self._clear_after_usage_error(args)
            raise

    def _clear_after_usage_error(self, args: list[str]) -> None:
        [option] = [one for one in self.params if one.name == "out"]
        only_out = TyperCommand(self.name, params=[option], add_help_option=False)
        lenient = only_out.make_context(
            self.name,
            args,
            resilient_parsing=True,
            ignore_unknown_options=True,
            allow_extra_args=True,
        )
        out = lenient.params.get("out") or str(option.default)
        # Which words name inputs is not known, so any may. The usage error is the one to show.
        with suppress(InvalidInput), self._claimed(out, lenient.args):
            pass

    def invoke(self, ctx: Any) -> Any:
        if self.name not in _VERDICTS:
            return super().invoke(ctx)
        with self._claimed(ctx.params["out"], ctx.params.get("directories", ())):
            return super().invoke(ctx)

    def _claimed(self, out: str, words: Iterable[str]) -> AbstractContextManager[None]:
        """Only `report` reads the kind of file that it writes."""
        given = [Path(word) for word in words if self.name == "report"]
        inputs = [*given, *(folder / name for folder in given for name in RUN_FILES)]
        return claimed(Path(out), _VERDICTS[str(self.name)], inputs)
