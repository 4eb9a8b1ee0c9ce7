// Asks the source what is new once a second, and hands it to the views. A report is asked once.

const POLL_MS = 1000;
const GLOW_S = 12; // how long a sag stays lit

const diagram = new Diagram(),
  eventList = new EventList(update),
  detail = new Detail();
const heatmap = new Heatmap(() => showDiagram());
/** The stream on show: its name, overview, state, shape and history. */
let shown = {};
let answeredAt = null;

async function refresh() {
  const status = await source.status(),
    names = Object.keys(status.streams).sort();
  const name = names.includes(route.get("stream")) ? route.get("stream") : names[0],
    overview = status.streams[name];
  showStreams(names, name);
  document.body.classList.toggle("empty", !overview);
  byId("waiting").hidden = Boolean(overview);
  byId("until").hidden = overview?.dated === false;
  if (name !== shown.name) shown = { name, history: new History() };
  const wasOpen = detail.id;
  // All are waited for even if one fails, so that no reply arrives during the next refresh.
  const [state, ...others] = await Promise.allSettled([
    overview && askStream(name),
    detail.update(route.get("event"), status),
    eventList.update(name, status.events_changed_at),
  ]);
  if (wasOpen && !detail.id) eventList.focus(wasOpen);
  if (state.value) showStream(state.value, overview);
  showDiagram();
  for (const { reason } of [state, ...others]) if (reason) throw reason;
  answeredAt = Date.now();
  showHealth(status, overview);
}

/** Brings the history and the shape up to date. Returns the state, or null if the buses changed between the replies. */
async function askStream(name) {
  const state = await source.state(name);
  await shown.history.update(name);
  if (state && state.diagram_version !== shown.shape?.version) shown.shape = await source.diagram(name);
  const buses = shown.shape?.buses,
    codes = shown.history.columns.get(shown.history.last)?.codes ?? buses;
  if (state && state.reporting.length === buses?.length && codes.length === buses.length) return state;
  return (shown.state = null);
}

function showStream(state, overview) {
  const { shape, history } = Object.assign(shown, { overview, state });
  if (diagram.shape !== shape) diagram.setShape(shape);
  showLegend(state.clustering, shape);
  heatmap.show(history, shape.buses, state.labels, overview);
  showConvergence(state.clustering, history, overview.dated);
  showQuality(shape.buses, state, overview);
}

function showStreams(names, name) {
  const select = byId("stream");
  if (JSON.stringify(names) !== JSON.stringify([...select.options].map((option) => option.value))) {
    select.replaceChildren(...names.map((value) => el("option", { value }, shortened(value, 40))));
  }
  select.value = name;
  byId("stream-choice").hidden = !names.length || Boolean(EMBEDDED.report);
}

function showHealth(status, overview) {
  const stale = overview && !overview.finished && overview.data_age_s > status.stale_s;
  const { report } = EMBEDDED;
  if (overview) {
    const { dated, first_s, last_s } = overview;
    const time = report
      ? `${duration(last_s - first_s)} from ${moment(first_s, dated)}`
      : `last frame ${moment(last_s, dated)}`;
    const frequency = !report && overview.frequency_hz && `${overview.frequency_hz.toFixed(3)} Hz`;
    setText(
      "overview",
      [
        report?.title,
        counted(overview.buses, "bus", "buses"),
        `${+overview.rate_fps.toPrecision(4)} frames/s`,
        frequency,
        time,
      ]
        .filter(Boolean)
        .join(" · "),
    );
  } else setText("overview", "");
  const age = overview && (overview.data_age_s < 2 ? "data is current" : `data ${duration(overview.data_age_s)} old`);
  if (report || !overview) setText("age", report ? "Report" : "Waiting for data", report ? "badge" : "badge warn");
  else if (overview.finished) setText("age", "Replay finished", "badge");
  else
    setText(
      "age",
      `${stale ? "Stale" : overview.live ? "Live" : "Replay or simulation"}: ${age}`,
      `badge ${stale ? "bad" : "good"}`,
    );
  showAlert(status.problems.length ? `Not healthy: ${status.problems.join("; ")}.` : "", stale);
}

function showAlert(text, outdated) {
  setText("alert", text);
  byId("alert").hidden = !text;
  document.body.classList.toggle("outdated", Boolean(outdated));
  document.title = `${text ? "⚠ " : ""}${EMBEDDED.report?.title ?? shown.name ?? ""} phasorwatch`.trim();
}

/** The diagram is lit by the moment under the pointer, else by the open event, else by what has just happened. */
function showDiagram() {
  const { history, state, overview } = shown;
  if (!state) return;
  const marking = (event) => ({
    at: event.location ?? event.bus,
    label: [words(event.kind), event.fault_type, event.phases].filter(Boolean).join(" "),
  });
  const between = (from, to) => history.about && history.peaks(history.indexAt(from), history.indexAt(to));
  let light;
  if (heatmap.pointed !== null && history.about) {
    light = {
      deviation: history.peaks(heatmap.pointed, heatmap.pointed),
      caption: `Deviation at ${moment(history.timeOf(heatmap.pointed), overview.dated)}`,
    };
  } else if (detail.event?.stream === shown.name) {
    const { event } = detail,
      onset = onsetOf(event, overview),
      isVoltage = event.deviation !== null;
    const deviation =
      isVoltage && history.about?.step_s <= 2 ? between(onset, onset + Math.min(event.duration_s ?? 0, 1)) : null;
    light = {
      ...marking(event),
      deviation,
      buses: event.buses.slice(0, isVoltage ? 3 : Infinity),
      groups: event.groups,
      caption: "Showing the open event.",
    };
  } else if (EMBEDDED.report) {
    light = {
      deviation: between(overview.first_s, overview.last_s),
      caption: "The glow is each bus's worst deviation in the whole recording.",
    };
  } else {
    const recent = (event) => event && overview.last_s - onsetOf(event, overview) < GLOW_S;
    const event = state.open_events.find(({ kind }) => !DATA_KINDS.includes(kind)) ?? [state.last_sag].find(recent);
    const lit =
      event?.deviation === null
        ? { buses: event.buses, groups: event.groups }
        : { deviation: between(overview.last_s - GLOW_S, overview.last_s) };
    light = { ...(event && marking(event)), ...lit, caption: event?.summary };
  }
  diagram.show(state, light);
}

/** One refresh at a time; one that is asked for meanwhile follows at once. */
let running = Promise.resolve();
function update() {
  return (running = running.then(refresh).catch((error) => {
    const unreachable =
      (error instanceof TypeError && /fetch|load failed/i.test(error.message)) || error.name === "TimeoutError";
    const since = answeredAt ? ` What is shown is from ${moment(answeredAt / 1000, true)}.` : "";
    setText("age", unreachable ? "Disconnected" : "Error", "badge bad");
    showAlert(`${unreachable ? "The monitor does not answer." : error.message}${since} Trying again.`, true);
    if (!unreachable) console.error(error);
  }));
}

async function poll() {
  if (!document.hidden) await update();
  if (!EMBEDDED.report) setTimeout(poll, POLL_MS);
}

byId("stream").onchange = ({ target }) => route.go({ stream: target.value, event: "", bus: "" });
byId("quality-find").oninput = () => shown.state && showQuality(shown.shape.buses, shown.state, shown.overview);
addEventListener("keydown", ({ key }) => key === "Escape" && detail.id && route.go({ event: "" }));
addEventListener("hashchange", update);
addEventListener("visibilitychange", () => document.hidden || update());
const notes = EMBEDDED.report?.notes ?? [];
byId("notes").hidden = !notes.length;
byId("notes").lastChild.append(...notes.map((note) => el("li", {}, note)));
poll();
