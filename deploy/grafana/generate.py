"""Writes the two dashboards in ./dashboards. Edit them here, and run this with the test extra installed."""

from pathlib import Path

from grafana_foundation_sdk.builders import bargauge, dashboard, prometheus, stat, statetimeline, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BarGaugeDisplayMode, DataSourceRef, VizOrientation
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, FieldColorModeId, VariableRefresh

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
EVENT_COLOURS = {
    "sag|swell": "#D55E00",
    "step": "#E69F00",
    "regrouping": "#0072B2",
    "frequency|oscillation|islanding|angle_limit": "#CC79A7",
}


def of(metric, more=""):
    return f'phasorwatch_{metric}{{stream="$stream"{more}}}'


def panel(kind, title, queries, unit="none", width=12, height=8, about=None):
    """queries map a legend to its PromQL."""
    built = kind.Panel().title(title).datasource(SOURCE).unit(unit).span(width).height(height)
    if kind is not timeseries:  # by default anything over 80 turns red
        built.color_scheme(dashboard.FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
    for letter, (legend, expression) in zip("ABCDEF", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        built.with_target(query.instant() if kind in (stat, bargauge) else query.range())
    return built.description(about) if about else built


def figure(title, expression, unit="none", about=None):
    return panel(stat, title, {title: expression}, unit, 4, 4, about)


def ranking(title, legend, expression, unit="none", about=None):
    built = panel(bargauge, title, {legend: f"sort_desc({expression})"}, unit, 8, 9, about)
    return built.orientation(VizOrientation.HORIZONTAL).display_mode(BarGaugeDisplayMode.BASIC).min(0)


def board(uid, title, panels):
    streams = (
        dashboard.QueryVariable("stream").datasource(SOURCE).query("label_values(phasorwatch_frames_total, stream)")
    )
    built = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["phasorwatch"])
        .timezone("utc")
        .refresh("5s")
        .time("now-30m", "now")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(streams.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED))
    )
    for each in panels:
        built.with_panel(each)
    return built


def grid():
    sags = of("events_total", ', kind="sag"')
    built = board(
        "phasorwatch-grid",
        "phasorwatch: grid",
        [
            figure("Age of the data", f"time() - max({of('last_data_timestamp_seconds')})", "s"),
            figure("Sags in this range", f"round(sum(increase({sags}[$__range])))"),
            figure("Latest sag fell to", f"min({of('last_sag_min_voltage_ratio')})", "percentunit"),
            figure("Open events", f"sum({of('open_events')})"),
            figure("Areas", f"max({of('clusters')})"),
            figure("Areas converged", f"max({of('converged')})", "bool_yes_no"),
            panel(
                timeseries,
                "Voltage deviation",
                {
                    "largest": f"max({of('deviation_max')})",
                    "median threshold": f"quantile(0.5, {of('bus_deviation_threshold')})",
                },
                about="The largest ΔV of the last 30 to 60 s. A 10% dip on one phase is 0.033.",
            ),
            panel(
                timeseries,
                "Deviation at the ten worst buses",
                {"{{bus}}": f"topk(10, max by (bus) ({of('bus_deviation_max')}))"},
            ),
            panel(
                timeseries,
                "Events in 5 minutes",
                {"{{kind}}": f"round(sum by (kind) (increase({of('events_total')}[5m])))"},
            ),
            panel(
                timeseries,
                "Convergence of the areas",
                {name: f"max({of(name)})" for name in ("r_pos", "r_pos_split", "silhouette")},
                about="r_pos compares consecutive windows and is high even on noise; r_pos_split is not.",
            )
            .min(0)
            .max(1),
            panel(timeseries, "Frequency", {"system": f"max({of('frequency_hertz')})"}, "hertz", 8).decimals(3),
            panel(
                timeseries,
                "Rate of change of frequency (Hz/s)",
                {"steepest": f"max({of('rocof_hertz_per_second')})"},
                width=8,
            ),
            panel(
                timeseries,
                "Angles between areas",
                {"{{from_area}} to {{to_area}}": f"max by (from_area, to_area) ({of('area_angle_degrees')})"},
                "degree",
                8,
            ),
            panel(
                timeseries,
                "Amplitude of the dominant mode",
                {"widest bus": f"max({of('mode_amplitude_degrees')})"},
                "degree",
                8,
                4,
            ),
            figure("Latest mode", f"max({of('mode_frequency_hertz')})", "hertz"),
            figure("Its damping", f"max({of('mode_damping_ratio')})", "percentunit"),
            figure("Latest frequency event", f"max({of('last_frequency_extreme_hertz')})", "hertz").decimals(3),
            figure("Buses in islands", f"max({of('islanded_buses')})"),
            ranking(
                "Critical buses",
                "{{bus}} (area {{area}})",
                f"max by (bus, area) ({of('critical_bus_explained_ratio')})",
                "percentunit",
                "Each area's pilot bus, by the share of the grid's motion that it explains.",
            ),
            ranking(
                "Closest areas",
                "{{from_area}} and {{to_area}}",
                f"topk(10, max by (from_area, to_area) ({of('area_coupling')}))",
            ),
            ranking(
                "Fault types in this range",
                "{{type}}",
                f"round(sum by (type) (increase({of('faults_total')}[$__range])))",
            ),
            panel(
                statetimeline, "Area of each bus", {"{{bus}}": f"max by (bus) ({of('bus_area')})"}, width=24, height=18
            ).color_scheme(dashboard.FieldColor().mode(FieldColorModeId.CONTINUOUS_BL_YL_RD)),
        ],
    )
    for kinds, colour in EVENT_COLOURS.items():
        last = of("last_event_timestamp_seconds", f', kind=~"{kinds}"')
        annotation = (
            dashboard.AnnotationQuery()
            .name(kinds.replace("|", " or "))
            .datasource(SOURCE)
            .enable(True)
            .icon_color(colour)
        )
        built.annotation(
            annotation.expr(f"1000 * max by (kind) ({last})")
            .title_format("{{kind}}")
            .use_value_for_time(True)
            .step("5s")
        )
    return built


def pipeline():
    def rate(metric):
        return f"rate(phasorwatch_{metric}[$__rate_interval])"

    troubles = ("corrupt_records", "lost_records", "refused_blocks", "save_failures", "rollbacks", "analysis_failures")
    return board(
        "phasorwatch-pipeline",
        "phasorwatch: pipeline",
        [
            figure("Workers healthy", "sum(phasorwatch_healthy)"),
            figure("Workers unhealthy", "count(phasorwatch_healthy) - sum(phasorwatch_healthy)"),
            figure("Streams", "count(count by (stream) (phasorwatch_frames_total))"),
            figure("Buses reporting", f"max({of('buses_reporting')} / {of('buses')})", "percentunit"),
            figure(
                "Live",
                f"1 - max({of('replay')})",
                "bool_yes_no",
                "No for a replay or a simulation, which pages nobody.",
            ),
            figure("Age of the data", f"time() - max({of('last_data_timestamp_seconds')})", "s"),
            panel(timeseries, "Frames a second", {"{{stream}}": f"sum by (stream) ({rate('frames_total')})"}, width=8),
            panel(timeseries, "Lag, in records", {"{{instance}}": "phasorwatch_lag_records"}, width=8),
            panel(
                timeseries,
                "Latency from measurement to analysis",
                {"{{stream}}": "phasorwatch_last_data_timestamp_seconds - phasorwatch_last_frame_timestamp_seconds"},
                "s",
                8,
                about="It includes any clock error, and for a replay, the age of the recording.",
            ),
            panel(
                timeseries,
                "Time to process a block",
                {"{{instance}}": f"{rate('processing_seconds_total')} / {rate('blocks_total')}"},
                "s",
                8,
            ),
            panel(timeseries, "Processor", {"{{instance}}": rate("process_cpu_seconds_total")}, "percentunit", 8),
            panel(timeseries, "Memory", {"{{instance}}": "phasorwatch_process_resident_memory_bytes"}, "bytes", 8),
            panel(
                timeseries,
                "Masked frames a second",
                {"{{cause}}": f"sum by (cause) (rate({of('bad_frames_total')}[$__rate_interval]))"},
                width=8,
            ),
            ranking(
                "Worst PMUs: masked frames in this range",
                "{{bus}}",
                f"topk(10, sum by (bus) (increase({of('bus_bad_frames_total')}[$__range])))",
            ).height(8),
            panel(
                timeseries,
                "Trouble in 5 minutes",
                {name.replace("_", " "): f"sum(increase(phasorwatch_{name}_total[5m]))" for name in troubles},
                width=8,
            ),
        ],
    )


def dashboards():
    encoder = JSONEncoder(sort_keys=True, indent=1)
    return {f"{make.__name__}.json": encoder.encode(make().build()) + "\n" for make in (grid, pipeline)}


if __name__ == "__main__":
    for name, text in dashboards().items():
        (Path(__file__).parent / "dashboards" / name).write_text(text)
