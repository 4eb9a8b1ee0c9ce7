"""The commands and their options, as data. Importing this loads nothing heavy, so --help is quick."""

from dataclasses import fields
from pathlib import Path

from phasorwatch.cli.meters import days, households, power_factor
from phasorwatch.cli.options import JSON, SEED, TIMES, Command, Option, choice, flag, number
from phasorwatch.stream.settings import Settings

ANALYSIS = tuple(
    Option(each.name, each.metadata["help"], number(*(*each.metadata["range"], each.type is int)), each.default)
    if "range" in each.metadata
    else Option(each.name, each.metadata["help"], default=(), metavar="BUS:BUS[=DEG]", many=True)
    for each in fields(Settings)
)
KNOWLEDGE = (
    Option("grid", "pandapower case or network file, for locating faults", metavar="CASE"),
    Option("baseline", "normal operation, as written by the baseline command", Path, metavar="FILE"),
    Option("model", "fault tree, as written by the train command", Path, metavar="FILE"),
)
READING = (
    Option("map", "channel map, as written by inspect --write-map", Path, metavar="FILE"),
    Option("rate", "frames/s, for a table whose time stamps are absent or too coarse", number(0), metavar="FPS"),
    *TIMES,
    Option("wait_s", "how long live frames wait for a slow PMU", number(0, 9), 0.5, "S"),
)
KAFKA = (
    Option("kafka", "Kafka brokers, as HOST:PORT,HOST:PORT", metavar="HOSTS"),
    Option("topic", "topic of the blocks; created if absent", default="phasorwatch.blocks", metavar="NAME"),
    Option("partitions", "partitions of a topic that is created", number(1, 10_000, whole=True), 12, "N"),
    Option("kafka_tls", "connect with TLS, trusting the system's authorities", flag, False),
    Option("kafka_ca_file", "connect with TLS, trusting this authority", metavar="FILE"),
    Option("kafka_cert_file", "client certificate", metavar="FILE"),
    Option("kafka_key_file", "its key", metavar="FILE"),
    Option("kafka_user", "SASL user; the password is PHASORWATCH_KAFKA_PASSWORD, or in a file", metavar="NAME"),
    Option("kafka_password_file", "file that holds the SASL password", Path, metavar="FILE"),
    Option(
        "kafka_mechanism", "SASL mechanism", choice("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"), "SCRAM-SHA-512", "NAME"
    ),
)
_STREAM = Option("stream", "name of the stream", default="grid", metavar="NAME")
_SPEED = Option("speed", "multiple of real time; 0 is as fast as possible", number(0), 1.0)
_BLOCK = Option(
    "block_s", "seconds of data in a block; by default 0.1 in real time and up to 1", number(0.001, 60), metavar="S"
)
_DURATION = Option("duration", "stop after so many seconds of data", number(0.001), metavar="S")
_STATE = Option("state", "folder for events and checkpoints", Path, metavar="DIR")
_DAEMON = (
    Option("listen", "address of the HTTP endpoints", default="127.0.0.1:9718", metavar="HOST:PORT"),
    _STATE,
    Option("stale_s", "health fails when no data has come for this long", number(0.1), 15.0, "S"),
    Option("keep_days", "how long stored events are kept", number(0.001), 400.0, "DAYS"),
    Option("keep_waveform_days", "how long their waveforms are kept", number(0), 30.0, "DAYS"),
)
_SOURCES = {
    "dest": "sources",
    "metavar": "SOURCE",
    "nargs": "+",
    "help": "files, folders, globs, or tcp:// and udp:// addresses",
}
_CASE = {"dest": "case", "metavar": "CASE", "help": "such as case39 or case300, or a pandapower .json or .xlsx file"}
_SCENARIO = (
    Option("rate", "frames/s", number(10, 120), 30.0, "FPS"),
    SEED,
    Option("nominal_hz", "50 or 60; by default the case's own", number(50, 60), metavar="HZ"),
    Option("offset_hz", "how far the mean frequency is from nominal", number(-2, 2), -0.02, "HZ"),
    Option("load_spread", "standard deviation of each load, as a share of it", number(0, 0.2), 0.01),
    Option("load_memory_s", "time constant with which loads wander", number(0.001), 5.0, "S"),
    Option("noise", "standard deviation of each phasor, in per unit and radians", number(0, 0.05), 0.0005),
    Option("coverage", "share of the buses that have a PMU", number(0.0001, 1), 1.0),
    Option(
        "event",
        "one incident, such as fault,at=10,bus=16,type=SLG or trip,at=60,bus=16,to=17",
        default=(),
        metavar="SPEC",
        many=True,
    ),
    Option(
        "every",
        "random incidents, as KIND=SECONDS; with no --event or --every, fault=30",
        default=(),
        metavar="KIND=S",
        many=True,
    ),
    Option("quiet", "no incidents but those that are listed", flag, False),
)
_GROUP = Option(
    "group", "share the streams with other workers of this name, with checkpoints and events in Kafka", metavar="NAME"
)
_MONITOR = {
    "options": (*_DAEMON, _SPEED, _STREAM),
    "analysis": KNOWLEDGE + ANALYSIS,
    "reading": READING,
    "Kafka": (*KAFKA, _GROUP),
}
_REPORT = Option("report", "write the results as one web page that needs nothing else", Path, metavar="FILE.html")
_BACKFILL = (
    Option(
        "openmetrics",
        "write the metrics with the archive's own times, for backfilling Prometheus",
        Path,
        metavar="FILE",
    ),
    Option("openmetrics_step_s", "time between their samples", number(1, 3600), 15.0, "S"),
)

_TIE_LINES = Option(
    "tie_lines", "such as 25-26,17-18; by default the lines between the case's areas, or areas found", metavar="LINES"
)
_ZONES = Option("k", "number of zones; by default the best silhouette decides", number(2, 200, whole=True), metavar="N")

GROUPS = {"meters": "smart meters: household clusters, representative days and power-factor forecasts"}
COMMANDS = {
    "demo": Command(
        "monitor a simulated IEEE 39 grid with disturbances, in one process",
        {"options": (*_DAEMON, _SPEED, _DURATION), "analysis": KNOWLEDGE + ANALYSIS},
    ),
    "simulate": Command(
        "make PMU data for a pandapower case",
        {
            "output": (
                Option("out", "write a .csv or .parquet table", Path, metavar="FILE"),
                Option("serve", "serve C37.118 at tcp://HOST:PORT or udp://HOST:PORT", metavar="URL"),
                Option("truth", "write what was injected, as JSON", Path, metavar="FILE"),
                Option(
                    "duration",
                    "seconds of data; by default 60 for --out, and otherwise for ever",
                    number(0.001),
                    metavar="S",
                ),
                Option(
                    "speed",
                    "multiple of real time; by default 0 (flat out) for --kafka with a duration, else 1",
                    number(0),
                ),
                _BLOCK,
                _STREAM,
            ),
            "scenario": _SCENARIO,
            "Kafka": KAFKA,
        },
        _CASE,
    ),
    "replay": Command(
        "publish recordings or live PMUs to Kafka",
        {"options": (_SPEED, _BLOCK, _STREAM, _DURATION), "reading": READING, "Kafka": KAFKA},
        _SOURCES,
    ),
    "monitor": Command("run the daemon on Kafka, on live PMUs or on files", _MONITOR, {**_SOURCES, "nargs": "*"}),
    "analyze": Command(
        "monitor recordings at full speed, then summarise",
        {
            "options": (JSON, _REPORT, _STREAM, _DURATION, *_BACKFILL),
            "analysis": KNOWLEDGE + ANALYSIS,
            "reading": READING,
        },
        _SOURCES,
    ),
    "inspect": Command(
        "show what is understood of recordings",
        {
            "options": (JSON, Option("write_map", "write a channel map to edit", Path, metavar="FILE"), _DURATION),
            "reading": READING,
        },
        _SOURCES,
    ),
    "baseline": Command(
        "learn normal operation from an archive",
        {
            "options": (
                Option("out", "where to write the baseline", Path, metavar="FILE"),
                Option("plot", "where to draw its distribution; by default beside it, as .png", Path, metavar="FILE"),
                Option(
                    "scheduler", "address of a Dask scheduler; by default the local cores are used", metavar="ADDRESS"
                ),
                JSON,
            ),
            "analysis": ANALYSIS,
            "reading": READING,
        },
        {**_SOURCES, "metavar": "FILE", "help": "files, folders or globs; earlier baselines are added in"},
    ),
    "train": Command(
        "train the fault tree, on simulated faults or on labelled events",
        {"options": (Option("out", "where to write the model", Path, metavar="FILE.json"), SEED, JSON)},
        {
            "dest": "labelled",
            "metavar": "FILE",
            "nargs": "?",
            "help": "a table like that of events --csv, with fault_type corrected",
        },
    ),
    "zones": Command(
        "group a network's buses into zones, and build its equivalent",
        {
            "options": (
                JSON,
                _TIE_LINES,
                _ZONES,
                Option("max_error", "take the fewest zones with this net flow error", number(0), metavar="PERCENT"),
                Option("max_k", "most zones that the silhouette may choose", number(2, 200, whole=True), 10, "N"),
                Option(
                    "equivalent",
                    "fitted shift factors, or the paper's merged lines",
                    choice("fitted", "paper"),
                    "fitted",
                    "fitted|paper",
                ),
                Option("ac", "also fit and test it on AC power flows", flag, False),
                Option("out", "write the reduced network for pandapower", Path, metavar="FILE.json"),
                Option("plot", "draw the zones and their graph, as .png, .svg or .pdf", Path, metavar="FILE"),
                SEED,
            )
        },
        _CASE,
    ),
    "topology": Command(
        "identify the lines and zones from measured angles and injections",
        {
            "options": (
                JSON,
                _TIE_LINES,
                _ZONES,
                SEED,
                Option("base_mva", "base of the per-unit susceptances", number(0.000001), 100.0, "MVA"),
                Option("window_s", "length of one observation; by default it is chosen", number(0.001), metavar="S"),
                _DURATION,
            ),
            "reading": READING,
        },
        {**_SOURCES, "metavar": "FILE"},
    ),
    "reproduce": Command(
        "run the k-means++ paper's case study again",
        {"options": (Option("folder", "where to write its tables and plots", Path, Path("study"), "DIR"), SEED, JSON)},
        {"dest": "cases", "metavar": "CASE", "nargs": "*", "help": "case39 or case300; by default both"},
    ),
    "meters households": households.COMMAND,
    "meters days": days.COMMAND,
    "meters power-factor": power_factor.COMMAND,
    "config": Command(
        "check a config file, and print the monitor's settings in force", {**_MONITOR, "output": (JSON,)}
    ),
    "events": Command(
        "list stored events",
        {
            "options": (
                _STATE,
                JSON,
                Option("csv", "print CSV", flag, False),
                Option("stream", "only this stream", metavar="NAME"),
                Option("kind", "only this kind; may be repeated", default=(), metavar="KIND", many=True),
                Option("last", "only the latest N", number(1, 10**9, whole=True), metavar="N"),
                Option("waveform", "write this event's waveforms as a native table, to --out", metavar="ID"),
                Option("out", "a .csv or .parquet file", Path, metavar="FILE"),
            )
        },
    ),
}
