// The list of events, and its filters.

const EVENTS_AT_ONCE = 50;
const KIND_GROUPS = { "": [], grid: EMBEDDED.kinds.filter((kind) => !DATA_KINDS.includes(kind)), data: DATA_KINDS };

class EventList {
  form = byId("filters");
  wanted = EVENTS_AT_ONCE;

  /** onMore asks for an update, so that the list is only ever loaded by one request at a time. */
  constructor(onMore) {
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
    byId("older").onclick = () => {
      this.wanted += EVENTS_AT_ONCE;
      onMore();
    };
  }

  /** Loads the newest again if the filter has changed, if there is news, or if more are wanted. */
  async update(stream, changedAt) {
    const typed = { kind: route.get("kind"), bus: route.get("bus"), until: route.get("until") },
      key = JSON.stringify([stream, typed]);
    if (key !== this.key) {
      for (const [name, value] of Object.entries(typed)) this.form[name].value = value;
      [this.key, this.wanted, this.loaded] = [key, EVENTS_AT_ONCE, null];
    }
    const { wanted, loaded } = this;
    if (changedAt === loaded?.changedAt && wanted === loaded.wanted) return;
    const { kind, until } = this.form; // what a field could not take from the address is now empty
    const kinds = KIND_GROUPS[kind.value] ?? [kind.value],
      filter = { stream, kinds, bus: typed.bus, until: until.value && `${until.value}Z` };
    const { events, hasOlder } = await source.events(filter, wanted);
    this.loaded = { changedAt, wanted };
    const focused = wanted > loaded?.wanted ? events[loaded.wanted]?.id : document.activeElement.dataset.event;
    byId("events").replaceChildren(...events.map((event) => this.row(event)));
    this.focus(focused);
    const filtered = kinds.length || filter.bus || filter.until;
    setText("events-note", events.length ? "" : filtered ? "No event fits these filters." : "No events.");
    byId("older").hidden = !hasOlder;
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
