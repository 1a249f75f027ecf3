// Axes, rules, and the curve of live bytes.

function drawBytesAxis(pen, plot) {
  const { y0, y1 } = plot.view;
  const spacing = Math.max(2 ** Math.ceil(Math.log2((y1 - y0) / Math.max(plot.height / 40, 3))), 1);
  const [line, soft] = [colour("line"), colour("soft")];
  pen.textAlign = "right";
  for (let tick = 0, first = Math.ceil(y0 / spacing); tick < 64 && (first + tick) * spacing <= y1; tick++) {
    const bytes = (first + tick) * spacing, y = Math.round(plot.y(bytes));
    pen.fillStyle = line;
    pen.fillRect(plot.left, y, plot.width, 1);
    pen.fillStyle = soft;
    // Close up, rounded units would all read the same.
    pen.fillText(y1 / spacing > 100 ? `${bytes}` : human(bytes, 2), plot.left - 8, y, plot.left - 8);
  }
}

function drawTimeAxis(pen, plot) {
  const { x0, x1 } = plot.view;
  const room = 50 + 7 * Math.max(data.steps[0]?.length ?? 0, data.steps.at(-1)?.length ?? 0);
  const least = Math.max(((x1 - x0) * room) / plot.width, 1), decade = 10 ** Math.floor(Math.log10(least));
  const spacing = [1, 2, 5, 10].map((factor) => factor * decade).find((candidate) => candidate >= least);
  const y = plot.top + plot.height;
  Object.assign(pen, { fillStyle: colour("soft"), textAlign: "center" });
  pen.fillText("step", plot.left - 52, y + 13);
  for (let column = Math.ceil(x0 / spacing) * spacing; column <= x1 && column < data.steps.length; column += spacing) {
    const half = pen.measureText(data.steps[column]).width / 2;
    pen.fillRect(plot.x(column), y, 1, 4);
    pen.fillText(data.steps[column], Math.min(Math.max(plot.x(column), plot.left + half - 20), plot.left + plot.width - half), y + 13);
  }
}

/** The dashed lines: the most bytes live at once, and the capacity. */
function drawRules(pen, plot) {
  const { bound, capacity } = state.memory;
  const rules = [[bound, memories.length > 1 ? "most live" : "lower bound", "ink", "right"], [capacity, "capacity", "bad", "left"]];
  for (const [bytes, label, ink, textAlign] of rules) {
    if (bytes === null || bytes < plot.view.y0 || bytes > plot.view.y1) continue;
    const y = Math.round(plot.y(bytes)) + 0.5, text = `${label} ${human(bytes)}`;
    const x = textAlign === "left" ? plot.left + 6 : plot.left + plot.width - 6;
    const line = new Path2D(`M${plot.left} ${y}h${plot.width}`);
    Object.assign(pen, { textAlign, strokeStyle: colour("card"), fillStyle: colour(ink), lineWidth: 1 });
    pen.stroke(line);
    pen.strokeStyle = colour(ink);
    pen.setLineDash([5, 4]);
    pen.stroke(line);
    pen.setLineDash([]);
    Object.assign(pen, { strokeStyle: colour("card"), lineWidth: 3, lineJoin: "round" });
    pen.strokeText(text, x, y - 8);
    pen.fillText(text, x, y - 8);
  }
}

function drawCaption(pen, plot, caption) {
  Object.assign(pen, { fillStyle: colour("soft"), textAlign: "left" });
  pen.fillText(caption, plot.left, 6);
}

function drawCursor(pen, plot) {
  const [x, width] = [plot.x(state.column), plot.x(state.column + 1) - plot.x(state.column)];
  pen.fillStyle = `${colour("ink")}${width > 3 ? "22" : "55"}`;
  clipped(pen, plot, () => pen.fillRect(x, plot.top, Math.max(width, 1), plot.height));
}

/** The fullest of the columns under one pixel of the curve, which is the one drawn. */
function columnAt(plot, x) {
  const { live } = state.memory, end = Math.min(plot.column(x + 1), columns);
  let fullest = clamp(Math.floor(plot.column(x)), 0, columns - 1);
  for (let column = fullest + 1; column < end; column++) if (live[column] > live[fullest]) fullest = column;
  return fullest;
}

/** Stacks the kinds, and marks what is above the capacity. */
function drawCurve() {
  const [pen, plot] = [cleared($("curve")), curveArea()];
  const { live, layers, capacity } = state.memory;
  const drawn = Array.from({ length: plot.width }, (_, x) => columnAt(plot, plot.left + x));
  const fill = (ink, lows, highs) => {
    pen.fillStyle = ink;
    highs.forEach((high, x) => high > lows[x] && pen.fillRect(plot.left + x, plot.y(high), 1, plot.y(lows[x]) - plot.y(high)));
  };
  drawBytesAxis(pen, plot);
  let lows = drawn.map(() => 0);
  layers.forEach((layer, kind) => {
    const highs = drawn.map((column, x) => lows[x] + layer[column]);
    fill(data.kinds.length ? data.palette[kind] : `${colour("accent")}aa`, lows, highs);
    lows = highs;
  });
  // Red over all the excess would hide its kinds.
  const cap = data.kinds.length ? plot.bytes(0) - plot.bytes(3) : Infinity;
  if (capacity !== null) fill(colour("bad"), drawn.map((column) => Math.max(capacity, live[column] - cap)), drawn.map((column) => live[column]));
  drawCursor(pen, plot);
  drawRules(pen, plot);
  drawTimeAxis(pen, plot);
  drawCaption(pen, plot, data.kinds.length ? "bytes live, by kind" : "bytes live");
}
