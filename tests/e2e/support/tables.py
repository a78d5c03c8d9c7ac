"""An application's own outbox, read through a column mapping."""

import pytest

from support.load import Load
from support.waiting import wait_until

DEFINITION = """
CREATE TABLE public.jobs (
    id bigserial PRIMARY KEY,
    message_id uuid NOT NULL DEFAULT gen_random_uuid(),
    topic text,
    key text,
    type text,
    headers text,
    payload text,
    payload_bytes bytea,
    created_at timestamptz DEFAULT now(),
    status text NOT NULL DEFAULT 'new',
    marks integer NOT NULL DEFAULT 0
);
CREATE INDEX ON jobs (id) WHERE status = 'new'
"""
COLUMNS = {
    "id": "id",
    "message_id": "message_id",
    "topic": "topic",
    "key": "key",
    "type": "type",
    "time": "created_at",
    "headers_from": "headers",
    "payload": "payload",
    "payload_bytes": "payload_bytes",
    "pending": "{status} = 'new'",
    "mark": "{status} = 'sent', {marks} = {marks} + 1",
}


class Table:
    """Keyword arguments are settings, among which `columns` adds to the table's own mapping."""

    def __init__(self, baton, db, name, columns, mode="mark"):
        self.baton, self.db, self.name, self.columns, self.mode = baton, db, name, columns, mode

    def config(self, sink="stdout", url=None, columns=None, **settings):
        pipeline = {"from": url or self.db, "to": sink, "table": self.name, "mode": self.mode}
        return {"pipelines": [pipeline | {"columns": self.columns | (columns or {})} | settings]}

    def command(self, *arguments, **settings):
        return self.baton(*arguments, "-c", self.baton.write_file(self.config(**settings)))

    def run(self, sink, *flags, **settings):
        return self.baton.run_file(self.config(sink, **settings), *flags)

    def drain(self, sink, code=0, **settings):
        return self.run(sink, "--drain", **settings).ends(code)


class Jobs(Table):
    """Makes a table whose columns are named like those of baton's own outbox."""

    def __init__(self, baton, db, mode="mark"):
        super().__init__(baton, db, "jobs", COLUMNS, mode)
        db.sql(DEFINITION)

    def insert(self, topic, key="k", session=None, **columns):
        return (session or self.db).insert(topic, key, table=self.name, **columns)

    def fill(self, topic, count, **options):
        return self.db.fill(topic, count, table=self.name, **options)

    def load(self, topic, **options):
        return Load(self.db, topic, table=self.name, **options)

    def row_ids(self, condition="true"):
        return [row[0] for row in self.db.sql(f"SELECT id FROM jobs WHERE {condition} ORDER BY id")]

    def pending(self):
        return self.row_ids("status = 'new'")

    def wait_until_done(self):
        wait_until(lambda: not self.pending(), "all rows to be marked or deleted")


in_both_modes = pytest.mark.parametrize("jobs", ["mark", "delete"], indirect=True)
