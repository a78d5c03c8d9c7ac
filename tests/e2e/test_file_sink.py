"""What is particular to files and stdout."""

import subprocess

from support.audit import assert_exactly_once
from support.file import parse_line


def test_torn_last_line_is_replaced(baton, db, file):
    events = db.fill(file.topic, 3)
    baton.drain(db, file)
    events += db.fill(file.topic, 3)
    with file.path.open("a") as output:
        output.write(f'{{"id":"{events[3].id}","topic":"ord')
    baton.drain(db, file)
    assert_exactly_once(file.read(), events)


def test_someone_elses_last_line_is_kept(baton, db, file):
    file.path.write_text("notes without a line feed")
    event = db.insert(file.topic)
    baton.drain(db, file)
    notes, line = file.path.read_bytes().splitlines()
    assert notes == b"notes without a line feed"
    assert_exactly_once([parse_line(line)], [event])


def test_closed_pipe_fails_and_loses_nothing(baton, db, file):
    relay = baton.run(db, "stdout", stdout=subprocess.PIPE)
    relay.popen.stdout.close()
    events = db.fill(file.topic, 3)
    relay.fails(1, "Broken pipe")
    baton.drain(db, file)
    assert_exactly_once(file.read(), events)
