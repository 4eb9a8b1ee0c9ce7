// One event: what is known of it, its waveforms, and downloads.

const FAULT_WORDS = {
  SLG: "one phase to ground",
  LL: "phase to phase",
  LLG: "two phases to ground",
  "3P": "three-phase",
  unbalanced: "type cannot be told",
};
const PHASES = [
  ["va", "A", "#0072B2", []],
  ["vb", "B", "#D55E00", [7, 3]],
  ["vc", "C", "#009E73", [2, 3]],
  ["v", "V", "#0072B2", []],
];

/** Pairs of a label and its text. What is not known is left out. */
function eventFacts(event) {
  const has = (value) => value !== null && value !== undefined;
  const others = event.bus_count - Math.min(event.buses.length, 12);
  return [
    ["Duration", event.ongoing ? "ongoing" : has(event.duration_s) && duration(event.duration_s)],
    [
      "Type",
      event.fault_type &&
        `${event.fault_type}${event.phases ? ` on ${event.phases}` : ""}: ${FAULT_WORDS[event.fault_type]}`,
      "double",
    ],
    ["Cause", event.cause && words(event.cause)],
    [event.kind === "frequency" ? "Showed first at" : "Location", has(event.location) && `bus ${event.location}`],
    [
      "Worst PMU",
      has(event.bus) && !["frequency", "islanding", "angle_limit"].includes(event.kind) && `bus ${event.bus}`,
    ],
    [
      "Lowest voltage",
      event.min_voltage_ratio < 0.995 && has(event.min_voltage_ratio) && percent(event.min_voltage_ratio),
    ],
    ["Highest voltage", event.max_voltage_ratio > 1.005 && percent(event.max_voltage_ratio)],
    ["Deviation ΔV", has(event.deviation) && percent(event.deviation, 2)],
    [
      "Likelihood per frame",
      event.likelihood &&
        `${event.likelihood_is_bound ? "under " : ""}1 in ${count(+(1 / event.likelihood).toPrecision(2))}`,
      "double",
    ],
    [
      "Extreme",
      has(event.extreme_deviation_hz) &&
        (event.extreme_hz
          ? `${event.extreme_hz.toFixed(3)} Hz`
          : `${event.extreme_deviation_hz.toFixed(3)} Hz off nominal`),
    ],
    ["Steepest change", has(event.rocof_hz_s) && `${event.rocof_hz_s} Hz/s`],
    ["Frequency", has(event.frequency_hz) && `${event.frequency_hz.toFixed(2)} Hz`],
    ["Damping", has(event.damping_ratio) && percent(event.damping_ratio)],
    ["Amplitude", has(event.amplitude_deg) && `±${event.amplitude_deg}°`],
    ["From the rest", has(event.difference_hz) && `${event.difference_hz} Hz`],
    ["Angle", has(event.angle_deg) && `${event.angle_deg}°, limit ${event.limit_deg}°`],
    ...(event.groups ?? []).map((group, at) => [
      `Group ${at + 1}`,
      `${counted(group.length, "bus", "buses")}: ${group.slice(0, 12).join(", ")}${group.length > 12 ? ", …" : ""}`,
      "long",
    ]),
    ["Bad frames", event.bad_frames && count(event.bad_frames)],
    ["Areas", event.areas?.length && event.areas.join(", "), "long"],
    [
      "Likeliest places",
      event.candidates?.length > 1 &&
        event.candidates.map(({ bus, probability }) => `bus ${bus} (${percent(probability, 0)})`).join(", "),
      "long",
    ],
    [
      "Buses",
      event.bus_count > 1 &&
        !event.groups &&
        event.buses.slice(0, 12).join(", ") + (others ? ` and ${count(others)} more` : ""),
      "long",
    ],
  ].filter(([, text]) => text);
}

/** The waveforms as a native table, which every command reads. */
function waveformTable({ buses, first_s, rate_fps, dated }) {
  const asText = (name) => `"${(/^[=+\-@\t\r]/.test(name) ? `'${name}` : name).replaceAll('"', '""')}"`; // never a formula
  const columns = buses.flatMap(({ bus, ...series }) =>
    Object.entries(series).map(([quantity, values]) => [asText(`${bus}.${quantity}`), values]),
  );
  const stamp = (frame) => {
    const micros = Math.round(1e6 * first_s + (1e6 * frame) / rate_fps),
      rest = String(((micros % 1000) + 1000) % 1000).padStart(3, "0");
    return dated ? new Date(Math.floor(micros / 1000)).toISOString().replace("Z", `${rest}Z`) : micros / 1e6;
  };
  const rows = columns[0][1].map((_, frame) => [stamp(frame), ...columns.map(([, values]) => values[frame] ?? "")]);
  return `${[["time", ...columns.map(([name]) => name)], ...rows].join("\n")}\n`;
}

function downloadButton(label, name, makeText) {
  const onclick = () => {
    const href = URL.createObjectURL(new Blob([makeText()]));
    el("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  };
  return el("button", { onclick }, label);
}

/** Against the first frames, which are from before the onset. Angles lose the steady turning of those frames too. */
function relative(values, lead, isAngle) {
  const wrap = (degrees) => degrees - 360 * Math.round(degrees / 360);
  const before = values.slice(0, lead).flatMap((value, frame) => (value === null ? [] : [[frame, value]]));
  if (!before.length) return values.map(() => null);
  const level = before.reduce((sum, [, value]) => sum + value, 0) / before.length,
    [[first, from], [last, to]] = [before[0], before.at(-1)];
  const turning = last > first ? wrap(to - from) / (last - first) : 0;
  return values.map((value, frame) =>
    value === null
      ? null
      : isAngle
        ? wrap(value - to - turning * (frame - last))
        : level
          ? (100 * value) / level
          : null,
  );
}

class Detail {
  element = byId("event");
  event = null;
  id = "";

  async update(id, { streams, events_changed_at: changedAt }) {
    const isNew = id !== this.id,
      settled = this.event && !this.event.ongoing;
    if (!isNew && (!id || settled || changedAt === this.changedAt)) return;
    const event = id ? await source.event(id) : null,
      waveform = event && (await source.waveform(id));
    Object.assign(this, { id, changedAt, event });
    // A link that names only the event gets the event's own grid beside it.
    if (event && route.get("event") === id && !route.get("stream"))
      location.replace(route.with({ stream: event.stream }));
    [this.element.hidden, byId("event-list").hidden] = [!id, Boolean(id)];
    for (const part of this.charts ?? []) part.chart?.destroy();
    this.charts = [el("div", { className: "waveform" }), el("div", { className: "waveform" })];
    const back = el("a", { href: route.with({ event: "" }), className: "tools" }, "← All events");
    if (event) this.show(event, waveform, back, streams[event.stream]);
    else
      this.element.replaceChildren(
        el("div", { className: "heading" }, el("h2", {}, "No such event"), back),
        el("p", {}, "It may be past its retention, or from another monitor."),
      );
    if (isNew && id) back.focus();
  }

  show(event, waveform, back, overview) {
    const facts = eventFacts(event).map(([label, text, className = ""]) =>
      el("div", { className }, el("dt", {}, label), el("dd", {}, text)),
    );
    const { summary, bus_count, ...stored } = event;
    const downloads = el(
      "span",
      { className: "tools" },
      downloadButton("Event as JSON", `event-${event.id}.json`, () => JSON.stringify(stored, null, 1)),
    );
    const bar = el("div", { className: "heading" }, downloads);
    this.element.replaceChildren(
      el(
        "div",
        { className: "heading" },
        el("h2", {}, kindBadge(event.kind), " ", el("time", {}, whenOf(event))),
        back,
      ),
      event.deviation === null ? el("p", {}, summary) : "",
      el("dl", {}, ...facts),
      bar,
      ...this.charts,
    );
    if (!waveform)
      return void (
        event.deviation !== null &&
        bar.prepend(
          el(
            "span",
            { className: "note" },
            event.ongoing ? "Its waveforms come when it ends." : "Its waveforms were not kept.",
          ),
        )
      );
    downloads.prepend(downloadButton("Waveforms as CSV", `event-${event.id}.csv`, () => waveformTable(waveform)));
    if (event.deviation === null) return this.drawTraces(waveform, onsetOf(event, overview));
    const choice = el("select", {}, ...waveform.buses.map(({ bus }) => el("option", {}, shortened(bus, 24))));
    choice.onchange = () => this.draw(waveform, waveform.buses[choice.selectedIndex], onsetOf(event, overview));
    bar.prepend(el("label", {}, "Waveforms at bus ", choice));
    choice.onchange();
  }

  /** A wide-area event has a few series of its own, such as an island's frequency and the rest's. */
  drawTraces({ buses, first_s, rate_fps }, onset) {
    const [quantity, label, digits] = buses[0].freq ? ["freq", "Frequency (Hz)", 3] : ["v_ang", "Mean angle (°)", 2];
    const times = buses[0][quantity].map((_, tick) => first_s - onset + tick / rate_fps);
    chart(
      this.charts[0],
      240,
      {
        cursor: { y: false },
        scales: { x: { time: false } },
        axes: [
          { ...AXIS, size: 24, label: "Time from the onset (s)" },
          { ...AXIS, size: 56, label },
        ],
        series: [
          { label: "s", value: (_, seconds) => seconds?.toFixed(1) ?? "–" },
          ...buses.map(({ bus }, at) => ({
            label: bus,
            stroke: [SAG, AREA_COLOURS[0]][at],
            dash: [[], [7, 3]][at],
            width: 2,
            points: { show: false },
            value: (_, value) => value?.toFixed(digits) ?? "–",
          })),
        ],
      },
      [times, ...buses.map((each) => each[quantity])],
    );
  }

  draw(waveform, site, onset) {
    const lead = Math.round((onset - waveform.first_s) * waveform.rate_fps);
    for (const [element, part, label, unit] of [
      [this.charts[0], "mag", "Magnitude (% of before)", "%"],
      [this.charts[1], "ang", "Angle shift (°)", "°"],
    ]) {
      const phases = PHASES.filter(([name]) => site[`${name}_${part}`]);
      element.hidden = !phases.length;
      if (element.hidden) continue;
      const series = phases.map(([name]) => relative(site[`${name}_${part}`], Math.max(1, lead - 1), part === "ang"));
      chart(
        element,
        part === "mag" ? 190 : 140,
        {
          cursor: { y: false, sync: { key: "waveforms" } },
          scales: { x: { time: false } },
          axes: [
            { ...AXIS, size: 24, label: "Time from the onset (ms)" },
            { ...AXIS, size: 42, space: 22, label },
          ],
          series: [
            { label: "ms", value: (_, ms) => ms?.toFixed(0) ?? "–" },
            ...phases.map(([, name, stroke, dash]) => ({
              label: name,
              stroke,
              dash,
              width: 2,
              points: { show: false },
              value: (_, value) => (value == null ? "–" : value.toFixed(1) + unit),
            })),
          ],
        },
        [series[0].map((_, frame) => (1000 * (frame - lead)) / waveform.rate_fps), ...series],
      );
    }
  }
}
