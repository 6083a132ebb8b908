import json
from pathlib import Path

import click
from click.core import ParameterSource

from bot.commands.options import format_option, shared_options
from bot.commands.output import job_summary, report_problems, show, show_json, warn
from bot.config.options import Options

_FORMATS = {".html": "html", ".htm": "html", ".json": "json", ".md": "markdown"}


@click.command("report")
@shared_options()
@format_option("html")
@click.option("--by", "labels", multiple=True, metavar="LABEL", help="Total by this label too. Repeatable.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write here. Its suffix sets the default format."
)
def command(options: Options, output_format: str, labels: tuple[str, ...], out: Path | None) -> None:
    """Show the fleet's cost, efficiency and capacity."""
    from bot.commands.files import write_files
    from bot.commands.planning import plan_for
    from bot.commands.report.fleet import fleet_of
    from bot.pipeline import Needs
    from bot.present.report.document import report_document
    from bot.present.report.page import report_page
    from bot.present.report.text import report_markdown, report_text

    if out and click.get_current_context().get_parameter_source("output_format") is ParameterSource.DEFAULT:
        output_format = _FORMATS.get(out.suffix.lower(), output_format)
    fleet, details = fleet_of(plan_for(options, Needs("nothing")), labels)
    job_summary(report_markdown(fleet, details))
    if output_format == "json" and not out:
        show_json(report_document(fleet, details))
    else:
        texts = {"text": report_text, "markdown": report_markdown, "html": report_page}
        text = (
            texts[output_format](fleet, details)
            if output_format in texts
            else json.dumps(report_document(fleet, details))
        )
        if out:
            write_files({out: f"{text}\n".encode(errors="replace")})
            warn(f"Wrote {out}")
        else:
            show(text)
    report_problems(details.notes, details.failures)
