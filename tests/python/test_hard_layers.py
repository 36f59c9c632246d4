"""`check` against an H200's times for 500 hard convolutions, to which nothing was fitted."""

import json
from pathlib import Path

import pytest
import tensorpath

BENCH = Path(__file__).resolve().parents[2] / "bench"
TIMINGS = BENCH / "check/timings/unseen.jsonl.xz"


def check(*arguments):
    options = {
        name.removeprefix("--"): value
        for name, value in zip(arguments[::2], arguments[1::2], strict=True)
    }
    return json.loads(tensorpath.check(**options).render("json"))


@pytest.mark.skipif(not TIMINGS.exists(), reason="the timings are not in this folder")
def test_slow_layers_are_found_with_their_times_and_a_way_that_gains(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    from check.hard_fit import outcomes_of

    def share(values):
        return sum(values) / len(values)

    outcomes = outcomes_of(TIMINGS, check)
    assert len(outcomes) == 500
    assert share([each["found"] for each in outcomes if each["slow"]]) >= 0.9
    assert share([each["found"] for each in outcomes if not each["slow"]]) < 0.1
    assert share([each["error"] <= 2 for each in outcomes]) >= 0.9
    assert share([each["gain"] > 1 for each in outcomes if each["gain"]]) >= 0.98
