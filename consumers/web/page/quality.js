// Each PMU's data quality, the worst first.

const MOST_QUALITY_ROWS = 100;

function showQuality(buses, state, overview) {
  const frames = Math.max(1, Math.round((overview.last_s - overview.first_s) * overview.rate_fps));
  const causes = Object.entries(state.bad_frames),
    sought = byId("quality-find").value.trim().toLowerCase();
  const bad = buses.map((_, bus) => causes.reduce((sum, [, counts]) => sum + counts[bus], 0));
  const found = buses.flatMap((name, bus) => (name.toLowerCase().includes(sought) ? [bus] : []));
  found.sort((one, other) => state.reporting[one] - state.reporting[other] || bad[other] - bad[one] || one - other);
  const reporting = state.reporting.reduce((sum, each) => sum + each, 0);
  setText(
    "quality-note",
    `${count(reporting)} of ${counted(buses.length, "PMU", "PMUs")} reporting${overview.finished ? " at the end" : ""}`,
  );
  setText("quality-now", overview.finished ? "At the end" : "Now");

  const rows = found.slice(0, MOST_QUALITY_ROWS).map((bus) => [
    buses[bus],
    state.labels?.[bus] >= 0 ? String(state.labels[bus]) : "–",
    state.reporting[bus] ? "reporting" : "no data",
    percent(Math.floor(1e4 * Math.max(0, 1 - bad[bus] / frames)) / 1e4, 2), // rounded down, so that 100% means all
    causes.flatMap(([cause, counts]) => (counts[bus] ? [`${count(counts[bus])} ${words(cause)}`] : [])).join(", "),
  ]);
  const key = JSON.stringify([rows, found.length]);
  if (key === showQuality.key) return;
  showQuality.key = key;
  const cell = (text, column) =>
    el("td", { className: column === 3 ? "number" : column === 2 && text === "no data" ? "bad" : "" }, text);
  const rest =
    found.length > rows.length
      ? `and ${count(found.length - rows.length)} more, none worse; use Find`
      : found.length
        ? ""
        : "No bus has that name.";
  byId("quality").replaceChildren(
    ...rows.map((row) => el("tr", {}, ...row.map(cell))),
    ...(rest ? [el("tr", {}, el("td", { colSpan: 5, className: "note" }, rest))] : []),
  );
}
