"""How soon a standby relay takes over, with the default lease."""

import signal
import time

import pytest

from support.audit import assert_at_least_once
from support.waiting import wait_until

# Less than what is left of a lease at any moment, so only a relay that does not wait can meet it.
AT_ONCE_S = 3
PROMISED_S = 10


class Rivals:
    """An active relay and its standby, each with a file of its own."""

    def __init__(self, baton, db, make_file, name):
        self.name = name
        self.first, self.second = make_file(), make_file()
        self.active = baton.run(db, self.first, "--name", name).wait_until_relaying()
        baton.run(db, self.second, "--name", name).wait_for_log("standing by")

    def assert_standby_delivers(self, events):
        self.second.wait_for(events[-1:])
        assert_at_least_once(self.first.read() + self.second.read(), events)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_standby_takes_over_at_once_from_a_relay_known_to_be_gone(baton, db, make_file, ending):
    rivals = Rivals(baton, db, make_file, "default")
    events = db.fill("orders", 100)
    rivals.first.wait_for(events)
    start = time.monotonic()
    getattr(rivals.active, ending)()
    rivals.assert_standby_delivers(events + db.fill("orders", 100))
    assert time.monotonic() - start < AT_ONCE_S


def test_standby_takes_over_in_time_from_a_frozen_or_distant_relay(baton, db, make_file):
    frozen, distant = (Rivals(baton, db, make_file, name) for name in ("frozen", "distant"))
    db.sql(
        "UPDATE baton.positions SET owner = 'another-host-' || owner, "
        "saved_by = pg_current_xact_id() "
        "WHERE pipeline_id = (SELECT id FROM baton.pipelines WHERE name = 'distant')"
    )
    # The worst moment is just after a save, which renews the lease.
    since = db.value("SELECT max(lease_until) FROM baton.positions")
    events = db.fill("orders", 100)
    renewed = "SELECT bool_and(lease_until > %s) FROM baton.positions"
    wait_until(lambda: db.value(renewed, since), "both leases to be renewed")

    start = time.monotonic()
    frozen.active.send(signal.SIGSTOP)
    distant.active.kill()
    events += db.fill("orders", 100)
    wait_until(lambda: frozen.second.read() or distant.second.read(), "a takeover")
    assert time.monotonic() - start > AT_ONCE_S, "a lease was cut short"
    for rivals in (frozen, distant):
        rivals.assert_standby_delivers(events)
    assert time.monotonic() - start < PROMISED_S
