// The list of events, and its filters.

const KIND_GROUPS = { "": [], grid: EMBEDDED.kinds.filter((kind) => !DATA_KINDS.includes(kind)), data: DATA_KINDS };

class EventList {
  form = byId("filters");
  events = [];
  asked = 0;

  constructor() {
    const choices = [
      ["", "all"],
      ["grid", "all grid events"],
      ["data", "all data events"],
      ...EMBEDDED.kinds.map((kind) => [kind, words(kind)]),
    ];
    this.form.kind.append(...choices.map(([value, text]) => el("option", { value }, text)));
    this.form.onchange = this.form.onsubmit = (event) => {
      event.preventDefault();
      route.go({ kind: this.form.kind.value, bus: this.form.bus.value.trim(), until: this.form.until.value });
    };
    byId("older").onclick = () => this.load(this.older);
  }

  /** Loads the newest again if the filter has changed, or if there is news and the reader has not paged back. */
  async update(stream, changedAt) {
    const typed = { kind: route.get("kind"), bus: route.get("bus"), until: route.get("until") },
      key = JSON.stringify([stream, typed]);
    if (key === this.key && (changedAt === this.changedAt || this.events.length > EVENTS_AT_ONCE)) return;
    if (key !== this.key) for (const [name, value] of Object.entries(typed)) this.form[name].value = value;
    const { kind, until } = this.form; // what a field could not take from the address is now empty
    this.filter = {
      stream,
      kinds: KIND_GROUPS[kind.value] ?? [kind.value],
      bus: typed.bus,
      until: until.value && `${until.value}Z`,
    };
    await this.load();
    [this.key, this.changedAt] = [key, changedAt];
  }

  async load(before) {
    const turn = ++this.asked,
      { events, older } = await source.events(this.filter, before);
    if (turn !== this.asked) return;
    [this.events, this.older] = [before ? [...this.events, ...events] : events, older];
    const focused = document.activeElement.dataset.event;
    byId("events").replaceChildren(...this.events.map((event) => this.row(event)));
    this.focus(before ? events[0]?.id : focused);
    const filtered = this.filter.kinds.length || this.filter.bus || this.filter.until;
    setText("events-note", this.events.length ? "" : filtered ? "No event fits these filters." : "No events.");
    byId("older").hidden = !older;
  }

  focus(id) {
    if (id)
      [...byId("events").querySelectorAll("a")]
        .find((link) => link.dataset.event === id)
        ?.focus({ preventScroll: true });
  }

  row(event) {
    const length = event.ongoing ? "ongoing" : event.duration_s === null ? "" : duration(event.duration_s);
    const link = el(
      "a",
      { href: route.with({ stream: event.stream, event: event.id }) },
      el("time", { className: "note" }, whenOf(event)),
      el("span", {}, kindBadge(event.kind)),
      el("span", { className: "note" }, length),
      el("span", { className: "facts" }, event.summary),
    );
    link.dataset.event = event.id;
    return el("li", {}, link);
  }
}
