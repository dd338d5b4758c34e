"""A command whose flags include those that its task declares."""

from collections.abc import Callable, Sequence

import click


class TaskCommand(click.Command):
    """The task's options reach the callback under their own names, with `_` for `-`."""

    _declared: Sequence[click.Parameter] = ()

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *self._declared]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        self._declared = ()
        if task := self._task(ctx, args):
            from supersonic.protocol import registry

            task = registry.ENVIRONMENTS if registry.is_environment(task) else task
            options = () if registry.is_address(task) else registry.load(task).options
            self._declared = [
                click.Option(
                    [f"--{each.name}"],
                    metavar="VALUE",
                    multiple=each.repeats,
                    callback=_joining(each.separator) if each.repeats else None,
                    help=f"({task}) {each.help}" + (f" Default: {each.default}." if each.default else ""),
                )
                for each in options
            ]
        return super().parse_args(ctx, args)

    def _task(self, ctx: click.Context, args: list[str]) -> str | None:
        """The first word that is neither an option nor an option's value."""
        flags = {name for each in self.get_params(ctx) if getattr(each, "is_flag", False) for name in each.opts}
        words = iter(args)
        for word in words:
            if word == "--":
                return next(words, None)
            if not word.startswith("-"):
                return word
            if word not in flags and "=" not in word:
                next(words, None)
        return None


def _joining(separator: str) -> Callable[..., str | None]:
    return lambda _context, _option, values: separator.join(values) or None
