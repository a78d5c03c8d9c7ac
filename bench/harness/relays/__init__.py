"""The relays that can be measured, by name."""

from collections.abc import Callable

from ..rig import Rig
from .base import Relay
from .baton import Baton
from .debezium import Debezium

RELAYS: dict[str, Callable[[Rig], Relay]] = {"baton": Baton, "debezium": Debezium}
