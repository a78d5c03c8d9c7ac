"""Parking in modes mark and delete, where the row goes and the parked copy is all that is left."""

from dataclasses import replace

from support.audit import assert_exactly_once, ids
from support.parking import parked_ids, reasons, wait_until_parked
from support.tables import Jobs, in_both_modes
from support.waiting import wait_until

ODD = "'; DROP TABLE jobs; -- \\ \"$1\" $!2 :'outbox' {key} %s é€😀\n\t"


@in_both_modes
def test_parked_event_holds_its_key_through_a_restart(jobs, db, obstacle):
    bad = jobs.fill(obstacle.topic, 5, keys=1)
    good = jobs.fill(obstacle.open.topic, 20)
    jobs.drain(obstacle, code=3)
    assert (parked_ids(db), jobs.pending()) == (ids(bad), [])
    assert list(reasons(db)) == ids(bad[:1])
    assert_exactly_once(obstacle.open.read(), good)

    relay = jobs.run(obstacle)
    bad += jobs.fill(obstacle.topic, 5, keys=1)
    wait_until_parked(db, bad)
    obstacle.remove()
    bad += jobs.fill(obstacle.topic, 5, keys=1)
    jobs.command("parked", "retry").ends()
    obstacle.sink.wait_for(bad)
    relay.stop()
    assert_exactly_once(obstacle.sink.read(), bad)
    assert (parked_ids(db), jobs.pending()) == ([], [])
    assert jobs.row_ids("marks <> 1") == []


def test_mark_parked_gives_way_to_mark_on_delivery(jobs, db, obstacle):
    columns = {"mark_parked": "{status} = 'failed'"}
    delivered, discarded = (jobs.insert(obstacle.topic, key) for key in "ab")
    jobs.drain(obstacle, code=3, columns=columns)
    assert jobs.row_ids("status = 'failed'") == [delivered.row_id, discarded.row_id]
    jobs.command("parked", "discard", discarded.id).ends()
    obstacle.remove()
    jobs.drain(obstacle, columns=columns)
    assert_exactly_once(obstacle.sink.read(), [delivered])
    assert db.sql("SELECT status, marks FROM jobs ORDER BY id") == [("sent", 1), ("failed", 0)]


@in_both_modes
def test_rows_beyond_the_limit_stay_pending(jobs, db, obstacle):
    events = jobs.fill(obstacle.topic, 12, keys=1)
    jobs.run(obstacle, park_limit=5).wait_for_log("parking is full").stop()
    assert parked_ids(db) == ids(events[:5])
    assert jobs.pending() == [event.row_id for event in events[5:]]
    obstacle.remove()
    jobs.drain(obstacle, park_limit=5)
    assert_exactly_once(obstacle.sink.read(), events)


def test_parking_changes_nothing_about_an_event(jobs, db, make_file):
    bag = r'{ "z":"\u20ac\ud83d\ude00\u0000\"" ,"a": [1,' + '\n 2.50],"null":null, "":"" }'
    jobs.insert(ODD, ODD, headers=bag, payload=ODD)
    jobs.insert("t", "", payload_bytes=bytes(range(256)))
    jobs.insert("t", None, payload_bytes=b"")
    jobs.insert("t", payload="", created_at="1969-07-20 20:17:40.000001")
    jobs.insert("t", payload=None, headers="null")
    jobs.insert("t", payload="x" * (2 << 20))
    columns = {"message_id": "", "headers": {"row": "id", 'é"\\': "key", "at": "created_at"}}
    settings = {"columns": columns, "envelope": "cloudevents"}
    direct, parked = make_file(), make_file()
    jobs.drain(direct, **settings)
    assert direct.read()[0].headers["z"] == '€😀\0"'

    db.sql("UPDATE jobs SET status = 'new'")
    jobs.drain({"url": parked, "topic": "{type}"}, code=3, **settings)
    db.sql("DELETE FROM jobs")
    jobs.drain(parked, **settings)
    lines = [sorted(file.path.read_bytes().split(b"\n")) for file in (direct, parked)]
    assert len(lines[0]) == 7 and lines[0] == lines[1]


def test_header_that_the_databases_encoding_lacks_can_be_parked(baton, make_database, file):
    db = make_database("TEMPLATE template0 ENCODING LATIN1")
    baton.init(db)
    jobs = Jobs(baton, db)
    event = jobs.insert("t", "é", headers=r'{"é": "\u20ac\ud83d\ude00\n", "b": ["é"]}', payload="é")
    jobs.drain({"url": file, "topic": "{type}"}, code=3)
    jobs.drain(file)
    assert_exactly_once(file.read(), [event])
    assert file.read()[0].headers == {"é": "€😀\n", "b": '["é"]'}


def test_row_that_makes_no_sense_is_parked_and_can_be_corrected(jobs, db, file):
    bad = jobs.insert(file.topic, "a", headers='{"unfinished": ')
    held = jobs.insert(file.topic, "a")
    nameless = jobs.insert(None, "b")
    good = jobs.insert(file.topic, "b")
    for _ in range(2):
        jobs.drain(file, code=3)
    assert_exactly_once(file.read(), [good])
    assert parked_ids(db) == ids([bad, held, nameless])
    assert "column headers must hold a JSON object" in reasons(db)[bad.id]
    assert "topic is null" in reasons(db)[nameless.id]
    (shown,) = jobs.command("parked", "show", bad.id, "--json").ends().objects
    assert (shown["origin"], shown["headers"]) == ("1", {"headers": '{"unfinished": '})

    relay = jobs.run(file)
    db.sql(
        "UPDATE baton.parked SET faulty = false, payload = 'new', headers = %s WHERE origin = '1'",
        '{"a":"\\u20ac" }',
    )
    jobs.command("parked", "retry").ends()
    wait_until(lambda: parked_ids(db) == [nameless.id], "the corrected event to go")
    relay.stop()
    assert_exactly_once(file.read(), [good, replace(bad, payload=b"new"), held])
    assert file.read()[1].headers == {"a": "€"}
