"""A second start takes its times from disk, and checks the outcome anew."""

import pytest
import tensorpath
import torch
from accelerate_support import (
    assert_agree,
    image,
    network,
    on_each_device,
    our_ops,
    results,
    set_clock,
)
from tensorpath._accelerate.search import referee


class Starts:
    def __init__(self, monkeypatch):
        self.monkeypatch, self.races = monkeypatch, 0

    def __call__(self, model, x, later_wins=True, **options):
        set_clock(self.monkeypatch, later_wins, remembers=True)
        race, self.races = referee.race, 0

        def counted(*arguments, **settings):
            self.races += 1
            return race(*arguments, **settings)

        self.monkeypatch.setattr(referee, "race", counted)
        return tensorpath.acceleration(tensorpath.accelerate(model, x, verbose=False, **options))


@pytest.fixture
def start(monkeypatch, tmp_path):
    torch.manual_seed(0)
    monkeypatch.setenv("TENSORPATH_CACHE", str(tmp_path))
    return Starts(monkeypatch)


@on_each_device
@pytest.mark.parametrize("training", [False, True])
def test_a_second_start_times_only_the_outcome(start, device, training):
    first = start(network(device).train(training), image(device))
    assert start.races > 5 and not first.recalled
    model, x = network(device).train(training), image(device)
    expected = results(model, x)
    second = start(model, x)
    assert start.races == 1 and second.recalled and "retime=True" in str(second)
    assert second.changes == first.changes
    with torch.set_grad_enabled(training):
        assert our_ops(lambda: model(x))
    assert_agree(results(model, x), expected)


@pytest.mark.parametrize(
    ("model", "batch", "options"),
    [
        (network, 2, {"retime": True}),
        (network, 2, {"layouts": False}),
        (network, 3, {}),
        (lambda: network().eval(), 2, {}),
        (lambda: network()[:-1], 2, {}),
    ],
)
def test_other_circumstances_are_timed(start, model, batch, options):
    start(network(), image())
    assert not start(model(), image(batch=batch), **options).recalled
    assert start.races > 1


def test_a_layer_whose_settings_changed_is_timed(start):
    start(network(), image())
    model = network()
    model[2].dilation = model[2].padding = (3, 3)
    x = image()
    expected = results(model, x)
    start(model, x)
    assert start.races > 1
    assert_agree(results(model, x), expected)


def test_choices_that_no_longer_pay_are_dropped_and_forgotten(start):
    start(network(), image())
    report = start(network(), image(), later_wins=False)
    assert report.recalled and not any(change.kept for change in report.changes)
    assert not start(network(), image()).recalled


def test_a_search_that_found_nothing_is_not_kept(start):
    start(network(), image(), later_wins=False)
    assert start(network(), image()).speedup > 1


def test_a_damaged_entry_is_timed_anew(start, tmp_path):
    start(network(), image())
    for entry in tmp_path.glob("*.entry"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert not start(network(), image()).recalled
