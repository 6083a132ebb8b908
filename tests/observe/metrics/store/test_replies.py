import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bot.model.documents.urls import without_credentials
from bot.observe.metrics import queries
from bot.observe.metrics.store.compression import AdaptiveCompression
from bot.observe.metrics.store.replies import Samples, parse_reply
from bot.observe.metrics.store.tracks import Track
from bot.observe.transport import HttpReply

labels = st.dictionaries(st.sampled_from(["pod", "values"]), st.sampled_from(['"values":[[1,"2"]]}', "]]", "é\\"]))
points = st.lists(st.tuples(st.integers(0, 2**32), st.floats()), max_size=5)


@given(st.lists(st.tuples(labels, points), max_size=4), st.sampled_from([(",", ":"), (", ", ": ")]), st.booleans())
def test_any_layout_gives_the_same_samples(series, separators, values_first):
    rows = [[("metric", names), ("values", [[at, str(value)] for at, value in pairs])] for names, pairs in series]
    result = [dict(row[::-1] if values_first else row) for row in rows]
    body = json.dumps({"status": "success", "data": {"result": result}}, separators=separators).encode()
    for parsed, (names, pairs) in zip(parse_reply(body)["data"]["result"], series, strict=True):
        assert parsed["metric"] == names
        samples, times = parsed["values"], [at for at, _ in pairs]
        np.testing.assert_array_equal(samples.values, [value for _, value in pairs])
        assert samples.times().tolist() == times
        assert not times or (samples.first_time, samples.last_time) == (times[0], times[-1])


@given(st.lists(st.one_of(st.none(), st.floats()), max_size=8))
def test_a_track_keeps_only_what_usage_can_be(values):
    pairs = [(60 * slot, value) for slot, value in enumerate(values) if value is not None]
    track = Track.of(Samples.of(pairs), 60, 0, 360)
    expected = [(at, value) for at, value in pairs if 0 < at <= 360 and 0 <= value < 2**63]
    assert (track.items() if track else []) == expected


def test_replies_are_compressed_only_while_the_link_is_slow():
    link = AdaptiveCompression()

    def encodings_after(*speeds):
        for speed in speeds:
            link.record(HttpReply(200, {}, bytes(1_000_000), 1e6 / speed))
        return [link.encoding() for _ in range(8)].count("gzip")

    assert [encodings_after(*speeds) for speeds in ([], [1e6], [2e6], [12e6], [200e6])] == [0, 0, 7, 4, 0]


def test_names_stay_text_in_promql():
    match = queries.matchers({"cluster": 'a"} or up{b="\\'}, ["x"], ["a.b-1", "c|d"])
    assert match == r'cluster="a\"} or up{b=\"\\",namespace="x",pod=~"a\\.b-1|c\\|d"'


@given(st.text("ab:/?#%[", min_size=1, max_size=8), st.sampled_from(["https://me:{}@host/path", "me:{}@host:path"]))
def test_no_password_survives_in_a_url(password, form):
    assert "SECRET" not in without_credentials(form.format(f"SECRET{password}SECRET"))
