"""Another worker's view of a service, from the parts that its owner stores."""

import pytest

from perfward.errors import OperationError
from perfward.fleet.mirror import Mirror, is_shown
from perfward.fleet.status import DaemonStatus


class Log:
    """What a state topic is to a mirror: records in order, which can be asked for by their place."""

    def __init__(self, fleet):
        self.fleet, self.records, self.reachable = fleet, [], True
        self.mirror = Mirror(fleet.catalog, lambda places: dict(self.records[at] for at in places if self.reachable))

    def follow(self):
        for name, part, value in self.fleet.changes():
            if is_shown(part):
                self.mirror.take(name, part, value, len(self.records))
            self.records.append((part, value))
        self.fleet.publish()
        self.mirror.publish()


def test_it_shows_what_the_owner_shows_and_says_when_it_cannot(web):
    log = Log(web.fleet)
    for run in (lambda: web.run(30, failing=0.2), lambda: web.run(30), lambda: web.canary(8, slower={"*": 3})):
        run()
        log.follow()
        own, seen = web.fleet.snapshots["s"], log.mirror.snapshot("s")
        assert (seen.latest, seen.firing, log.mirror["s"].latest) == (own.latest, own.firing, own.latest)
        assert (seen.history.state, seen.history.stored) == (own.history.state, own.history.stored)
        assert log.mirror.incidents.members == web.fleet.incidents.members != {}
    assert seen.trials == own.trials is not None

    log.reachable = False
    status = DaemonStatus(web.fleet.catalog)
    status.mirrors[0] = log.mirror
    assert [service.firing for service in status.whole_fleet()] == [True]
    with pytest.raises(OperationError, match="cannot be read at present"):
        status.find("s")

    web.message(kind="forget")
    log.follow()
    assert (status.whole_fleet(), log.mirror.incidents.members, len(status.audit("s"))) == ([], {}, 1)
