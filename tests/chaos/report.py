"""The results, as data and as text."""

from bisect import bisect
from collections import Counter
from statistics import median

from audit import FAILURES


def spread(values):
    values = values or [0]
    picks = {"min": min, "median": median, "max": max}
    return {name: round(pick(values), 1) for name, pick in picks.items()}


def describe_faults(blows):
    def overlaps(blow):
        return any(b is not blow and b.began < blow.healed and blow.began < b.healed for b in blows)

    return {
        "inflicted": len(blows),
        "overlapping": sum(map(overlaps, blows)),
        "by_kind": dict(sorted(Counter(blow.kind for blow in blows).items())),
    }


def describe_flow(blows, arrival_times):
    times = sorted(arrival_times)

    def since_last_on_target(blow):
        earlier = [b.healed for b in blows if b.target == blow.target and b.began < blow.began]
        return bisect(times, blow.began) - bisect(times, max(earlier, default=0))

    return {
        "events_between_faults_of_a_target": spread([since_last_on_target(b) for b in blows]),
        "seconds_from_healing_to_a_fresh_event": spread([b.flowed - b.healed for b in blows]),
        "longest_silence_s": round(max((b - a for a, b in zip(times, times[1:])), default=0), 1),
    }


def describe_events(audit, retained, parked):
    return {
        "written": len(audit.ledger),
        "rolled_back": len(audit.rolled_back),
        "orphaned_by_failover": len(audit.orphans),
        "cleaned_up": len(audit.ledger) - retained,
        "parked": len(parked),
    }


def describe_verdicts(verdicts):
    return {
        place: {name: len(tags) for name, tags in vars(verdict).items()}
        for place, verdict in verdicts.items()
    }


def find_problems(audit, verdicts, parked):
    lists = {"parked": parked, "commits that the database lost": audit.vanished}
    for place, verdict in verdicts.items():
        lists |= {f"{name} in the {place}": getattr(verdict, name) for name in FAILURES}
    return [f"{len(found)} {name}, such as {found[:5]}" for name, found in lists.items() if found]


def show(results, indent=""):
    for name, value in results.items():
        label = indent + name.replace("_", " ")
        if isinstance(value, list):
            for item in value:
                print(f"{label}: {item}")
        elif not isinstance(value, dict):
            print(f"{label:42} {value}")
        elif "median" in value:
            print(f"{label:42} {', '.join(f'{k} {v}' for k, v in value.items())}")
        else:
            print(label)
            show(value, indent + "  ")
