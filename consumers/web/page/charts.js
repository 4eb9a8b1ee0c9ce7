// uPlot, set up the one way that this page uses it.

const AXIS = {
  stroke: FAINT,
  font: "12px system-ui, sans-serif",
  labelFont: "12px system-ui, sans-serif",
  labelSize: 18,
  grid: { stroke: "#edf0f3", width: 1 },
  ticks: { stroke: "#dde2e8", width: 1, size: 4 },
};
// By the spacing of the ticks: their own text, and what is added where the year, month or day changes.
const UTC_TICKS = [
  [86400 * 28, "{YYYY}-{MM}", null, null, null, null, null, null, 1],
  [86400, "{YYYY}-{MM}-{DD}", null, null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{YYYY}-{MM}-{DD}", null, "\n{YYYY}-{MM}-{DD}", null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", "\n{YYYY}-{MM}-{DD}", null, "\n{YYYY}-{MM}-{DD}", null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}.{fff}", "\n{YYYY}-{MM}-{DD}", null, "\n{YYYY}-{MM}-{DD}", null, null, null, 1],
];

/** The options for an x axis that is the stream's own time. */
function timeAxis(dated) {
  return {
    tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
    scale: { time: dated },
    axis: {
      ...AXIS,
      space: (_, __, low, high) => (high - low < 10 ? 95 : innerWidth < 600 ? 58 : 80),
      size: dated ? 38 : 26,
      label: dated ? "Time (UTC)" : "Elapsed time (s)",
      ...(dated && { values: UTC_TICKS }),
    },
  };
}

/** A chart in place of what the element held, which follows its width until it is replaced. */
function chart(element, height, options, data) {
  element.chart?.destroy();
  const plot = (element.chart = new uPlot({ width: element.clientWidth, height, ...options }, data, element));
  const watcher = new ResizeObserver(() => {
    if (element.clientWidth && element.clientWidth !== plot.width) plot.setSize({ width: element.clientWidth, height });
  });
  watcher.observe(element);
  (plot.hooks.destroy ??= []).push(() => watcher.disconnect());
  return plot;
}
