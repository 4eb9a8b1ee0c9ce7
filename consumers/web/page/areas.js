// The areas' legend, and whether they can be trusted: in words, and as r_pos over time.

function legendItem(paint, ...text) {
  const canvas = el("canvas", { width: 48, height: 48 }),
    context = canvas.getContext("2d");
  context.scale(3, 3);
  context.beginPath();
  paint(context);
  return el("li", {}, canvas, ...text);
}

function showLegend(clustering, shape) {
  const areas = (clustering?.areas ?? []).toSorted((one, other) => one.area - other.area);
  const key = JSON.stringify([areas.map(({ buses, pilot }) => [buses, pilot]), shape.other_buses.length]);
  if (key === showLegend.key) return;
  showLegend.key = key;
  const symbol = (area, radius, fill, stroke) => (context) => {
    traceSymbol(context, area, 8, 8, radius);
    Object.assign(context, { fillStyle: fill, strokeStyle: stroke ?? fill, lineWidth: 1.5 });
    context.fill();
    context.stroke();
  };
  const items = areas.map(({ area, buses, pilot }) =>
    Object.assign(
      legendItem(
        symbol(area, 4.5, areaColour(area)),
        `Area ${area} `,
        el("span", { className: "note" }, `(${count(buses)})`),
      ),
      {
        className: "area",
        title: `${counted(buses, "bus", "buses")}; critical bus ${pilot}`,
      },
    ),
  );
  if (areas.length) items.push(legendItem(symbol(-1, 6.5, "#fff", INK), "critical bus"));
  if (shape.other_buses.length) items.push(legendItem(symbol(-1, 1.5, NO_AREA), "no PMU"));
  items.push(
    legendItem(symbol(-1, 4.5, "#fff", NO_AREA), "not reporting"),
    legendItem(symbol(-1, 5, "#f0b88c"), "deviation"),
  );
  byId("areas").replaceChildren(...items);
}

function convergenceWords(clustering) {
  if (!clustering) return ["No areas", "", "Areas need at least three buses with angles or magnitudes."];
  if (!clustering.k)
    return ["Not yet", "warn", "The first areas come after six quiet windows in which the voltages vary."];
  const { k, observations, r_pos_split: split } = clustering,
    after = counted(observations, "observation", "observations");
  if (clustering.converged)
    return [
      "Yes: converged",
      "good",
      `After ${after}, the ${k} areas hold still, and two separate halves of the data find nearly the same ones.`,
    ];
  if (clustering.stage === "on_trial")
    return [
      "On trial",
      "warn",
      `The buses have begun to move differently. The ${k} areas stay until new data confirms or replaces them.`,
    ];
  if (split === null || clustering.stage === "learning")
    return ["Not yet", "warn", `The ${k} areas are a first guess from ${after}. They usually settle within 120.`];
  return [
    "No",
    "warn",
    `After ${after}, separate halves of the data do not show clear common areas. The buses may move too little above their noise.`,
  ];
}

function showConvergence(clustering, history, dated) {
  const [verdict, tone, sentence] = convergenceWords(clustering),
    element = byId("convergence");
  setText("converged", verdict, `badge ${tone}`);
  setText("convergence-words", sentence);
  element.hidden = !clustering?.k || !history.about;
  if (element.hidden) return;
  if (element.dated !== dated) {
    const time = timeAxis(dated),
      value = (plot, _, series, at) => plot.data[series].at(at ?? -1)?.toFixed(2) ?? "–";
    element.dated = dated;
    chart(
      element,
      190,
      {
        tzDate: time.tzDate,
        cursor: { drag: { x: false, y: false }, y: false },
        scales: { x: time.scale, y: { range: [0, 1.04] } },
        axes: [time.axis, { ...AXIS, label: "Likeness (1 = same)", size: 38 }],
        series: [
          {
            label: "At",
            value: (plot, _, series, at) =>
              plot.data[0].length ? moment(plot.data[0].at(at ?? -1), dated).slice(dated ? 11 : 0) : "–",
          },
          {
            label: "r_pos, window to window",
            stroke: AREA_COLOURS[0],
            width: 2,
            dash: [5, 4],
            value,
            points: { show: false },
          },
          {
            label: "r_pos_split, half against half",
            stroke: AREA_COLOURS[1],
            width: 2.5,
            value,
            points: { show: false },
          },
        ],
      },
      [[], [], []],
    );
  }
  const known = [...history.columns].filter(([, column]) => column.convergence);
  element.chart.setData([
    known.map(([index]) => history.timeOf(index)),
    ...[0, 1].map((figure) => known.map(([, column]) => column.convergence[figure])),
  ]);
}
