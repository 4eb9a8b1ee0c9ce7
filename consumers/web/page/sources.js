// Where the views get their data: the daemon's API, or what a report holds. Both answer the same questions.

const MOST_IN_A_REPLY = 1000; // events
const PATIENCE_MS = 8000;

async function ask(path, query = []) {
  const given = new URLSearchParams(query.filter(([, value]) => value !== "" && value != null));
  const reply = await fetch(`api/${path}?${given}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!reply.ok && reply.status !== 404) throw new Error(await reply.text());
  return { value: reply.ok ? await reply.json() : null, link: reply.headers.get("Link") };
}

const daemonSource = {
  status: async () => (await ask("status")).value,
  state: async (stream) => (await ask("state", [["stream", stream]])).value,
  diagram: async (stream) => (await ask("diagram", [["stream", stream]])).value,
  history: async (stream, from) =>
    (
      await ask("history", [
        ["stream", stream],
        ["from", from],
      ])
    ).value,
  event: async (id) => (await ask(`events/${encodeURIComponent(id)}`)).value,
  waveform: async (id) => (await ask(`events/${encodeURIComponent(id)}/waveform`)).value,
  /** The newest that fit the filter, newest first. */
  async events({ kinds, ...filter }, wanted) {
    const events = [];
    let before;
    do {
      const query = { ...filter, before, limit: Math.min(wanted - events.length, MOST_IN_A_REPLY), brief: 1 };
      const { value, link } = await ask("events", [...Object.entries(query), ...kinds.map((kind) => ["kind", kind])]);
      events.push(...value.reverse());
      before = link && new URLSearchParams(link.slice(1, link.indexOf(">"))).get("before");
    } while (before && events.length < wanted);
    return { events, hasOlder: Boolean(before) };
  },
};

const reportSource = (report) => ({
  status: () => ({ problems: [], streams: report.streams, events_changed_at: 0 }),
  state: () => report.state,
  diagram: () => report.diagram,
  history: () => report.history,
  event: (id) => report.events.find((event) => event.id === id),
  waveform: (id) => report.waveforms[id],
  events({ kinds, bus, until }, wanted) {
    const chosen = report.events.filter(
      (event) =>
        (!kinds.length || kinds.includes(event.kind)) &&
        (!bus || bus === event.bus || bus === event.location) &&
        (!until || Date.parse(event.start) < Date.parse(until)),
    );
    return { events: chosen.slice(-wanted).reverse(), hasOlder: chosen.length > wanted };
  },
});

const source = EMBEDDED.report ? reportSource(EMBEDDED.report) : daemonSource;

/** The columns of deviation and convergence, kept up to date from the source's increments. */
class History {
  columns = new Map();

  async update(stream) {
    let news = await source.history(stream, this.last);
    if (news && news.token !== this.about?.token && this.last !== undefined) news = await source.history(stream);
    if (news?.token !== this.about?.token) this.columns.clear();
    this.about = news;
    if (!news) return void (this.last = undefined);
    news.columns.forEach((index, at) => {
      const text = atob(news.deviation[at]),
        codes = new Uint8Array(text.length);
      for (let bus = 0; bus < text.length; bus++) codes[bus] = text.charCodeAt(bus);
      this.columns.set(index, { codes, convergence: news.convergence[at] });
    });
    this.last = news.columns.at(-1) ?? this.last;
    for (const index of this.columns.keys()) if (index <= this.last - news.span) this.columns.delete(index);
    [this.first] = this.columns.keys();
  }

  timeOf = (index) => this.about.origin_s + index * this.about.step_s;
  indexAt = (seconds) => Math.floor((seconds - this.about.origin_s) / this.about.step_s + 1e-6);
  deviationOf = (code) => (code ? this.about.least_deviation * 10 ** ((code - 1) / this.about.codes_per_decade) : NaN);

  /** Each bus's largest deviation over these columns, or null if none of them is kept. */
  peaks(from, to) {
    let peaks = null;
    for (const [index, { codes }] of this.columns) {
      if (index < from || index > to) continue;
      peaks ??= new Uint8Array(codes.length);
      for (let bus = 0; bus < codes.length; bus++) if (codes[bus] > peaks[bus]) peaks[bus] = codes[bus];
    }
    return peaks && Array.from(peaks, this.deviationOf);
  }
}
