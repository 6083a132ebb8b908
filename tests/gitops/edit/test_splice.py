"""Only the bytes of the resources block change, whatever the file's style. PyYAML is the second opinion."""

import contextlib
import copy
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.gitops.yaml.spelling import Quantity
from bot.gitops.yaml.splice import APPEND, REMOVE, SpliceError, splice
from bot.model.quantity import parse_amount
from bot.model.resources import Field, Resources
from bot.parse.yaml_documents import document, split
from bot.parse.yaml_syntax import INSIDE, YamlError, compose, to_data

CPU, MEMORY = Quantity("cpu", 120), Quantity("memory", 256 << 20)
REQUEST = ("resources", "requests", "cpu")
LIMIT = ("resources", "limits", "cpu")


def spliced(text, *puts):
    return splice(document(text), puts, document).text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("resources: {requests: { cpu: '1' }}\n", "resources: {requests: { cpu: '120m' }}\n"),
        ("resources:\n requests:\n  cpu: &a !!str 1 # é\n", "resources:\n requests:\n  cpu: &a !!str 120m # é\n"),
        ("\ufeffresources: {requests: {cpu: 1}}", "\ufeffresources: {requests: {cpu: 120m}}"),
        ("resources: {} # none\nb: 1\n", "resources: # none\n  requests:\n    cpu: 120m\nb: 1\n"),
        ("resources: ~\r\n", "resources:\r\n  requests:\r\n    cpu: 120m\r\n"),
        ("resources:\n  {}\n  # cpu: 1\n", "resources:\n  requests:\n    cpu: 120m\n  # cpu: 1\n"),
        ("resources:\n    requests:", "resources:\n    requests:\n        cpu: 120m"),
        ("resources:\n  requests:\n    cpu:  # later\n", "resources:\n  requests:\n    cpu: 120m  # later\n"),
        ("a: |\n  text\n\n# b\n", "a: |\n  text\nresources:\n  requests:\n    cpu: 120m\n\n# b\n"),
        ("# nothing yet", "# nothing yet\nresources:\n  requests:\n    cpu: 120m\n"),
        ("{}\n", "resources:\n  requests:\n    cpu: 120m\n"),
        (
            'resources:\n  requests:\n    memory: "1Gi"\n',
            'resources:\n  requests:\n    cpu: "120m"\n    memory: "1Gi"\n',
        ),
        ("resources: { limits: {cpu: 1} }\n", "resources: { limits: {cpu: 1}, requests: {cpu: 120m} }\n"),
        ('{"resources": {"requests": {"cpu": 1}}}', '{"resources": {"requests": {"cpu": "120m"}}}'),
        (
            '{\n\t"resources": {\n\t\t"claims": []\n\t}\n}',
            '{\n\t"resources": {\n\t\t"claims": [],\n\t\t"requests": {\n\t\t\t"cpu": "120m"\n\t\t}\n\t}\n}',
        ),
        (
            "a: &r {requests: {cpu: 1, memory: 1Gi}}\nresources: *r\n",
            "a: &r {requests: {cpu: 1, memory: 1Gi}}\nresources:\n  requests:\n    cpu: 120m\n    memory: 1Gi\n",
        ),
        (
            "a: &r {requests: {cpu: 1}}\nresources:\n  <<: *r\n",
            "a: &r {requests: {cpu: 1}}\nresources:\n  <<: *r\n  requests:\n    cpu: 120m\n",
        ),
        ("resources: {requests: {cpu: 1, cpu: 2}}\n", "resources: {requests: {cpu: 1, cpu: 120m}}\n"),
    ],
)
def test_a_value_is_written_in_the_style_around_it(before, after):
    assert spliced(before, (REQUEST, CPU)) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "resources:\n  limits:\n    cpu: 1\n    memory: 1Gi # kept\n",
            "resources:\n  limits:\n    memory: 1Gi # kept\n",
        ),
        ("resources:\r\n  limits:\r\n    cpu: 1\r\n  requests: {}\r\n", "resources:\r\n  requests: {}\r\n"),
        ("resources:\n  limits:\n    cpu: 1\nb: 2", "resources: {}\nb: 2"),
        ("resources: {limits: {memory: 1Gi, cpu: 1}}", "resources: {limits: {memory: 1Gi}}"),
        ("resources: {limits: {cpu: 1}, requests: {cpu: 1}}", "resources: {requests: {cpu: 1}}"),
        ("resources: {}", "resources: {}"),
    ],
)
def test_removing_a_limit_leaves_no_null_behind(before, after):
    assert spliced(before, (LIMIT, REMOVE)) == after


@pytest.mark.parametrize(
    ("old", "resource", "new", "written"),
    [
        ("0.5", "cpu", "360m", "0.36"),
        ("1", "cpu", "360m", "360m"),
        ("1", "cpu", "2", "2"),
        ("500m", "cpu", "2", "2000m"),
        ("1000m", "cpu", "1", "1000m"),
        ("512Mi", "memory", "2Gi", "2Gi"),
        ("4096Mi", "memory", "2Gi", "2048Mi"),
        ("1Gi", "memory", "1152Mi", "1152Mi"),
        ("1Gi", "memory", "1024Mi", "1Gi"),
        ("129e6", "memory", "256Mi", "256Mi"),
        ("25094292172800m", "memory", "1Gi", "1Gi"),
    ],
)
def test_numbers_keep_the_habit_of_the_value_that_they_replace(old, resource, new, written):
    assert spliced(f"v: {old}", (("v",), Quantity(resource, parse_amount(resource, new)))) == f"v: {written}"


def test_yaml_inside_a_block_scalar_is_edited_where_it_stands():
    before = "values: |\n    ---\n    # c\n    resources: {}\nnext: 1\n"
    after = "values: |\n    ---\n    # c\n    resources:\n      requests:\n        cpu: 120m\nnext: 1\n"
    assert spliced(before, (("values", INSIDE, *REQUEST), CPU)) == after


def test_items_join_a_list_at_its_own_dashes():
    assert spliced("p:\n- a: 1\nq: 2\n", (("p", APPEND), {"b": 2})) == "p:\n- a: 1\n- b: 2\nq: 2\n"
    assert spliced("r:\n- x\n", (("p", APPEND), {"b": 2})) == "r:\n- x\np:\n- b: 2\n"


def test_equal_anchor_names_and_yaml_1_1_words_read_as_kubernetes_reads_them():
    assert to_data(compose("a: &x 1\nb: &x Off\nc: *x\nd: =\ne: 'no'")) == {
        "a": 1,
        "b": False,
        "c": False,
        "d": "=",
        "e": "no",
    }


QUANTITIES = {"cpu": ["250m", "1", "0.5", "2000m"], "memory": ["1Gi", "512Mi", "129e6", "262144k"]}
NOISE = [
    "note: 'cpu: 1 # 日本語 🚀'",
    "script: |\n{0}  resources:\n{0}    cpu: 9",
    "on: True",
    "e: null",
    "f: { a: [ 1 ,2 ] }",
]


@st.composite
def styled_files(draw):
    """The text before a resources block, the block, and the text after it."""
    margin = " " * draw(st.integers(0, 4))
    inner = margin + "  "

    def comment():
        return draw(st.sampled_from(["", " # cpu: 1", "   # naïve"]))

    def written(value, at, flow):
        if isinstance(value, str):
            return " " + draw(st.sampled_from(["{}", '"{}"', "'{}'"])).format(value) + ("" if flow else comment())
        if not value:
            return draw(st.sampled_from([" {}", " null", " ~", " { }"] + [""] * (not flow))) + (
                "" if flow else comment()
            )
        if flow or draw(st.booleans()):
            gap, comma = draw(st.sampled_from([("", ","), (" ", " , "), (f"\n{at}  ", f",\n{at}  ")]))
            entries = comma.join(f"{key}:{written(item, at, True)}" for key, item in value.items())
            return f" {{{gap}{entries}{gap}}}" + ("" if flow else comment())
        at += " " * draw(st.integers(1, 4))
        blank = draw(st.sampled_from(["", "\n", f"\n{at}# why"]))
        return comment() + "".join(f"{blank}\n{at}{key}:{written(item, at, False)}" for key, item in value.items())

    optional = {name: st.sampled_from(values) for name, values in QUANTITIES.items()} | {"gpu": st.just("1")}
    side = st.fixed_dictionaries({}, optional=optional)
    block = draw(st.none() | st.fixed_dictionaries({}, optional={"limits": side, "requests": side}))
    noise = [f"\n{inner}{line.replace('{0}', inner)}" for line in draw(st.permutations(NOISE))]
    cut = draw(st.integers(0, 3))
    head = draw(st.sampled_from(["", "\ufeff", "---\n", "%YAML 1.1\n---\n"])) + f"containers:\n{margin}- name: app"
    middle = "" if block is None else f"\n{inner}resources:{written(block, inner, False)}"
    tail = "".join(noise[cut:]) if block is not None and draw(st.booleans()) else ""
    tail += draw(st.sampled_from(["\n", f"\n{margin}- name: other\n# end", "\n\nlast: 1", "\n...\n"]))
    newline = draw(st.sampled_from(["\n", "\r\n"]))
    return tuple(part.replace("\n", newline) for part in (head + "".join(noise[:cut]), middle, tail))


@settings(max_examples=400)
@given(styled_files(), st.dictionaries(st.sampled_from(Field), st.sampled_from([None, 120, 2000, 1 << 30]), min_size=1))
def test_no_byte_outside_the_resources_block_changes(parts, amounts):
    head, _, tail = parts
    before = "".join(parts)
    puts = [
        (
            ("containers", 0, "resources", field.side, field.resource),
            REMOVE if n is None else Quantity(field.resource, n),
        )
        for field, n in amounts.items()
    ]

    after = spliced(before, *puts)

    assert after.startswith(head)
    assert after.endswith(tail)
    assert after.count("\r\n") == (after.count("\n") if "\r" in before else 0)
    old, new = (copy.deepcopy(yaml.load(text, yaml.CSafeLoader)) for text in (before, after))
    old_block, new_block = (data["containers"][0].pop("resources", None) or {} for data in (old, new))
    assert new == old
    assert Resources.from_block(new_block) == Resources.from_block(old_block).updated(amounts)
    assert str(new_block).count("gpu") == str(old_block).count("gpu")
    if None not in amounts.values():
        assert after.count("#") == before.count("#")


@given(
    st.sampled_from([None, 1, 4, "\t"]), st.sampled_from([{}, {"resources": {}}, {"resources": {"limits": {"cpu": 1}}}])
)
def test_json_stays_json(indent, block):
    after = spliced(json.dumps({"name": "app", **block}, indent=indent), (REQUEST, CPU), (LIMIT, REMOVE))
    assert json.loads(after) == {"name": "app", "resources": {"requests": {"cpu": "120m"}}}


FRAGMENTS = [
    "resources:",
    "requests:",
    "cpu:",
    " ",
    "  ",
    "\n",
    "\r\n",
    "- ",
    "{",
    "}",
    "[",
    "]",
    ",",
    "&a ",
    "*a",
    "<<: ",
]
FRAGMENTS += ["|", ">-", "'", '"', "#", "1", "? ", "!!map ", "---", "\ufeff", "\0", "é", "\x85", "~", "\t"]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join), st.sampled_from([CPU, REMOVE, None]))
def test_any_text_is_spliced_or_refused_and_never_crashes(text, value):
    pieces = split(text)
    assert "".join(piece.text for piece in pieces) == text
    with contextlib.suppress(YamlError, SpliceError):
        assert isinstance(
            splice(pieces[0], [(REQUEST, value), (("resources", INSIDE, "cpu"), value)], document).text, str
        )
