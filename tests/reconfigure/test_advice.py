import json

import pytest

from perfward.diagnosis.zones import Among, Zone
from perfward.profiles.bundle_file import write_bundle
from perfward.service.advice.throughput import advise
from tests.support.processes import perfward
from tests.support.simulated import as_line
from tests.support.single import PARAMETERS, SPACE, Single, served


def advice_for(single, zones=()):
    return advise(single.fleet.services["s"].detector, zones)


def zone_of(*threads):
    return Zone(SPACE, (Among(PARAMETERS[0], threads),), 0, 0)


def trapped(model):
    single = Single(model)
    single.run(20, offered=1600, config={"threads": 16})
    return single


def test_a_trap_ranks_configurations_with_gain_limit_and_evidence(small):
    advice = advice_for(trapped(small))
    assert advice.cause == "trap"
    assert [option.change for option in advice.options] == [{"threads": 128}, {"threads": 64}, {"threads": 32}]
    for option in advice.options:
        true = 100 * (served(1600, option.change["threads"]) / served(1600, 16) - 1)
        assert 10 < option.at_least_percent < option.gain_percent
        assert 100 + option.gain_percent == pytest.approx(100 + true, rel=0.1)
        assert "test-bed runs" in option.evidence


@pytest.mark.parametrize(("offered", "threads"), [(100, 16), (400, 64), (1600, 128)])
def test_with_nothing_to_gain_but_more_demand_nothing_is_advised(small, offered, threads):
    single = Single(small)
    for _ in range(10):
        single.run(8, offered=offered, config={"threads": threads})
        assert (advice_for(single).cause, advice_for(single).options) == ("none", ())


def test_known_zones_are_avoided(small):
    assert [option.change for option in advice_for(trapped(small), [zone_of(64, 128)]).options] == [{"threads": 32}]


def test_an_incident_that_began_with_a_change_is_advised_to_undo_it(service):
    assert service.run(3, 0.5, config={"release": "1.1"})[-1].firing
    advice = advice_for(service)
    assert (advice.cause, advice.options[0].change) == ("incident", {"release": "1.0"})
    assert advice.options[0].gain_percent == pytest.approx(100, abs=10)
    assert "healthy windows of this service" in advice.options[0].evidence


def test_an_incident_that_configuration_does_not_explain_gets_no_advice_even_in_a_trap(small):
    single = trapped(small)
    single.run(3, 0.5, offered=1600, config={"threads": 16})
    advice = advice_for(single)
    assert (advice.cause, advice.options) == ("incident", ())
    assert "does not explain" in advice.reason
    assert advice_for(single, [zone_of(16)]).options[0].change == {"threads": 128}


def test_advice_changes_no_verdict(small):
    plain, asked = Single(small), Single(small)
    for i in range(200):
        window = {"offered": 300 + 10 * i, "config": {"threads": 16 << (i // 50)}}
        assert plain.run(1, **window) == asked.run(1, **window)
        advice_for(asked)


def test_the_command(small, tmp_path):
    single, lines = Single(small), []
    single.message = lambda **record: lines.append(as_line({"service": "[bold]s"} | record))
    single.run(20, offered=1600, config={"threads": 16})
    (tmp_path / "windows").write_bytes(b"\n".join(lines))
    write_bundle(tmp_path / "bundle", small.bundle, 0)
    arguments = "advise", "--profiles", tmp_path / "bundle", tmp_path / "windows"
    assert json.loads(perfward(*arguments, "--json").stdout)[0]["options"][0]["change"] == {"threads": 128}
    assert all(text in perfward(*arguments).stdout for text in ("[bold]s: ", "threads = 128"))
