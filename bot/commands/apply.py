from pathlib import Path

import click

from bot.commands.files import write_files
from bot.commands.options import format_option, shared_options
from bot.commands.output import progress_bars
from bot.config.options import Options
from bot.model.errors import PodtailorError, SourceError
from bot.model.plan.location import FileChange
from bot.model.reasons import Hold


@click.command("apply")
@shared_options()
@format_option()
def command(options: Options, output_format: str) -> None:
    """Make every proposed edit in the working tree. Commits nothing."""
    from bot.commands.planning import show_plan
    from bot.model.plan.decision import resizes_of
    from bot.pipeline import Needs, build_plan
    from bot.present.reasons import sentence
    from bot.present.terminal.plan import PlanStep, after_apply
    from bot.sizing.shared.values import changing_together
    from bot.workspace import on_checkout

    with progress_bars() as progress, on_checkout(options) as workspace:
        if workspace.failures:  # a cut that was rolled back would be made again
            raise SourceError(f"{sentence(workspace.failures[0])} Nothing was written. To do without, unset the token.")
        with workspace.repository(options, progress) as repository:
            plan = build_plan(workspace, repository, options, progress, Needs(all_files=output_format == "json"))
            resizes = resizes_of(plan.decisions.values())
            # As one change, because several workloads may share a file.
            change = repository.edit(plan.located, [resizes])[0] if resizes else None
    if isinstance(change, Hold):
        raise PodtailorError(
            f"The edits hold alone but not together: {sentence(change)} Apply one --namespace at a time."
        )
    files = change.files if change else ()
    _write(options.repo, files)
    sets = changing_together(plan.decisions.values())
    steps = [PlanStep("edited", tuple(decision.id for decision in together)) for together in sets]
    show_plan(plan, steps, output_format, after_apply(len(files)))


def _write(repo: Path, files: tuple[FileChange, ...]) -> None:
    for file in files:
        path = repo / file.path
        if (path.read_bytes() if path.exists() else None) != file.before:
            raise PodtailorError(f"{file.path} changed while podtailor ran. Nothing was written; run it again.")
    write_files({repo / file.path: file.after for file in files})
