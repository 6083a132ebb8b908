"""`demo`: the real pipeline on a synthetic snapshot and a scratch repository. No network, no servers."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from bot.commands.demo.cluster import NOW, synthetic_snapshot
from bot.commands.files import write_files
from bot.commands.planning import context_of, plan_on
from bot.commands.report.fleet import fleet_of
from bot.config.options import Options
from bot.config.sections import Config
from bot.forge.commits import build_commit
from bot.git import Git
from bot.lifecycle.proposals import branch_name
from bot.model.errors import InputError
from bot.model.progress import no_progress
from bot.model.workload import WorkloadId
from bot.observe.snapshot_file import dump_snapshot
from bot.pipeline import Needs, Plan
from bot.present.pull_request.headline import title
from bot.present.pull_request.text import body
from bot.present.report.page import report_page
from bot.workspace import Workspace, working_tree

SNAPSHOT, REPOSITORY, PULL_REQUESTS, REPORT = "demo.snapshot", "repository", "pull-requests", "report.html"
# A fixed author and time give the same commits on every machine.
_GIT_ENVIRONMENT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "podtailor"), ("EMAIL", "demo@example.invalid"), ("DATE", f"@{NOW} +0000"))
}


@dataclass(frozen=True)
class Demo:
    plan: Plan
    pull_requests: dict[WorkloadId, str]


def demo(folder: Path) -> Demo:
    _clear(folder)
    write_files({folder / SNAPSHOT: dump_snapshot(synthetic_snapshot())})
    git = _scratch_repository(folder / REPOSITORY)
    options = Options(repo=git.directory, snapshots=(folder / SNAPSHOT,))
    plan = plan_on(Workspace(working_tree(options), Config()), options, no_progress, Needs())
    texts = {}
    for workloads, change in plan.changes.items():
        decisions, first = [plan.decisions[workload] for workload in workloads], workloads[0]
        heading = title(decisions)
        git.run("branch", branch_name(first), build_commit(git, "main", change, heading, NOW).sha)
        texts[first] = f"# {heading}\n\n{body(decisions, change, context_of(plan, first.cluster))}\n"
    pages = {folder / PULL_REQUESTS / f"{workload.name}.md": text.encode() for workload, text in texts.items()}
    write_files(pages | {folder / REPORT: report_page(*fleet_of(plan)).encode()})
    return Demo(plan, texts)


def _clear(folder: Path) -> None:
    """Replace an earlier demo, and nothing else."""
    if (folder / SNAPSHOT).is_file():
        for name in (REPOSITORY, PULL_REQUESTS):
            shutil.rmtree(folder / name, ignore_errors=True)
    elif folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} holds other files. Give --out a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)


def _scratch_repository(folder: Path) -> Git:
    shutil.copytree(Path(__file__).with_name("repository"), folder)
    git = Git(folder, _GIT_ENVIRONMENT)
    git.run("init", "--quiet", "--initial-branch=main", "--template=")
    git.run("add", ".")
    git.run("commit", "--quiet", "--message=Add the demo's synthetic workloads")
    return git
