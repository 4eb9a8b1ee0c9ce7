// The grid on a canvas: buses by area, critical buses ringed, and a glow where the voltage deviates.

const MOST_NAMED_BUSES = 70; // in view at once; zooming in shows more names
const LEAST_GLOW = 0.005; // the deviation that opens an event by default
const MARGIN_PX = 34;

class Diagram {
  canvas = byId("diagram");
  shape = null;
  state = null;
  light = {};
  view = { zoom: 1, x: 0, y: 0 };
  pointed = null;

  constructor() {
    const { canvas } = this;
    new ResizeObserver(() => this.draw()).observe(canvas);
    byId("zoom-in").onclick = () => this.zoomBy(1.6);
    byId("zoom-out").onclick = () => this.zoomBy(1 / 1.6);
    byId("zoom-fit").onclick = () => this.zoomBy(0);
    canvas.onwheel = (event) => {
      if (!event.ctrlKey && this.view.zoom === 1) return; // the page must stay scrollable
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 300), event.offsetX, event.offsetY);
    };
    canvas.onpointerdown = (event) => (this.drag = { x: event.clientX, y: event.clientY, moved: 0 });
    canvas.onpointermove = (event) => {
      if (!(event.buttons && this.drag)) return this.pointAt(this.nearest(event.offsetX, event.offsetY));
      const [dx, dy] = [event.clientX - this.drag.x, event.clientY - this.drag.y];
      this.drag = { x: event.clientX, y: event.clientY, moved: this.drag.moved + Math.hypot(dx, dy) };
      if (this.view.zoom > 1) this.view = { ...this.view, x: this.view.x + dx, y: this.view.y + dy };
      this.draw();
    };
    canvas.onclick = (event) => !(this.drag?.moved > 4) && this.choose(this.nearest(event.offsetX, event.offsetY));
    canvas.onpointerleave = canvas.onblur = () => this.pointAt(null);
    canvas.onkeydown = (event) => this.onKey(event);
  }

  setShape(shape) {
    if (shape.buses.length !== this.shape?.buses.length) [this.view, this.pointed] = [{ zoom: 1, x: 0, y: 0 }, null];
    this.shape = shape;
    this.names = [...shape.buses, ...shape.other_buses];
    this.pointOf = new Map(this.names.map((name, point) => [name, point]).reverse());
    this.pointOf.delete(null); // a node with no name is not the place of an event with no bus
    this.extent = [0, 1].map((axis) => shape.places.reduce((most, place) => Math.max(most, place[axis]), 0));
    const notes = {
      model: "the model's one-line diagram",
      measurements: "no grid model: dashes join buses that move alike",
      none: "no grid model",
    };
    setText(
      "grid-note",
      notes[shape.source].replace("dashes join buses that", shape.links.length ? "$&" : "neighbours"),
    );
  }

  /** light has each bus's deviation, or else the buses or two groups to mark, and may have a bus to label and a caption. */
  show(state, light) {
    [this.state, this.light] = [state, light];
    this.draw();
  }

  zoomBy(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const { view } = this,
      zoom = Math.min(200, Math.max(1, view.zoom * factor)),
      gain = zoom / view.zoom;
    this.view = zoom === 1 ? { zoom, x: 0, y: 0 } : { zoom, x: x - (x - view.x) * gain, y: y - (y - view.y) * gain };
    this.draw();
  }

  onKey(event) {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key],
      buses = this.shape.buses.length;
    if (step) {
      const point = ((this.pointed ?? (step > 0 ? -1 : 0)) + step + buses) % buses,
        [x, y] = this.screen[point];
      if (this.view.zoom > 1) {
        this.view.x += this.canvas.clientWidth / 2 - x;
        this.view.y += this.canvas.clientHeight / 2 - y;
      }
      this.pointAt(point);
    } else if (event.key === "Enter") this.choose(this.pointed);
    else if ("+=-".includes(event.key)) this.zoomBy(event.key === "-" ? 1 / 1.6 : 1.6);
    else return;
    event.preventDefault();
  }

  nearest(x, y) {
    let best = null,
      least = 14;
    this.screen?.forEach(([px, py], point) => {
      const distance = Math.hypot(px - x, py - y);
      if (distance < least && this.names[point] !== null) [best, least] = [point, distance];
    });
    return best;
  }

  pointAt(point) {
    if (point === this.pointed) return;
    this.pointed = point;
    this.canvas.style.cursor = point === null ? "" : "pointer";
    this.draw();
  }

  choose(point) {
    if (point !== null) route.go({ bus: this.names[point], event: "" });
  }

  draw() {
    const { canvas, shape, state } = this,
      [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (!shape || !state || !width) return;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.place(width, height);
    const inView = this.screen.flatMap(([x, y], point) => (x > 0 && x < width && y > 0 && y < height ? [point] : []));
    const radius = Math.max(
      1.6,
      Math.min(7, (this.shape.links.length ? 0.1 : 0.2) * Math.sqrt((width * height) / Math.max(1, inView.length))),
    );
    this.drawGlow(context, radius);
    this.drawLinks(context, inView.length);
    this.drawBuses(context, inView, radius);
    this.drawNames(context, inView, radius, width);
    setText("diagram-readout", this.pointed === null ? (this.light.caption ?? "") : this.describe(this.pointed));
  }

  place(width, height) {
    const room = [width - 2 * MARGIN_PX, height - 2 * MARGIN_PX],
      { view, extent } = this;
    // A diagram is no map, so it may be stretched to fill the room, though not out of recognition.
    const fits = [0, 1].map((axis) =>
      Math.min(room[axis] / (extent[axis] || 1e-9), (140 * Math.sqrt(this.names.length)) / Math.max(...extent, 1)),
    );
    const [sx, sy] = fits.map((fit) => Math.min(fit, 1.8 * Math.min(...fits)));
    this.screen = this.shape.places.map(([x, y]) => [
      view.x + view.zoom * (width / 2 + sx * (x - extent[0] / 2)),
      view.y + view.zoom * (height / 2 - sy * (y - extent[1] / 2)),
    ]);
  }

  drawGlow(context, radius) {
    const { deviation, buses = [], groups = [buses] } = this.light;
    const levels =
      deviation?.map((level, point) => [point, level, 0]) ??
      groups.flatMap((group, side) => group.map((bus) => [this.pointOf.get(bus), 1, side]));
    const worst = levels.reduce((most, [, level]) => (level > most ? level : most), 0);
    for (const [point, level, side] of levels) {
      // A fault shows nearly everywhere. Only against the worst bus does it show where it was.
      if (!(level >= Math.max(LEAST_GLOW, 0.15 * worst)) || point === undefined) continue;
      const [x, y] = this.screen[point],
        share = deviation ? level / worst : 0.6,
        tint = side ? "0, 114, 178" : "213, 94, 0";
      const reach = radius + (14 + 3 * radius) * share;
      const glow = context.createRadialGradient(x, y, 0, x, y, reach);
      glow.addColorStop(0, `rgba(${tint}, ${0.2 + 0.65 * share})`);
      glow.addColorStop(1, `rgba(${tint}, 0)`);
      context.fillStyle = glow;
      context.fillRect(x - reach, y - reach, 2 * reach, 2 * reach);
    }
  }

  drawLinks(context, visible) {
    context.beginPath();
    for (const [one, other] of this.shape.links) {
      context.moveTo(...this.screen[one]);
      context.lineTo(...this.screen[other]);
    }
    context.setLineDash(this.shape.source === "model" ? [] : [3, 3]);
    Object.assign(context, { strokeStyle: "#aeb7c2", lineWidth: visible > 500 ? 0.4 : 1.2 });
    context.stroke();
    context.setLineDash([]);
  }

  drawBuses(context, inView, radius) {
    const { labels, reporting, clustering } = this.state,
      measured = this.shape.buses.length;
    for (const point of inView.toReversed()) {
      const area = labels?.[point] ?? -1,
        silent = point < measured && !reporting[point];
      context.beginPath();
      traceSymbol(context, area, ...this.screen[point], point < measured ? radius : radius / 2.5);
      Object.assign(context, {
        fillStyle: silent ? "#fff" : areaColour(area),
        strokeStyle: areaColour(area),
        lineWidth: 1.5,
      });
      context.fill();
      if (silent) context.stroke();
    }
    const ring = (point, gap, colour, lineWidth) => {
      if (point == null) return;
      context.beginPath();
      context.arc(...this.screen[point], radius + gap, 0, 2 * Math.PI);
      Object.assign(context, { strokeStyle: colour, lineWidth });
      context.stroke();
    };
    for (const bus of clustering?.critical_buses ?? []) ring(this.pointOf.get(bus), 4, INK, 1.5);
    ring(this.pointOf.get(this.light.at), 9, SAG, 3);
    ring(this.pointed, 6, "#005a96", 3);
  }

  drawNames(context, inView, radius, width) {
    const taken = [];
    const write = (text, point, gap, colour, weight, above = false) => {
      context.font = `${weight} 12px system-ui, sans-serif`;
      const [px, py] = this.screen[point],
        length = context.measureText(text).width;
      const [left, y] = above
        ? [px - length / 2, py - gap]
        : [px + gap + length < width ? px + gap : px - gap - length, py - gap / 2];
      const x = Math.max(0, Math.min(width - length, left));
      if (taken.some(([tx, ty, tl]) => x < tx + tl + 2 && tx < x + length + 2 && Math.abs(y - ty) < 12)) return;
      taken.push([x, y, length]);
      Object.assign(context, {
        strokeStyle: "rgba(255, 255, 255, .9)",
        lineWidth: 3.5,
        lineJoin: "round",
        fillStyle: colour,
      });
      context.strokeText(text, x, y);
      context.fillText(text, x, y);
    };
    const at = this.pointOf.get(this.light.at);
    if (at !== undefined)
      write(`${shortened(this.light.at, 18)}: ${this.light.label}`, at, radius + 14, "#8f2b00", 700, true);
    const critical = (this.state.clustering?.critical_buses ?? []).map((bus) => this.pointOf.get(bus));
    for (const point of critical)
      if (point !== at && point !== undefined) write(shortened(this.names[point], 18), point, radius + 6, INK, 700);
    for (const point of inView.length <= MOST_NAMED_BUSES ? inView : []) {
      if (this.names[point] !== null && point !== at && !critical.includes(point))
        write(shortened(this.names[point], 18), point, radius + 3, FAINT, 400);
    }
  }

  describe(point) {
    if (point >= this.shape.buses.length) return `Bus ${this.names[point]}: no PMU`;
    const { labels, reporting, clustering } = this.state,
      level = this.light.deviation?.[point];
    const facts = [
      labels?.[point] >= 0 ? `area ${labels[point]}` : "no area",
      clustering?.critical_buses.includes(this.names[point]) && "critical",
      !reporting[point] && "not reporting",
      level > 0 && `deviation ${percent(level, 2)}`,
    ];
    return `Bus ${this.names[point]}: ${facts.filter(Boolean).join(", ")}. Click or Enter for its events.`;
  }
}
