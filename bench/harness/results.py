"""Measured figures, by scenario and relay."""

from dataclasses import dataclass, field
from statistics import median

# A figure's name ends in its unit.
Figures = dict[str, float]


@dataclass
class Result:
    scenario: str
    relay: str
    runs: list[Figures] = field(default_factory=list)
    error: str | None = None

    def medians(self) -> Figures:
        """One run that failed to verify voids them all."""
        if self.error or not self.runs:
            return {}
        return {name: median(run[name] for run in self.runs) for name in self.runs[0]}


class Results(list[Result]):
    def figure(self, scenario: str, name: str, relay: str = "baton") -> float | None:
        for result in self:
            if (result.scenario, result.relay) == (scenario, relay):
                return result.medians().get(name)
        return None
