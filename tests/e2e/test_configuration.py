"""The YAML file, and secrets."""

import re
from dataclasses import replace

from support.audit import assert_at_least_once, assert_exactly_once
from support.marks import on_sinks
from support.names import unique
from support.services import ROOT


def test_pipelines_own_value_wins_over_the_default(baton, db, make_file):
    inherits, overrides = make_file(), make_file()
    event = db.insert("orders")
    pipelines = [
        {"name": "inherits", "to": inherits},
        {"name": "overrides", "to": overrides, "start": "oldest", "retention": "90m"},
    ]
    defaults = {"from": db, "start": "now", "retention": "3d"}
    baton.run_file({"defaults": defaults, "pipelines": pipelines}, "--drain").ends()
    assert inherits.read() == []
    assert_exactly_once(overrides.read(), [event])
    assert db.sql("SELECT extract(epoch FROM retention) FROM baton.pipelines ORDER BY name") == [
        (3 * 86400,),
        (90 * 60,),
    ]


def test_file_may_have_a_bom_crlf_and_upper_case(baton, db, file):
    event = db.insert(file.topic)
    lines = ["PIPELINES:", "  - Name: Mixed", f"    FROM: {db.url}", f"    To: {file.url}"]
    lines += ["    START: OLDEST", "    Poll_Interval: 10ms", ""]
    baton.run_file("\ufeff" + "\r\n".join(lines), "--drain").ends()
    assert_exactly_once(file.read(), [event])
    assert db.sql("SELECT name FROM baton.pipelines") == [("Mixed",)]


def test_references_expand_once_and_can_be_escaped(baton, db, file, tmp_path):
    (tmp_path / "part").write_text("from file\r\n\n")
    baton.environment |= {"SOURCE": db.url, "PART": "${UNSET}"}
    name = "${PART}, ${file:part}, $${PART}"
    config = {"pipelines": [{"name": name, "from": "${SOURCE}", "to": file}]}
    baton.run_file(config, "--drain").ends()
    assert db.sql("SELECT name FROM baton.pipelines") == [("${UNSET}, from file, ${PART}",)]


def test_database_password_is_read_again_at_each_connect(baton, db, db_proxy, file, make_role):
    user, password = make_role()
    db.sql(f"ALTER ROLE {user} SUPERUSER")
    secret = baton.directory / "secret"
    secret.write_text(f"{password}\n")
    url = db.url_with(user, "outdated", port=db_proxy.port)
    relay = baton.run(url, file, "--password", f"${{file:{secret}}}")
    events = [db.insert(file.topic)]
    file.wait_for(events)

    rotated = unique("p@ss/w?rd% #")
    baton.secrets.add(rotated)
    db.sql(f"ALTER ROLE {user} PASSWORD %s", rotated)
    db_proxy.cut()
    relay.wait_for_log("password authentication failed")
    secret.write_text(f"{rotated}\n")
    events.append(db.insert(file.topic))
    assert_at_least_once(file.wait_for(events), events)


@on_sinks("rabbitmq")
def test_broker_password_is_read_again_at_each_connect(baton, db, sink, sink_proxy):
    secret = baton.directory / "secret"
    secret.write_text(sink.server.password)
    relay = baton.run(db, sink_proxy.url.replace(sink.server.password, f"${{file:{secret}}}"))
    events = [db.insert(sink.topic)]
    sink.wait_for(events)

    secret.write_text("outdated")
    sink_proxy.cut()
    relay.wait_for_log("ACCESS_REFUSED")
    secret.write_text(sink.server.password)
    events.append(db.insert(sink.topic))
    assert_at_least_once(sink.wait_for(events), events)


def test_broker_password_setting_wins_over_the_url(baton, db, queue):
    event = db.insert(queue.topic)
    password = queue.server.password
    sink = {"url": queue.url.replace(password, "outdated"), "password": password}
    baton.run_file({"pipelines": [{"from": db, "to": [sink]}]}, "--drain").ends()
    assert_exactly_once(queue.read(), [event])


def test_documented_example_works(baton, db, topic, make_queue, file):
    page = (ROOT / "docs/configuration.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", page, re.S)[1]
    queue = make_queue().bind("mail", "mail.welcome.sent")
    secret = baton.directory / "secret"
    secret.write_text(db.server.password)
    baton.environment["RABBITMQ_PASSWORD"] = queue.server.password
    for theirs, ours in {
        "postgres://relay@db/shop": db.url_with(password=""),
        "/run/secrets/postgres": str(secret),
        "amqp://relay:": "amqp://baton:",
        "@rabbit/": f"@127.0.0.1:{queue.server.port}/",
        "kafka://broker1:9092,broker2:9092": topic.url,
        "file:/var/lib/baton/events.jsonl": file.url,
    }.items():
        assert theirs in example
        example = example.replace(theirs, ours)
    assert set(re.findall(r"://(?:\S*@)?([^:/\s]+)", example)) == {"127.0.0.1"}

    mail = db.insert("mail.welcome", type="Sent")
    order = db.insert(topic.topic, "acme:order:1")
    baton.run_file(example, "--drain").ends()
    assert_exactly_once(queue.read(), [mail])
    assert_exactly_once(topic.read(), [replace(order, key="acme")])
    assert_exactly_once(file.read(), [mail, order])
