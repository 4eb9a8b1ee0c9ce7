// Deviation by bus and time. Where several buses share a row of pixels, it shows the worst, so none can hide.

const RAMP = [
  [5e-4, [247, 249, 251]],
  [2e-3, [255, 243, 196]],
  [1e-2, [254, 178, 76]],
  [5e-2, [213, 94, 0]],
  [0.3, [80, 16, 50]],
];
const NO_DATA = [150, 163, 178];
const STRIP_PX = 8; // the areas' colours, left of the rows
const MOST_NAMED_ROWS = 20;

function rampColour(deviation) {
  const above = RAMP.findIndex(([level]) => level >= deviation);
  if (above <= 0) return RAMP.at(above)[1];
  const [[low, from], [high, to]] = [RAMP[above - 1], RAMP[above]],
    share = Math.log(deviation / low) / Math.log(high / low);
  return from.map((value, channel) => Math.round(value + share * (to[channel] - value)));
}

class Heatmap {
  element = byId("heatmap");
  pointed = null;

  /** onPoint hears the index of the column that is pointed at, or null. */
  constructor(onPoint) {
    this.onPoint = onPoint;
    const stops = RAMP.map(
      ([level, colour]) =>
        `rgb(${colour}) ${(100 * Math.log(level / RAMP[0][0])) / Math.log(RAMP.at(-1)[0] / RAMP[0][0])}%`,
    );
    const [ramp, none] = [el("i", { className: "ramp" }), el("i")];
    [ramp.style.background, none.style.background] = [`linear-gradient(90deg, ${stops})`, `rgb(${NO_DATA})`];
    byId("heatmap-key").append(
      `ΔV ${percent(RAMP[0][0], 2)}`,
      ramp,
      `${percent(RAMP.at(-1)[0], 0)} (log scale)`,
      none,
      "missing or masked",
    );
    this.element.onkeydown = (event) => this.onKey(event);
    this.element.onblur = () => this.plot?.setCursor({ left: -10, top: -10 });
  }

  show(history, buses, labels, overview) {
    Object.assign(this, { history, buses, labels, dated: overview.dated });
    const area = (bus) => (labels?.[bus] >= 0 ? labels[bus] : Infinity);
    this.rows = buses.map((_, bus) => bus).sort((one, other) => area(one) - area(other) || one - other);
    const height = Math.min(280, 100 + 18 * buses.length),
      key = `${height} ${this.dated}`;
    if (key !== this.key) [this.key, this.plot] = [key, this.newPlot(height)];
    setText(
      "heatmap-note",
      history.about ? `the worst of each ${duration(history.about.step_s)}` : "none since the monitor started",
    );
    this.plot.setData(
      history.about
        ? [
            [history.timeOf(history.first), history.timeOf(history.last + 1)],
            [0, buses.length],
          ]
        : [[], []],
    );
  }

  newPlot(height) {
    const time = timeAxis(this.dated),
      named = () => this.rows.length <= MOST_NAMED_ROWS;
    const rowAxis = {
      ...AXIS,
      label: "Bus",
      grid: { show: false },
      ticks: { show: false },
      gap: STRIP_PX + 6,
      size: () => 24 + 7 * Math.max(4, ...this.ticks().map(([, text]) => text.length)),
      splits: () => this.ticks().map(([row]) => row),
      values: () => this.ticks().map(([, text]) => text),
    };
    this.ticks = () => (named() || !(this.labels?.[this.rows[0]] >= 0) ? this.busTicks() : this.areaTicks());
    return chart(
      this.element,
      height,
      {
        tzDate: time.tzDate,
        legend: { show: false },
        padding: [8, 32, 0, 0],
        cursor: { drag: { x: false, y: false }, points: { show: false } },
        scales: { x: time.scale, y: { dir: -1, range: () => [0, this.rows.length] } },
        series: [{}, { paths: () => null, points: { show: false } }],
        axes: [{ ...time.axis, grid: { show: false } }, rowAxis],
        hooks: { draw: [(plot) => this.paint(plot)], setCursor: [(plot) => this.read(plot)] },
      },
      [[], []],
    );
  }

  busTicks() {
    const every = Math.ceil(this.rows.length / (this.rows.length <= MOST_NAMED_ROWS ? MOST_NAMED_ROWS : 10));
    return this.rows.flatMap((bus, row) => (row % every ? [] : [[row + 0.5, shortened(this.buses[bus], 12)]]));
  }

  areaTicks() {
    const ticks = [];
    for (let start = 0, row = 1; row <= this.rows.length; row++) {
      const area = this.labels[this.rows[start]];
      if (this.labels[this.rows[row]] === area) continue;
      const middle = (start + row) / 2;
      if (!ticks.length || middle - ticks.at(-1)[0] > this.rows.length / 17)
        ticks.push([middle, area >= 0 ? `area ${area}` : "no area"]);
      start = row;
    }
    return ticks;
  }

  paint({ ctx, bbox }) {
    const { history, rows } = this;
    if (!history.about || !bbox.width) return;
    const span = history.last - history.first + 1;
    const [width, height] = [
      Math.min(span, Math.floor(bbox.width)),
      Math.min(rows.length, Math.floor(bbox.height / devicePixelRatio / 2)),
    ];
    const worst = new Uint8Array(width * height),
      missing = new Uint8Array(width * height);
    const offsets = rows.map((_, row) => width * Math.floor((row * height) / rows.length));
    for (const [index, { codes }] of history.columns) {
      const x = Math.floor(((index - history.first) * width) / span);
      for (let row = 0; row < rows.length; row++) {
        const code = codes[rows[row]],
          cell = offsets[row] + x;
        if (code > worst[cell]) worst[cell] = code;
        if (!code) missing[cell] = 1;
      }
    }
    const palette = Array.from({ length: 256 }, (_, code) => (code ? rampColour(history.deviationOf(code)) : NO_DATA));
    const image = new ImageData(width, height);
    worst.forEach((code, cell) => {
      const [red, green, blue] = missing[cell] && !(history.deviationOf(code) >= LEAST_GLOW) ? NO_DATA : palette[code];
      ((image.data[4 * cell] = red),
        (image.data[4 * cell + 1] = green),
        (image.data[4 * cell + 2] = blue),
        (image.data[4 * cell + 3] = 255));
    });
    const cells = new OffscreenCanvas(width, height);
    cells.getContext("2d").putImageData(image, 0, 0);
    ctx.save();
    ctx.imageSmoothingEnabled = false;
    ctx.drawImage(cells, bbox.left, bbox.top, bbox.width, bbox.height);
    const [rowPx, stripPx] = [bbox.height / rows.length, STRIP_PX * devicePixelRatio];
    rows.forEach((bus, row) => {
      if (row && this.labels?.[bus] === this.labels?.[rows[row - 1]]) return;
      ctx.fillStyle = areaColour(this.labels?.[bus] ?? -1); // down to the end; the next area paints over it
      ctx.fillRect(bbox.left - stripPx - 2, bbox.top + row * rowPx, stripPx, bbox.height - row * rowPx);
    });
    ctx.restore();
  }

  read(plot) {
    const { left, top } = plot.cursor,
      { history } = this,
      inside = left >= 0 && history.about;
    const index = inside ? Math.min(history.last, history.indexAt(plot.posToVal(left, "x"))) : null;
    if (index !== this.pointed) this.onPoint((this.pointed = index));
    if (!inside) return setText("heatmap-readout", "");
    // As in the picture, the worst of the buses under the pointer.
    const codes = history.columns.get(index)?.codes,
      at = plot.posToVal(top, "y"),
      reach = Math.floor(this.rows.length / plot.rect.height);
    const row = Math.max(0, Math.min(this.rows.length - 1, Math.floor(at))),
      near = this.rows.slice(Math.max(0, row - reach), row + reach + 1);
    const bus = near.reduce((best, other) => (codes?.[other] > codes?.[best] ? other : best));
    const value = codes?.[bus] ? `deviation ${percent(history.deviationOf(codes[bus]), 2)}` : "missing or masked";
    setText(
      "heatmap-readout",
      `Bus ${this.buses[bus]} at ${moment(history.timeOf(index), this.dated, history.about.step_s < 1)}: ${value}`,
    );
  }

  onKey(event) {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step || !this.history?.about) return;
    event.preventDefault();
    const { width, height } = this.plot.rect,
      cell = [width / (this.history.last - this.history.first + 1), Math.max(1, height / this.rows.length)];
    const { left, top } = this.plot.cursor,
      from = left >= 0 ? [left, top] : [width + cell[0] / 2, cell[1] / 2];
    const [x, y] = [width, height].map((size, axis) =>
      Math.max(cell[axis] / 2, Math.min(size - cell[axis] / 2, from[axis] + step[axis] * cell[axis])),
    );
    this.plot.setCursor({ left: x, top: y });
  }
}
