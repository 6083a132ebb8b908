"""Rules of the design that import contracts cannot state. Each check also runs on planted faults, to show it fails."""

import ast
import builtins
import importlib
import inspect
import re
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pytest

from bot.model import reasons
from bot.model.reasons import Code
from bot.present.reasons import FOR_ANY_CODE, WORDINGS
from bot.present.remedies import REMEDIES

ROOT = Path(__file__).parents[1]
MOST_MODULES = 14


@pytest.fixture(scope="module")
def sources():
    paths = sorted(ROOT.glob("bot/**/*.py"))
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text(encoding="utf-8")) for path in paths}


def planted(text, path="bot/sizing/planted.py"):
    return {path: ast.parse(text)}


def within(sources, *packages):
    return {path: tree for path, tree in sources.items() if path.split("/")[1] in packages}


def nodes(tree, *kinds):
    return [node for node in ast.walk(tree) if isinstance(node, kinds)]


def imports(tree):
    """Each local name with what it stands for, such as ("np", "numpy") or ("UTC", "datetime.UTC")."""
    for node in nodes(tree, ast.Import, ast.ImportFrom):
        prefix = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
        yield from ((alias.asname or alias.name, prefix + alias.name) for alias in node.names)


def called(node):
    """The last part of a call's name: `sentence` for both `sentence(x)` and `reasons.sentence(x)`."""
    return getattr(node.func, "id", None) or getattr(node.func, "attr", None) if isinstance(node, ast.Call) else None


def is_under(name, prefixes):
    return any(name == prefix or name.startswith(f"{prefix}.") for prefix in prefixes)


def assigned(name, scope):
    """The expressions that a scope assigns to a name."""
    for node in nodes(scope, ast.Assign, ast.AnnAssign, ast.NamedExpr):
        for target in getattr(node, "targets", None) or [node.target]:
            pairs = [(target, node.value)]
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                pairs = zip(target.elts, node.value.elts, strict=False)
            yield from (value for left, value in pairs if getattr(left, "id", None) == name and value)


def scoped(tree, scope=None):
    """Each node with the outermost function around it, or else the module."""
    for node in ast.iter_child_nodes(tree):
        inner = scope or tree
        if isinstance(node, ast.FunctionDef) and isinstance(inner, ast.Module):
            inner = node
        yield node, inner
        yield from scoped(node, inner)


def words(text):
    return frozenset(text.split())


# Purity. What is not listed here is refused, so a new library or builtin is a decision.

PURE_PACKAGES = ("model", "ceilings", "sizing", "lifecycle", "report", "present")
PURE_NUMPY = words("""
    abs add all any append arange argmax argmin argsort array array_equal asarray bincount bool_ ceil clip concatenate
    convolve corrcoef count_nonzero cumsum diff divide empty errstate flatnonzero float32 float64 floating floor fmax
    fmin full inf int64 integer interp isfinite isin isnan max maximum mean median min minimum nan nan_to_num nanmax
    nanmean nanmedian nanmin nanpercentile nanquantile nansum ones percentile polyfit quantile repeat round
    searchsorted sort sum triu_indices typing uint16 unique where zeros
""")
PURE_NAMES = {
    *(f"bot.{package}" for package in PURE_PACKAGES),
    *(f"numpy.{name}" for name in PURE_NUMPY),
    *words("""
        __future__ annotated_types bisect collections dataclasses difflib enum fractions functools heapq itertools math
        operator re string textwrap typing base64.b64encode hashlib.sha256 json.dumps json.loads orjson.dumps
        shlex.quote urllib.parse.quote urllib.parse.urlencode
        pathlib.PurePath pathlib.PurePosixPath datetime.UTC datetime.timedelta datetime.tzinfo
        datetime.datetime.fromtimestamp statistics.fmean statistics.median
    """),
}
OWN_TEMPLATES = {"jinja2.Environment", "jinja2.PackageLoader", "jinja2.StrictUndefined"}  # for present/ alone
PURE_BUILTINS = words("""
    __package__ abs all any bool bytes callable chr classmethod dict divmod enumerate filter float format frozenset
    getattr id int isinstance iter len list map max min next object ord property range repr reversed round set slice
    sorted staticmethod str sum super tuple type vars zip
""")
# A value's type is not known here, so methods can only be refused by name.
IMPURE_METHODS = words("""
    astimezone now today utcnow dump tofile open exists glob iterdir mkdir read_bytes read_text unlink write_bytes
    write_text
""")


def impurities(sources):
    found = []
    for path, tree in within(sources, *PURE_PACKAGES).items():
        allowed = PURE_NAMES | OWN_TEMPLATES if path.startswith("bot/present/") else PURE_NAMES
        imported = dict(imports(tree))
        for name in imported.values():
            if not is_under(name, allowed) and not any(pure.startswith(f"{name}.") for pure in allowed):
                found.append(f"{path} imports {name}")
        parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        for node, scope in scoped(tree):
            if isinstance(node, ast.Name) and node.id in imported:
                name, outer = imported[node.id], parents[node]
                while isinstance(outer, ast.Attribute):
                    name, outer = f"{name}.{outer.attr}", parents[outer]
                if not is_under(name, allowed):
                    found.append(f"{path}:{node.lineno} uses {name}")
            elif isinstance(node, ast.Name) and is_impure_builtin(node, scope):
                found.append(f"{path}:{node.lineno} uses {node.id}")
            elif isinstance(node, ast.Call) and is_impure_call(node):
                found.append(f"{path}:{node.lineno} calls {ast.unparse(node)}")
    return found


def is_impure_builtin(name, scope):
    if name.id in PURE_BUILTINS or name.id.endswith(("Error", "Exception")) or name.id not in vars(builtins):
        return False
    if not isinstance(name.ctx, ast.Load):
        return False
    stored = {node.id for node in nodes(scope, ast.Name) if isinstance(node.ctx, ast.Store)}
    return name.id not in stored | {argument.arg for argument in nodes(scope, ast.arg)}


def is_impure_call(call):
    reads_local_zone = called(call) == "fromtimestamp" and len(call.args) + len(call.keywords) < 2
    return reads_local_zone or (isinstance(call.func, ast.Attribute) and call.func.attr in IMPURE_METHODS)


def test_the_core_reads_no_clock_random_source_environment_file_or_socket(sources):
    assert impurities(sources) == []


@pytest.mark.parametrize("package", PURE_PACKAGES)
@pytest.mark.parametrize(
    "fault",
    [
        "from datetime import datetime\nmoment = datetime.now()",
        "from datetime import datetime as clock\nread = clock.now",
        "from datetime import datetime\ndatetime.fromtimestamp(0)",
        "def size():\n    import time",
        "def size():\n    return open('notes').read()",
        "def size(path):\n    return path.read_text()",
        "import random",
        "import numpy as np\nnp.random.default_rng()",
        "import numpy as np\nnp.load('usage.npy')",
        "from os import environ",
        "import socket",
        "from pathlib import Path",
        "__import__('os')",
        "from bot.git import Git",
        "import jinja2\njinja2.FileSystemLoader('.')",
    ],
)
def test_an_impurity_is_found(package, fault):
    assert impurities(planted(fault, f"bot/{package}/planted.py"))


def test_only_present_may_load_its_templates():
    loads = "import jinja2\njinja2.PackageLoader(__package__)"
    assert not impurities(planted(loads, "bot/present/planted.py"))
    assert impurities(planted(loads, "bot/report/planted.py"))


# Reasons and their wordings.


class Use(NamedTuple):
    """One code and case that a call of Reason or Hold can make. None: it cannot be told from the source."""

    where: str
    is_hold: bool
    code: Code | None
    case: str | None
    facts: frozenset[str]


def possible_values(node, scope):
    match node:
        case ast.Constant(value):
            return [value]
        case ast.Name("QUOTED" | "HELD_CURE" as name):
            return [getattr(reasons, name)]
        case ast.Attribute(ast.Name("Code"), member):
            return [Code[member]]
        case ast.IfExp(_, first, second):
            return possible_values(first, scope) + possible_values(second, scope)
        case ast.Name(name):
            return [value for source in assigned(name, scope) for value in possible_values(source, scope)] or [None]
    return [None]


def uses(sources):
    for path, tree in sources.items():
        for call, scope in scoped(tree):
            if called(call) in ("Reason", "Hold"):
                cases = possible_values(call.args[1], scope) if len(call.args) > 1 else [""]
                facts = frozenset(keyword.arg for keyword in call.keywords if keyword.arg)
                for code in possible_values(call.args[0], scope):
                    yield from (Use(f"{path}:{call.lineno}", called(call) == "Hold", code, c, facts) for c in cases)


def templates(wording):
    """The text of a wording. For a function, each string in it and in the helpers of its module that it calls."""
    if isinstance(wording, str):
        return [wording]
    if inspect.iscode(wording):
        return [text for constant in wording.co_consts for text in templates(constant)]
    if not inspect.isfunction(wording):
        return []
    around = inspect.getclosurevars(wording)
    helpers = [
        value
        for value in (*around.nonlocals.values(), *around.globals.values())
        if isinstance(value, str) or (getattr(value, "__module__", None) == wording.__module__ and value is not wording)
    ]
    return [text for part in (wording.__code__, *helpers) for text in templates(part)]


def needed_facts(wording):
    fields = {field for text in templates(wording) for field in re.findall(r"\{([a-z_]\w*)", text)}
    parameters = inspect.signature(wording).parameters.values() if callable(wording) else ()
    return fields | {each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD}


def wording_faults(sources, wordings, remedies):
    faults, used = [], set()
    for use in uses(sources):
        used.add((use.code, use.case))
        wording = FOR_ANY_CODE.get(use.case) or wordings.get((use.code, use.case))
        if use.case is None or (use.code is None and use.case not in FOR_ANY_CODE):
            faults.append(f"{use.where}: the code and case are not literals")
        elif wording is None:
            faults.append(f"{use.where}: no wording for {use.code} {use.case!r}")
        elif missing := needed_facts(wording) - use.facts:
            faults.append(f"{use.where}: the facts {sorted(missing)} are not passed")
        if use.is_hold and use.code and use.code not in remedies:
            faults.append(f"{use.where}: no remedy for {use.code}")
    return faults + [f"unused wording: {code} {case!r}" for code, case in wordings if (code, case) not in used]


def test_every_reason_has_its_words_and_every_hold_its_remedy(sources):
    assert wording_faults(sources, WORDINGS, REMEDIES) == []


@pytest.mark.parametrize(
    ("call", "wording", "fault"),
    [
        ("Reason(Code.QUOTA, 'full' if a else 'other', name=1)", "{name}", "no wording"),
        ("def f():\n case = 'full' if a else 'other'\n Reason(Code.QUOTA, case, name=1)", "{name}", "no wording"),
        ("def f(case):\n Reason(Code.QUOTA, case, name=1)", "{name}", "not literals"),
        ("Reason(Code.QUOTA, 'full', title=1)", "{name.value:join}", "not passed"),
        ("Reason(Code.QUOTA, 'full', many=1)", lambda many, **_: "{names}" if many else "one", "not passed"),
        ("Reason(Code.QUOTA, 'full')", lambda many, **_: "some", "not passed"),
        ("Reason(Code.QUOTA, QUOTED)", "full", "not passed"),
        ("Hold(Code.QUOTA, 'full')", "full", "no remedy"),
        ("pass", "full", "unused wording"),
    ],
)
def test_a_fault_of_wording_is_found(call, wording, fault):
    assert fault in wording_faults(planted(call), {(Code.QUOTA, "full"): wording}, {})[0]


def defined_twice(tables):
    return [key for key, number in Counter(key for table in tables for key in table).items() if number > 1]


def test_no_two_stages_define_one_wording():
    names = [path.stem for path in ROOT.glob("bot/present/reasons/[!_]*.py")]
    tables = [getattr(importlib.import_module(f"bot.present.reasons.{name}"), "WORDINGS", {}) for name in names]
    assert defined_twice(tables) == []
    assert {key for table in tables for key in table} == WORDINGS.keys()
    assert defined_twice([*tables, {(Code.REPORT, "spot"): ""}]) == [(Code.REPORT, "spot")]


# Sentences are for people: few modules make one, and none reads one.

SENTENCE_MAKERS = words("sentence sentences distinct_sentences")
SEARCHES = words("""
    count endswith find findall finditer fullmatch index match partition rfind rpartition rsplit search split
    startswith
""")
SAME_TEXT = words("casefold lower lstrip rstrip strip upper")


def sentence_makers(sources):
    """forge/ writes commits, comments and markers, so it may."""
    allowed = within(sources, "present", "commands", "forge")
    return [
        path
        for path, tree in sources.items()
        if path not in allowed
        and (
            any(is_under(name, ["bot.present.reasons"]) for _, name in imports(tree))
            or any(called(call) in SENTENCE_MAKERS for call in nodes(tree, ast.Call))
        )
    ]


def is_sentence(node, scope, seen=()):
    match node:
        case ast.Call(ast.Attribute(receiver, method)) if method in SAME_TEXT:
            return is_sentence(receiver, scope, seen)
        case ast.Subscript(ast.Attribute(_, "facts"), ast.Constant("text")):
            return True
        case ast.Name(name) if name not in seen:
            return any(is_sentence(value, scope, (*seen, name)) for value in assigned(name, scope))
    return called(node) in SENTENCE_MAKERS


def inspected(node):
    """The values that a node compares or searches."""
    match node:
        case ast.Compare(left, operators, others) if not isinstance(operators[0], ast.Is | ast.IsNot):
            return [left, *others]
        case ast.Match(subject):
            return [subject]
        case ast.Call(ast.Attribute(receiver, method), arguments) if method in SEARCHES:
            return [receiver, *arguments]
    return []


def sentence_readers(sources):
    return [
        f"{path}:{node.lineno}"
        for path, tree in sources.items()
        for node, scope in scoped(tree)
        if any(is_sentence(value, scope) for value in inspected(node))
    ]


def test_sentences_are_made_only_where_they_are_written(sources):
    assert sentence_makers(sources) == []
    assert sentence_makers(planted("from bot.present.reasons import sentence as say", "bot/pipeline/proofs.py"))
    assert sentence_makers(planted("text = reasons.sentence(hold)"))


def test_no_code_reads_a_sentence(sources):
    assert sentence_readers(sources) == []


@pytest.mark.parametrize(
    "fault",
    [
        "sentence(hold) == 'paused'",
        "'quota' in sentence(hold).lower()",
        "def f():\n text = sentence(hold)\n return text.startswith('its ')",
        "re.search('quota', sentence(hold))",
        "'quota' in hold.facts['text']",
        "match sentence(hold):\n case 'paused': pass",
    ],
)
def test_a_reader_of_sentences_is_found(fault):
    assert sentence_readers(planted(fault, "bot/present/planted.py"))


# Names and folders.


def type_names(tree):
    """Classes, and aliases such as `Amounts = Mapping[Resource, int]`. A TypeVar is no type."""
    yield from (node.name for node in nodes(tree, ast.ClassDef))
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if re.fullmatch(r"_*[A-Z]\w*[a-z]\w*", name) and called(value) not in ("TypeVar", "ParamSpec"):
                    yield name


def shared_type_names(sources):
    paths = defaultdict(list)
    for path, tree in sources.items():
        for name in type_names(tree):
            paths[name.lstrip("_")].append(path)
    return [f"{name}: {', '.join(places)}" for name, places in paths.items() if len(places) > 1]


def heaps(paths):
    sizes = Counter(str(path.parent) for path in map(PurePosixPath, paths) if path.name != "__init__.py")
    return {folder: size for folder, size in sizes.items() if size > MOST_MODULES}


def test_no_two_types_share_a_name(sources):
    assert shared_type_names(sources) == []


@pytest.mark.parametrize("fault", ["class Room: pass", "class _Room: pass", "Room = tuple[int, int]"])
def test_a_shared_name_is_found(fault):
    assert shared_type_names(planted("class Room: pass", "bot/report/planted.py") | planted(fault))


def test_no_folder_is_a_heap(sources):
    assert heaps(sources) == {}
    assert heaps(f"bot/heap/{number}.py" for number in range(MOST_MODULES + 1)) == {"bot/heap": MOST_MODULES + 1}
