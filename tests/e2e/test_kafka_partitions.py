"""Events that name their own Kafka partition."""

from support.names import unique


def test_a_missing_partition_parks_the_later_events_of_its_key_and_no_earlier(
    baton, empty_db, make_topic
):
    topic = make_topic(name=unique("outbox.event.Order"), raw=True).create()
    empty_db.sql(
        "CREATE TABLE outbox (id bigint PRIMARY KEY, aggregatetype text, aggregateid text,"
        " payload text, part integer)"
    )
    # Row 100 meets cold partitions, and row 1502 warm ones.
    empty_db.sql(
        "INSERT INTO outbox SELECT n, %s, mod(n, 3), n,"
        " CASE WHEN n IN (100, 1502) THEN 7 ELSE mod(n, 3) END FROM generate_series(1, 2000) n",
        topic.topic.removeprefix("outbox.event."),
    )
    flags = ["--layout=debezium", "--mode=delete"]
    baton.init(empty_db, *flags)
    baton.drain(empty_db, topic, *flags, "--debezium-fields=part:partition", code=3)

    sent = {}
    for record in topic.read():
        sent.setdefault(record.partition(), []).append(int(record.value()))
    assert sent == {0: [*range(3, 2001, 3)], 1: [*range(1, 100, 3)], 2: [*range(2, 1502, 3)]}
    parked = empty_db.sql("SELECT payload::int, reason IS NOT NULL FROM baton.parked ORDER BY 1")
    expected = sorted([*range(100, 2001, 3), *range(1502, 2001, 3)])
    assert parked == [(n, n in (100, 1502)) for n in expected]
