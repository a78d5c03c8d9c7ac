"""Other systems' outboxes."""


class Outbox:
    """A table that `baton init` has made for a layout, unless it was there already."""

    def __init__(self, baton, db, layout, table=None):
        self.baton, self.db, self.layout = baton, db, layout
        self.table = table or "outbox"
        self.settings = {"layout": layout} | ({"table": table} if table else {})
        self.flags = [f"--{name}={value}" for name, value in self.settings.items()]
        baton.init(db, *self.flags)

    def insert(self, **columns):
        statement = f"INSERT INTO {self.table} ({', '.join(columns)}) VALUES %s RETURNING id"
        return self.db.value(statement, tuple(columns.values()))

    def column(self, expression):
        return [row[0] for row in self.db.sql(f"SELECT {expression} FROM {self.table} ORDER BY id")]

    def drain(self, sink, *flags, code=0):
        return self.baton.drain(self.db, sink, *self.flags, *flags, code=code)

    def pipeline(self, to, **settings):
        return {"from": self.db, "to": to} | self.settings | settings

    def drain_to(self, to, code=0, **settings):
        """For what flags cannot say."""
        config = {"pipelines": [self.pipeline(to, **settings)]}
        return self.baton.run_file(config, "--drain").ends(code)


def set_properties(message):
    """The AMQP properties that a message has."""
    return {name: value for name, value in vars(message.native[1]).items() if value is not None}


def assert_partitioned_as_by_dotnet(topic):
    found = {record.key(): record.partition() for record in topic.read()}
    assert len(set(found.values())) > 1
    assert found == topic.partitions_by_default_client(found)
