"""The grants in docs/outbox.md are enough for everything but `baton init`."""

import re

from support.audit import assert_exactly_once
from support.parking import wait_until_parked
from support.services import ROOT
from support.waiting import wait_until


def documented_grants(**roles):
    section = (ROOT / "docs/outbox.md").read_text().partition("## Privileges")[2]
    sql = re.search(r"```sql\n(.*?)```", section, re.S)[1]
    return re.sub(r"TO (\w+);", lambda match: f"TO {roles[match[1]]};", sql)


def test_documented_grants_are_enough(baton, db, make_role, make_file):
    app, relay = make_role(), make_role()
    db.sql(documented_grants(app=app[0], relay=relay[0]))
    url, writer = db.url_with(*relay), db.session(db.url_with(*app))
    live, replayed = make_file(), make_file()
    writer.sql(
        "INSERT INTO baton.outbox (topic, key, type, payload) "
        "VALUES ('t', 'a', 'T', '1'), ('t', 'b', NULL, '2'), ('t', 'c', NULL, '3')"
    )
    good, mended, discarded = db.events()

    baton.drain(url, live, "--topic", "{type}", code=3)
    assert len(baton.parked(url, "list", "--json").ends().objects) == 2
    assert mended.id in baton.parked(url, "show", mended.row_id).ends().output
    assert baton.parked(url, "retry", "--json").ends().objects == [{"due": 2}]
    baton.parked(url, "discard", discarded.row_id).ends()
    baton.replay(url, replayed, "--key", "a").ends()
    assert_exactly_once(replayed.read(), [good])

    process = baton.run(url, live, "--retention", "0s")
    wait_until_parked(db, [])
    wait_until(lambda: db.row_ids() == [], "clean-up")
    process.stop()
    assert_exactly_once(live.read(), [good, mended])
    baton("forget", "default", "--from", url).ends()
    assert not any("denied" in process.log for process in baton.processes)
