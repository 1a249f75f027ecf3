// The plan. Blocks are rasterised into a map from pixel to block, so a frame costs one pass over
// the blocks and one over the pixels however many there are, and hovering is a look-up.

const MARGIN = { left: 76, right: 8, top: 16, bottom: 6 };
const TIME_AXIS = 20;
const FONT = "11px system-ui, sans-serif";
const MOST_LABELS = 500;
const MOST_OUTLINES = 3000;
/** With more evicted tensors than this, only the one under the pointer has its pieces linked. */
const MOST_LINKED = 100;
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

/** Colours the raster. A block at least three pixels across gets a faint edge, and an evicted one stripes. */
function paint() {
  const { owners, image } = raster;
  const { blocks } = state.memory;
  const pixels = new Uint32Array(image.data.buffer);
  const strength = state.highlighted ? 0.3 : data.faults.length + data.crowd.length ? 0.55 : 1;
  const inks = (alpha) => [
    ...data.palette.map((hex) => packed(hex, alpha * strength)),
    packed(colour("bad"), alpha * (state.highlighted ? 0.3 : 0.9)),
    packed(colour("match"), alpha),
  ];
  const [fills, edges] = [inks(255), inks(90)];
  const { width } = image;
  let last = 0, ink = 0, striped = false;
  for (let pixel = 0; pixel < owners.length; pixel++) {
    const id = owners[pixel];
    if (id === 0) {
      pixels[pixel] = 0;
      continue;
    }
    if (id !== last) {
      const at = (id - 1) * STRIDE, mark = marks[blocks[at + BUFFER]];
      ink = mark ? data.palette.length + (mark >> 1) : blocks[at + SHADE];
      striped = pieces.size > 0 && evicted[blocks[at + BUFFER]] !== "";
      last = id;
    }
    const inside = pixel >= width && pixel < owners.length - 2 * width;
    const edge = inside && ((owners[pixel - 1] !== id && owners[pixel + 2] === id)
      || (owners[pixel - width] !== id && owners[pixel + 2 * width] === id));
    pixels[pixel] = edge || (striped && ((pixel % width) + Math.floor(pixel / width)) % 8 < 2) ? edges[ink] : fills[ink];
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

/** The part of some columns and bytes that is in sight, as x, y, width and height. */
function inSight(plot, from, to, low, high) {
  const { x0, x1, y0, y1 } = plot.view;
  const [left, top] = [plot.x(Math.max(from, x0)), plot.y(Math.min(high, y1))];
  return [left, top, plot.x(Math.min(to, x1)) - left, plot.y(Math.max(low, y0)) - top];
}

function rectangle(plot, at) {
  const { blocks } = state.memory;
  return inSight(plot, blocks[at + FROM], blocks[at + TO], blocks[at + OFFSET], blocks[at + OFFSET] + blocks[at + BYTES]);
}

// Made when first needed, since that loads tables.
let graphemes = null;

/** As much of `text` as is `room` pixels wide, cut only between what a reader sees as characters. */
function shortened(pen, text, room) {
  // No character that can be seen is narrower than a pixel.
  let width = pen.measureText(text.slice(0, room)).width;
  if (width <= room && text.length <= room) return text;
  const segments = (graphemes ??= new Intl.Segmenter()).segment(text);
  let end = Math.min(text.length, room);
  do {
    end = segments.containing(Math.min(Math.floor((end * room) / width), end - 1))?.index ?? 0;
    width = pen.measureText(`${text.slice(0, end)}…`).width;
  } while (width > room && end > 0);
  return `${text.slice(0, end)}…`;
}

function drawLabels(pen, plot, roomy) {
  const { blocks } = state.memory;
  const [ink, faded] = [colour("ink"), state.highlighted || data.faults.length + data.crowd.length > 0];
  pen.textAlign = "left";
  for (const at of roomy) {
    const [x, y, width, height] = rectangle(plot, at);
    const buffer = blocks[at + BUFFER], mark = marks[buffer];
    if ((state.highlighted && !(mark & MATCH)) || bufferAt(x + 6, y + height / 2) !== buffer) continue;
    const isDark = mark ? mark === CULPRIT : data.dark[blocks[at + SHADE]];
    pen.fillStyle = faded && !mark ? ink : isDark ? "#fff" : "#1b2430";
    pen.fillText(shortened(pen, data.names[buffer], width - 8), x + 4, y + height / 2 + 1);
  }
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
  clipped(pen, plot, () => {
    pen.strokeStyle = `${colour("ink")}55`;
    if (pieces.size <= MOST_LINKED) pieces.forEach((ofOne) => drawLinks(pen, plot, ofOne));
    drawLabels(pen, plot, roomy);
  });
  drawRules(pen, plot);
  drawCaption(pen, plot, "offset");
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
