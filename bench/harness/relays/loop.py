"""A lock, select, publish, mark loop: tools/polling_loop.c."""

from collections.abc import Iterator
from contextlib import contextmanager

from .. import pending
from ..commands import Daemon, daemon
from .baton_foreign import PollingBaton

BATCH_ROWS = 1000


class Loop(PollingBaton):
    """It gets the table, the index and the metering that baton gets."""

    @contextmanager
    def _run(self, url: str, *arguments: str) -> Iterator[Daemon]:
        # It starts from the lowest id each time. A cursor would pass rows that commit late, and
        # send later events of their keys first.
        select = (
            f"SELECT id, message_id::text, topic, key, type, payload FROM {self.outbox.table}"
            f" WHERE {self._mode.pending} ORDER BY id LIMIT {BATCH_ROWS} FOR UPDATE"
        )
        command = [self.rig.tool_path("polling_loop"), self._source, url.removeprefix("kafka://")]
        command += [pending.SESSION_SETTINGS, select, f"{self._mode.statement} WHERE id = ANY ($1)"]
        with daemon(command, self.rig.logs / "loop.log") as child:
            yield child
