import click

from bot.commands.options import format_option, shared_options
from bot.config.options import Options


@click.command("plan")
@shared_options()
@format_option()
@click.option("--diff", "with_diff", is_flag=True, help="Show the edits too.")
def command(options: Options, output_format: str, with_diff: bool) -> None:
    """Show what `run` would do, and what is held. Writes nothing."""
    from bot.commands.planning import plan_for, show_plan
    from bot.pipeline import Needs
    from bot.present.lifecycle.steps import planned_steps
    from bot.present.terminal.plan import AFTER_PLAN

    plan = plan_for(options, Needs("changes" if with_diff else "nothing", all_files=output_format == "json"))
    show_plan(plan, planned_steps(plan.action_plan), output_format, AFTER_PLAN, with_diff=with_diff)
