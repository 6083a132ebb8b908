"""The title and the first lines of a pull request, which may be all that is read: gain, cost, risk and disruption."""

from collections.abc import Iterator, Sequence

from bot.model.plan.decision import BANDS, Decision, Urgency, total_freed
from bot.model.plan.prices import Prices
from bot.model.quantity import RESOURCE_NAMES
from bot.present.changes import arrow, by_weight, changed_fields, effect, in_order, summary
from bot.present.escape import code, inert, markdown
from bot.present.figures import capacity, capitalised, count, money
from bot.present.pull_request.evidence import RISK_NAMES
from bot.present.reasons import sentence, sentences
from bot.sizing.shared.values import changing_together

MAX_TITLE = 200
_VERBS = {Urgency.OOM_FIX: "Fix OOM kills of", Urgency.THROTTLING_FIX: "Ease CPU throttling of"}
_LIMITS_NAMED = 2


def title(decisions: Sequence[Decision], names_cluster: bool = False) -> str:
    first = in_order(decisions)[0]
    is_one_cluster = len({decision.id.cluster for decision in decisions}) == 1
    where = f" in {first.id.cluster}" if names_cluster and is_one_cluster else ""
    subject = f"{_VERBS.get(first.urgency, 'Right-size')} {first.id}"
    moves = ", ".join(f"{RESOURCE_NAMES[resource]} {summary(first, resource)}" for resource in by_weight(first))
    if len(decisions) == 1:
        return inert(f"{subject}{where}: {moves}")[:MAX_TITLE]
    others = count(len(decisions) - 1, "more workload")
    if not first.is_cure:
        return inert(f"{subject} and {others}{where}: {capacity(total_freed(decisions))}")[:MAX_TITLE]
    link = "shared with" if len(changing_together(decisions)) == 1 else "and"
    return inert(f"{subject}{where}: {moves}, {link} {others}")[:MAX_TITLE]


def headline(decisions: Sequence[Decision], prices: Prices | None) -> str:
    worst = max(decisions, key=lambda decision: BANDS.index(decision.risk))
    restart, is_disruptive = _restart(decisions)
    lead = [*_cures(decisions), _gain(decisions), _rating(worst, decisions)]
    rest = [*_price(decisions, prices), _limits(decisions), *_main_risk(worst, len(decisions) > 1)]
    if not is_disruptive:
        rest.append(restart)
    else:
        lead.insert(0 if len(decisions) > 1 else len(lead), restart)
    held = [f"**{code(each.id)}: {markdown(sentence(hold))}**" for each in decisions for hold in each.held_cures]
    return "\n\n".join([*held, f"**{' '.join(lead)}**\n{' '.join(rest)}"])


def _rating(worst: Decision, decisions: Sequence[Decision]) -> str:
    """A table may rate a risk higher that the change does not add to."""
    if worst.risk not in ("none", "low"):
        return f"{capitalised(worst.risk)} risk."
    bands = {risk.band for one in decisions for container in one.changed for risk in container.risks.values()}
    return "Low risk." if bands <= {"none", "low"} else "Low added risk."


def _cures(decisions: Sequence[Decision]) -> Iterator[str]:
    for urgency, verb in ((Urgency.OOM_FIX, "Raises memory after"), (Urgency.THROTTLING_FIX, "Eases the CPU limit:")):
        if cured := [decision for decision in in_order(decisions) if decision.urgency == urgency]:
            whose = f" in {code(cured[0].id)}" if len(decisions) > 1 else ""
            more = f", and likewise in {len(cured) - 1} more" if len(cured) > 1 else ""
            yield f"{verb} {markdown(sentence(cured[0].motive))}{whose}{more}."


def _gain(decisions: Sequence[Decision]) -> str:
    freed, pods = total_freed(decisions), sum(decision.replicas for decision in decisions)
    if not (freed.millicores or freed.bytes):
        return "Requests stay the same."
    if len(decisions) == 1 and decisions[0].id.kind == "CronJob":
        return f"{capitalised(effect(decisions[0]))}."
    if any(decision.replicas % 1 for decision in decisions):
        return f"{capitalised(capacity(freed))} on average."
    return f"{capitalised(capacity(freed))} across {count(round(pods), 'pod')}."


def _price(decisions: Sequence[Decision], prices: Prices | None) -> Iterator[str]:
    amount = prices.monthly(total_freed(decisions)) if prices else 0
    if prices and abs(amount) >= 0.01:
        yield f"That {'is worth' if amount > 0 else 'costs'} {money(abs(amount), prices)} a month."


def _restart(decisions: Sequence[Decision]) -> tuple[str, bool]:
    disruptive = [decision for decision in decisions if decision.disruptive]
    effects = {sentence(decision.restart) for decision in disruptive or decisions}
    if len(decisions) == 1 or (len(effects) == 1 and not disruptive):
        return markdown(effects.pop()), bool(disruptive)
    if not disruptive:
        jobs = " CronJobs get the numbers in their next run." * any(one.id.kind == "CronJob" for one in decisions)
        return f"Merging restarts running pods, a few at a time.{jobs}", False
    if len(disruptive) == 1:
        return f"{code(disruptive[0].id)}: {markdown(effects.pop())}", True
    return f"Merging may interrupt {len(disruptive)} of these workloads, as the table says.", True


def _main_risk(decision: Decision, names_workload: bool) -> Iterator[str]:
    """What sets the headline's band, unless that is the restart, which has its own sentence."""
    whose = f" of {code(decision.id)}" if names_workload else ""
    if decision.is_large_raise:
        yield f"The new pods{whose} will wait unless the nodes have that much free."
    if decision.is_unrendered:
        yield f"The edit{whose} could not be rendered: check that it changes the right block."
    for container in decision.changed if decision.risk not in ("none", "low") else ():
        where = f" in {code(container.name)}" if len(decision.containers) > 1 else ""
        for kind, risk in container.risks.items():
            if risk.band == decision.risk and not risk.inherited:
                why = sentences([risk.cause] if risk.cause else risk.replay)
                yield f"{RISK_NAMES[kind]} risk{whose}{where}: {markdown(why)}."
                return


def _limits(decisions: Sequence[Decision]) -> str:
    moved: dict[str, None] = {}
    for decision in decisions:
        for container in decision.containers:
            whose = f" of {code(container.name)}" if len(decision.containers) > 1 else ""
            whose += f" in {code(decision.id)}" if len(decisions) > 1 else ""
            for field in (field for field in changed_fields(container) if field.side == "limits"):
                moved[f"{field.label}{whose} {arrow(field, container.current, container.after)}"] = None
    if len(moved) > _LIMITS_NAMED:
        return f"{len(moved)} limits change."
    return f"{capitalised(', '.join(moved))}." if moved else "Limits are unchanged."
