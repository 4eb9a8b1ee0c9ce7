"""Events and areas in words, for terminals and logs."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from phasorwatch.stream.events import DATA_KINDS, Kind
from phasorwatch.stream.text import listing


def by_severity(event: Mapping[str, Any]) -> tuple[bool, float]:
    """A sort key: grid events come before data events, wide-area alarms first, and then the deepest."""
    return event["kind"] in DATA_KINDS, -(event["deviation"] or (event["kind"] not in (*DATA_KINDS, Kind.REGROUPING)))


def event_line(event: Mapping[str, Any]) -> str:
    when = event["start"] or f"{event['offset_s']:.3f} s"
    length = (
        "ongoing"
        if event["ongoing"]
        else ""
        if event["duration_s"] is None
        else f"{event['duration_s']:,.{3 if event['duration_s'] < 10 else 0}f} s"
    )
    return f"{when:>24}  {event['kind']:<17} {length:>9}  {event_facts(event)}"


def event_facts(event: Mapping[str, Any]) -> str:
    facts = []
    if event["deviation"] is not None:
        rose = event["kind"] == "swell" or event["max_voltage_ratio"] - 1 > 2 * (1 - event["min_voltage_ratio"]) < 0.2
        facts.append(
            f"bus {listing([event['bus']])} to {event['max_voltage_ratio' if rose else 'min_voltage_ratio']:.1%}"
        )
        if event["fault_type"]:
            facts.append(f"{event['fault_type']} {event['phases'] or ''}".strip())
        if event["location"] != event["bus"] and event["location"]:
            facts.append(f"located at {listing([event['location']])}")
        if len(event["buses"]) > 1:
            facts.append(f"seen at {len(event['buses'])} buses")
        if event["likelihood"]:
            facts.append(f"likelihood {'under ' * event['likelihood_is_bound']}{event['likelihood']:.1g}")
        facts += [event["cause"].replace("_", " ")] if event.get("cause") else []
    elif event["kind"] == "regrouping":
        facts.append(f"{event['k_before']} areas to {event['k']}; moved: {listing(event['buses'], 6)}")
    elif event["kind"] == Kind.FREQUENCY:
        extreme = f"{event['extreme_hz']:.3f} Hz" if event["extreme_hz"] else f"{event['extreme_deviation_hz']:+.3f} Hz"
        facts += [f"to {extreme}", f"at up to {event['rocof_hz_s']:+.2g} Hz/s"]
        facts += [f"first at bus {listing([event['bus']])}"] if event["bus"] else []
    elif event["kind"] == Kind.OSCILLATION:
        facts.append(
            f"{event['frequency_hz']:.2f} Hz, damping {event['damping_ratio']:z.1%}, ±{event['amplitude_deg']:.2g}°"
        )
        by_area = all(event["area_groups"])
        sides = [listing(list(map(str, group)), 6) for group in event["area_groups" if by_area else "groups"]]
        facts.append(f"{'area' if by_area else 'bus'} {' against '.join(sides)}" if sides[1:] else "all buses together")
    elif event["kind"] == Kind.ISLANDING:
        facts.append(f"{event['difference_hz']:+.3f} Hz from the rest: bus {listing(event['buses'], 6)}")
    elif event["kind"] == Kind.ANGLE_LIMIT:
        one, other = (listing([bus]) for bus in event["buses"])
        facts.append(f"{event['angle_deg']:.1f}° from bus {one} to {other}, over the limit of {event['limit_deg']:g}°")
    else:
        facts.append(f"{event['cause'].replace('_', ' ')} at bus {listing(event['buses'], 6)}")
    return ", ".join(facts)


def area_lines(clustering: Mapping[str, Any]) -> list[str]:
    if clustering["k"] is None:
        return ["Areas: not known yet"]
    figures = ", ".join(
        f"{name} {clustering[name]:.2f}"
        for name in ("r_pos", "r_pos_split", "silhouette")
        if clustering[name] is not None
    )
    state = "converged" if clustering["converged"] else "not converged"
    members = defaultdict(list)
    for bus, area in clustering["labels"].items():
        members[area].append(bus)
    pilots = {each["area"]: f" (pilot {listing([each['pilot']])})" for each in clustering["areas"]}
    return [
        f"Areas: {clustering['k']}, {state} after {clustering['observations']:,} observations ({figures})",
        *(f"  area {area}{pilots.get(area, '')}: {listing(buses)}" for area, buses in sorted(members.items())),
        *([f"Critical buses: {listing(clustering['critical_buses'])}"] if clustering["critical_buses"] else []),
    ]
