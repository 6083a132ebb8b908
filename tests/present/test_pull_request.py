import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.model.cluster.snapshot import Hpa, UtilizationTarget
from bot.model.cluster.usage import CfsPeriods, OomKill
from bot.model.plan.decision import Freed
from bot.model.plan.location import Change, FileChange
from bot.model.plan.prices import Prices
from bot.model.reasons import QUOTED, Code, Reason
from bot.model.resources import Field
from bot.model.units import DAY
from bot.present import escape
from bot.present.pull_request.headline import title
from bot.present.pull_request.text import BodyDetails, body
from tests.builders import NOW, container, decision, decisions, resources, sharing, size, snapshot, usage, workload

NASTY = "@all fixes #1 <!-- x --> <img src=x> [a](http://b.example) `c` |d| **e**\n::error::f ##[g]"
RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def text_of(*decisions, path="apps/api.yaml", **context):
    change = Change(
        (FileChange(path, b"", b""),), {each.id: [] for each in decisions}, Reason(Code.PROOF, QUOTED, text="Proved.")
    )
    return body(decisions, change, BodyDetails(NOW, **context))


def opening(*decisions, **context):
    return text_of(*decisions, **context).splitlines()[:2]


def test_a_cut_with_prices():
    assert opening(decision(), prices=Prices(cpu_core_hour=0.03, memory_gib_hour=0.004)) == [
        "**Frees 1.8 cores and 1.4 GiB across 2 pods. Low risk.**",
        "That is worth 43 USD a month. Limits are unchanged. Merging restarts the pods by rolling update.",
    ]


def test_a_lone_limit_is_shown_as_the_request_that_it_stands_for():
    text = text_of(decision(container(resources("120m", None, None, "4Gi"))))
    assert "| Memory request | 4Gi (from the limit) | **" in text


def test_an_edit_that_was_not_rendered_is_never_low_risk():
    proposed = decision()
    first, second = opening(replace(proposed, location=replace(proposed.location, rendered=False)))
    assert "Medium risk." in first
    assert "The edit could not be rendered" in second


def test_the_row_of_a_cron_job_tells_what_one_run_frees():
    proposed = replace(decision(), freed=Freed(15), freed_a_pod=Freed(450))
    jobs = [replace(proposed, workload=workload(name=name, kind="CronJob")) for name in "abc"]
    assert text_of(*jobs).count("| frees 450m CPU while it runs |") == 3


def test_a_cure_promises_no_rollback_and_joined_ones_are_not_said_to_share():
    killed = container(history=usage(oom_kills=(OomKill(NOW - DAY, "p", 2 << 30),)))
    cures = [decision(killed, name=name).cure_alone for name in "ab"]
    assert title(cures).endswith(", and 1 more workload")
    assert "I report here whether it helped" in text_of(*cures)
    assert "Low added risk." in opening(*cures)[0]


def test_a_lowered_limit_names_its_risk_and_a_disruptive_restart_is_bold():
    first, second = opening(decision(container(resources("120m", "2Gi", None, "2Gi")), strategy="Recreate"))
    assert first.endswith("Medium risk. Merging stops every pod before the new ones start (Recreate).**")
    assert second == (
        "Memory limit 2Gi → 1Gi. OOM kill risk: No kills. The peak is 29% of the 1Gi limit: 724Mi to spare on 1 March. "
        "A lowered limit is never rated low."
    )


@pytest.mark.parametrize(
    ("subject", "fields"),
    [(container(), {"replicas": 1, "surge": 0}), (container(resources("100m", "320Mi"), usage("2", pods=6)), {})],
    ids=["stops the only pod", "reserves 12 cores"],
)
def test_low_risk_never_stands_over_downtime_or_a_large_cost(subject, fields):
    assert "Medium risk." in opening(decision(subject, **{"replicas": 6} | fields))[0]


def test_a_title_leads_with_what_saves_most_and_hides_no_request():
    assert title([decision(container(resources("200m", "16Gi")))]).endswith(": memory 16Gi → 320Mi, CPU 200m → 120m")
    throttled = usage("950m", cfs=(CfsPeriods(NOW, 1e6, 4e5, 1000),))
    assert title([decision(container(resources("10m", "320Mi", "1"), throttled))]) == (
        "Ease CPU throttling of shop/api: CPU limit 1 → 2 and request 10m → 1050m"
    )
    assert "CPU 1 → 120m in 2 containers" in title([decision(container(), container(name="agent"))])
    proxy = container(resources("500m", "320Mi"), usage("5m"), "proxy")
    assert "CPU 1500m → 130m over 2 containers" in title([decision(container(), proxy)])
    row = "| `app` 1 → 120m (p95 100m)<br>`proxy` 500m → 10m (p95 5m) |"
    assert row in text_of(*(decision(container(), proxy, name=name) for name in "abc"))


def test_one_pod_that_was_often_down_still_reserves_the_whole_raise():
    history = usage(memory="250Mi", pods=1, running_seconds=7 * DAY, oom_kills=(OomKill(NOW, "a", size("256Mi")),))
    result = decision(container(resources("120m", "256Mi", None, "256Mi"), history), replicas=1)
    assert "Reserves 128 MiB more across 1 pod." in opening(result)[0]
    assert "| OOM kill | Medium, lower than today |" in text_of(result)


def test_a_limit_in_fractions_of_a_gibibyte_reads_as_it_was_written():
    assert "of the 1.2Gi limit" in text_of(decision(container(resources("1", "1Gi", None, "1.2Gi"))))


def test_a_batch_says_first_that_it_disrupts_and_gives_a_row_to_each_workload():
    text = text_of(*(decision(container(history=usage(pods=1)), name=name, replicas=1, surge=0) for name in "abc"))
    assert text.startswith("**Merging may interrupt 3 of these workloads")
    assert "`shop/b` | 1 → 120m (p95 100m) | 1Gi → 320Mi (peak 300Mi) | frees 880m CPU and 704 MiB | **medium**" in text


def test_one_reader_in_the_way_is_named_once():
    subject, hook = (
        workload(container(resources("1", "2Gi", "1", "2Gi")), container(name="agent")),
        workload(kind="Job"),
    )
    (result,) = decisions(snapshot(subject), locations=sharing((subject, hook), *Field))
    assert text_of(result).count("runs too briefly") == 1


def test_an_oom_fix_leads_with_the_kills():
    history = usage(memory="500Mi", oom_kills=(OomKill(NOW - DAY, "api-0", size("512Mi")),))
    result = decision(container(resources("120m", "256Mi", None, "512Mi"), history))
    assert title([result]) == "Fix OOM kills of shop/api: memory limit 512Mi → 768Mi and request 256Mi → 544Mi"
    assert "Raises memory after 1 OOM kill." in opening(result)[0]


def test_a_sidecars_change_is_named():
    proxy = container(resources("10m", "1Gi", None, "1Gi"), usage("5m", "30Mi"), "proxy")
    result = decision(container(resources("1", "320Mi")), proxy)
    assert title([result]) == "Right-size shop/api: CPU 1 → 120m, memory 1Gi → 512Mi in proxy"
    assert opening(result)[1].startswith("Memory limit of `proxy` 1Gi → 512Mi.")


def test_a_large_raise_warns_of_waiting_pods():
    result = decision(container(resources("120m", "16Gi"), usage(memory="89396Mi")))
    assert "The new pods will wait unless" in opening(result)[1]
    assert "peak 87.4Gi" in text_of(result)


def test_a_day_with_no_data_is_no_bar():
    text = text_of(decision(container(history=usage(days=9))))
    assert "| ·····▃▃▃▃▃▃▃▃▃ |" in text
    assert re.search(r"bar \[(.*)\]", text)[1].count("300") == 9


def test_a_large_group_fits_the_body_limit():
    members = [decision(name=f"service-{number}") for number in range(400)]
    text = text_of(*members)
    assert len(text) < 58_000
    assert "And 250 more workloads." in text
    assert text.count("<details>") == text.count("</details>")
    assert title(members).startswith("Right-size shop/service-0 and 399 more workloads: frees 704.0 cores")


def test_names_stay_text():
    scaler = Hpa(NASTY, 2, 4, (UtilizationTarget("cpu", 50),))
    result = decision(container(resources("4", "1Gi"), name=NASTY), name=NASTY, hpa=scaler)
    page = RENDERER.render(
        text_of(result, replace(result), path=NASTY, revision=NASTY, queries=lambda *_: {"a": NASTY + "\n```"})
    )
    prose = re.sub(r"<code.*?</code>", "", page, flags=re.DOTALL)
    assert not re.search(r"<img|<a |<!--|@all|#1|<strong>e", prose)
    assert not re.search(r"@all|#1|\n", title([result]))


@given(st.text(st.sampled_from("ab <>&*_`[]()|~\\!#@:/.\n-=$"), max_size=30))
def test_escaped_markdown_renders_as_itself(text):
    tokens = RENDERER.parseInline(escape.markdown(text))[0].children
    assert {token.type for token in tokens} <= {"text"}
    assert "".join(token.content for token in tokens).replace("\u200b", "") == " ".join(text.split())


@pytest.mark.parametrize("text", ["::error::x", "a\n  ::add-mask::x", "a ##[error]x", "a\r::stop::", "\x1b[2J::x"])
def test_no_line_is_a_workflow_command(text):
    assert not re.search(r"(?m)^\s*::|##\[|[\r\x1b]", escape.for_log(text))
