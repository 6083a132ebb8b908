import click

from bot.commands.options import format_option, shared_options
from bot.commands.output import progress_bars
from bot.config.options import Options


@click.command("run")
@shared_options()
@format_option()
def command(options: Options, output_format: str) -> None:
    """Open, update and close pull requests, and verify merged ones. Merge those that a `merge` rule covers.

    Reads GITHUB_TOKEN, GITHUB_REPOSITORY and GITHUB_API_URL. Works on the base branch as origin has it, and leaves
    your checkout as it is.
    """
    from bot.commands.planning import show_plan
    from bot.commands.run.publish import run
    from bot.present.terminal.plan import AFTER_RUN

    with progress_bars() as progress:
        published = run(options, progress, all_files=output_format == "json")
    show_plan(
        published.plan, published.steps, output_format, AFTER_RUN, notes=published.notes, failures=published.failures
    )
