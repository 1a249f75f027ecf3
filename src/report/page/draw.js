// The plots. Blocks are rasterised into a map from pixel to block, so a frame costs one pass over
// the blocks and one over the pixels however many there are, and hovering is a look-up.

const MARGIN = { left: 76, right: 8, top: 16, bottom: 6 };
const TIME_AXIS = 20;
const FONT = "11px system-ui, sans-serif";
const MOST_LABELS = 500;
const MOST_OUTLINES = 3000;
/** How many times over a broken plan may cover the picture before hidden blocks are skipped. */
const MOST_OVERDRAW = 12;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const ratio = () => Math.min(devicePixelRatio, 2);

/** A canvas's plotting area in CSS pixels, with maps to and from columns and bytes. */
function area(canvas, view = state.view, below = MARGIN.bottom) {
  const { left, top } = MARGIN;
  const width = Math.max(canvas.clientWidth - left - MARGIN.right, 1);
  const height = Math.max(canvas.clientHeight - top - below, 1);
  const [across, up] = [width / (view.x1 - view.x0), height / (view.y1 - view.y0)];
  return {
    left, top, width, height, view,
    x: (column) => left + (column - view.x0) * across,
    y: (bytes) => top + (view.y1 - bytes) * up,
    column: (x) => view.x0 + (x - left) / across,
    bytes: (y) => view.y1 - (y - top) / up,
  };
}

const planArea = () => area($("plan"));
const curveArea = () => area($("curve"), { ...state.view, y0: 0, y1: state.memory.height * 1.1 }, TIME_AXIS);

function cleared(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((length) => Math.round(length * ratio()));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  pen.setTransform(ratio(), 0, 0, ratio(), 0, 0);
  pen.clearRect(0, 0, canvas.clientWidth + 1, canvas.clientHeight + 1);
  return Object.assign(pen, { font: FONT, textBaseline: "middle" });
}

function clipped(pen, plot, draw) {
  pen.save();
  pen.beginPath();
  pen.rect(plot.left, plot.top, plot.width, plot.height);
  pen.clip();
  draw();
  pen.restore();
}

// `owners` holds, per device pixel, one more than the index of the block that is there.
const raster = { owners: new Int32Array(), image: null, canvas: document.createElement("canvas") };

/** Fills `raster.owners`, and returns the blocks with room for a label and the marked ones in sight. */
function rasterise(plot) {
  const [width, height] = [plot.width, plot.height].map((length) => Math.round(length * ratio()));
  if (raster.image?.width !== width || raster.image.height !== height) {
    Object.assign(raster, { owners: new Int32Array(width * height), image: new ImageData(width, height) });
    Object.assign(raster.canvas, { width, height });
  }
  const owners = raster.owners.fill(0);
  const { blocks } = state.memory;
  const { x0, x1, y0, y1 } = plot.view;
  const [across, up] = [width / (x1 - x0), height / (y1 - y0)];
  const [labelWidth, labelHeight] = [34 * ratio(), 14 * ratio()];
  const [roomy, marked] = [[], []];

  const pass = (wantsMarks) => {
    let budget = MOST_OVERDRAW * owners.length;
    for (let at = 0; at < blocks.length; at += STRIDE) {
      if (marks[blocks[at + BUFFER]] > 0 !== wantsMarks) continue;
      const from = blocks[at + FROM], to = blocks[at + TO];
      const low = blocks[at + OFFSET], high = low + blocks[at + BYTES];
      if (to <= x0 || from >= x1 || high <= y0 || low >= y1) continue;
      let left = Math.round(Math.max(from - x0, 0) * across), right = Math.round((Math.min(to, x1) - x0) * across);
      let top = Math.round(Math.max(y1 - high, 0) * up), bottom = Math.round((y1 - Math.max(low, y0)) * up);
      // A block thinner than a pixel gets one if it is free, so that nothing alone disappears.
      const thin = left === right || top === bottom;
      if (left === right) right = (left = Math.min(left, width - 1)) + 1;
      if (top === bottom) bottom = (top = Math.min(top, height - 1)) + 1;
      if (wantsMarks && marked.length < MOST_OUTLINES) marked.push(at);
      if (thin || budget < 0) {
        const owner = owners[((top + bottom) >> 1) * width + ((left + right) >> 1)];
        if (owner && (!wantsMarks || marks[blocks[(owner - 1) * STRIDE + BUFFER]])) continue;
      }
      budget -= (right - left) * (bottom - top);
      const id = at / STRIDE + 1;
      for (let row = top * width; row < bottom * width; row += width) {
        for (let pixel = row + left; pixel < row + right; pixel++) owners[pixel] = id;
      }
      if (right - left > labelWidth && bottom - top > labelHeight && roomy.length < MOST_LABELS) roomy.push(at);
    }
  };
  pass(false);
  pass(true);
  return { roomy, marked };
}

function packed(hex, alpha) {
  const channels = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  return new Uint32Array(Uint8Array.of(...channels, alpha).buffer)[0];
}

/** Colours the raster. A block at least three pixels across gets a faint edge. */
function paint() {
  const { owners, image } = raster;
  const { blocks } = state.memory;
  const pixels = new Uint32Array(image.data.buffer);
  const strength = state.searching ? 0.3 : data.faults.length + data.crowd.length ? 0.55 : 1;
  const inks = (alpha) => [
    ...data.palette.map((hex) => packed(hex, alpha * strength)),
    packed(colour("bad"), alpha * (state.searching ? 0.3 : 0.9)),
    packed(colour("match"), alpha),
  ];
  const [fills, edges] = [inks(255), inks(90)];
  const { width } = image;
  let last = 0, ink = 0;
  for (let pixel = 0; pixel < owners.length; pixel++) {
    const id = owners[pixel];
    if (id === 0) {
      pixels[pixel] = 0;
      continue;
    }
    if (id !== last) {
      const at = (id - 1) * STRIDE, mark = marks[blocks[at + BUFFER]];
      ink = mark ? data.palette.length + (mark >> 1) : blocks[at + SHADE];
      last = id;
    }
    const inside = pixel >= width && pixel < owners.length - 2 * width;
    const edge = inside && ((owners[pixel - 1] !== id && owners[pixel + 2] === id)
      || (owners[pixel - width] !== id && owners[pixel + 2 * width] === id));
    pixels[pixel] = edge ? edges[ink] : fills[ink];
  }
  raster.canvas.getContext("2d").putImageData(image, 0, 0);
}

/** The buffer at or within two pixels of a point on the plan, or -1. */
function bufferAt(x, y) {
  if (!raster.image) return -1;
  const { width, height } = raster.image;
  const [column, row] = [x - MARGIN.left, y - MARGIN.top].map((length) => Math.floor(length * ratio()));
  for (const [right, down] of [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1], [-2, 0], [2, 0], [0, -2], [0, 2]]) {
    const inside = column + right >= 0 && column + right < width && row + down >= 0 && row + down < height;
    const id = inside && raster.owners[(row + down) * width + column + right];
    if (id) return state.memory.blocks[(id - 1) * STRIDE + BUFFER];
  }
  return -1;
}

/** The part of a block that is in sight, as x, y, width and height. */
function rectangle(plot, at) {
  const { blocks } = state.memory;
  const { x0, x1, y0, y1 } = plot.view;
  const [left, right] = [plot.x(Math.max(blocks[at + FROM], x0)), plot.x(Math.min(blocks[at + TO], x1))];
  const top = plot.y(Math.min(blocks[at + OFFSET] + blocks[at + BYTES], y1));
  return [left, top, right - left, plot.y(Math.max(blocks[at + OFFSET], y0)) - top];
}

function drawLabels(pen, plot, roomy) {
  const { blocks } = state.memory;
  const [ink, faded] = [colour("ink"), state.searching || data.faults.length + data.crowd.length > 0];
  pen.textAlign = "left";
  for (const at of roomy) {
    const [x, y, width, height] = rectangle(plot, at);
    const buffer = blocks[at + BUFFER], mark = marks[buffer];
    if ((state.searching && !(mark & MATCH)) || bufferAt(x + 6, y + height / 2) !== buffer) continue;
    const room = Math.floor((width - 8) / 6.4), name = data.names[buffer];
    const isDark = mark ? mark === CULPRIT : blocks[at + SHADE] > 3;
    pen.fillStyle = faded && !mark ? ink : isDark ? "#fff" : "#1b2430";
    pen.fillText(name.length > room ? `${name.slice(0, room - 1)}…` : name, x + 4, y + height / 2 + 1, width - 8);
  }
}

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
  const { peak, capacity } = state.memory;
  const rules = [[peak, memories.length > 1 ? "most live" : "lower bound", "ink", "right"], [capacity, "capacity", "bad", "left"]];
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

function drawPlan() {
  const [pen, plot] = [cleared($("plan")), planArea()];
  const { roomy, marked } = rasterise(plot);
  paint();
  drawBytesAxis(pen, plot);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(raster.canvas, plot.left, plot.top, plot.width, plot.height);
  // Outlines show where marked blocks lie under each other, and make the smallest visible.
  const [match, bad] = [colour("match"), data.faults.length ? "#8c140b" : colour("bad")];
  pen.lineWidth = 1;
  for (const at of marked) {
    const [x, y, width, height] = rectangle(plot, at);
    const isMatch = marks[state.memory.blocks[at + BUFFER]] & MATCH, isTiny = Math.min(width, height) < 3;
    pen.strokeStyle = isMatch ? match : bad;
    if (isTiny) pen.strokeRect(x - 0.5, y - 0.5, width + 1, height + 1);
    else if (data.faults.length) pen.strokeRect(x, y, width, height);
  }
  clipped(pen, plot, () => drawLabels(pen, plot, roomy));
  drawRules(pen, plot);
  drawCaption(pen, plot, "offset");
}

/** Where columns are thinner than a pixel, each pixel shows its highest. */
function drawCurve() {
  const [pen, plot] = [cleared($("curve")), curveArea()];
  const { live, capacity } = state.memory;
  const [normal, over] = [`${colour("accent")}aa`, colour("bad")];
  drawBytesAxis(pen, plot);
  for (let x = plot.left; x < plot.left + plot.width; x++) {
    let most = 0;
    const end = Math.min(plot.column(x + 1), columns);
    for (let column = Math.floor(plot.column(x)); column < end; column++) most = Math.max(most, live[column]);
    const fitting = Math.min(most, capacity ?? most);
    pen.fillStyle = normal;
    pen.fillRect(x, plot.y(fitting), 1, plot.y(0) - plot.y(fitting));
    pen.fillStyle = over;
    pen.fillRect(x, plot.y(most), 1, plot.y(fitting) - plot.y(most));
  }
  drawCursor(pen, plot);
  drawRules(pen, plot);
  drawTimeAxis(pen, plot);
  drawCaption(pen, plot, "bytes live");
}

function drawOverlay() {
  const [pen, plot] = [cleared($("overlay")), planArea()];
  const { blocks } = state.memory;
  drawCursor(pen, plot);
  Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 2 });
  for (let at = 0; at < blocks.length; at += STRIDE) {
    if (blocks[at + BUFFER] !== state.hovered && blocks[at + BUFFER] !== state.selected) continue;
    const [x, y, width, height] = rectangle(plot, at);
    if (width > 0 && height > 0) pen.strokeRect(x, y, width, height);
  }
  if (state.box) {
    const [x, y, toX, toY] = state.box;
    pen.fillStyle = `${colour("ink")}22`;
    pen.fillRect(x, y, toX - x, toY - y);
  }
}

const pending = new Set();

/** Draws the given layers, or all, once before the next frame. */
function redraw(...layers) {
  if (pending.size === 0) {
    requestAnimationFrame(() => {
      const due = [...pending];
      pending.clear();
      for (const draw of due) draw();
    });
  }
  for (const draw of layers.length ? layers : [drawPlan, drawCurve, drawOverlay]) pending.add(draw);
}
