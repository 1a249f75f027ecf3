// What is drawn over the plan: the listed step, the selection, links between pieces, and a fault.

/** The colours of a fault's buffers. */
const PARTIES = ["first", "second"];

function eachBlockOf(buffers, visit) {
  const { blocks } = state.memory, wanted = new Set(buffers);
  wanted.delete(-1);
  for (let at = 0; wanted.size && at < blocks.length; at += STRIDE) {
    if (wanted.has(blocks[at + BUFFER])) visit(at);
  }
}

/** Joins the end of each piece to the start of the next. */
function drawLinks(pen, plot, pieces) {
  const here = pieces.filter((piece) => memories[memoryOf[piece]] === state.memory);
  const middle = (piece) => plot.y(data.offsets[piece] + data.sizes[piece] / 2);
  for (let next = 1; next < here.length; next++) {
    const [from, to] = [here[next - 1], here[next]];
    pen.beginPath();
    pen.moveTo(plot.x(endColumn[from]), middle(from));
    pen.lineTo(plot.x(firstColumn[to]), middle(to));
    pen.stroke();
  }
}

function drawTag(pen, plot, text, x, y, ink) {
  const shown = shortened(pen, text, plot.width - 12), width = pen.measureText(shown).width + 8;
  const [left, top] = [clamp(x, plot.left, plot.left + plot.width - width), clamp(y, plot.top, plot.top + plot.height - 17)];
  pen.fillStyle = ink;
  pen.fillRect(left, top, width, 17);
  Object.assign(pen, { fillStyle: colour("card"), textAlign: "left" });
  pen.fillText(shown, left + 4, top + 9);
}

/** Veils the plan, and draws on it the fault's buffers and the bytes at fault. */
function drawFault(pen, plot, { buffers, regions }) {
  if (memories[memoryOf[buffers[0]]] !== state.memory) return;
  pen.fillStyle = `${colour("card")}d0`;
  pen.fillRect(plot.left, plot.top, plot.width, plot.height);
  const tags = [];
  buffers.forEach((buffer, party) => eachBlockOf([buffer], (at) => {
    const [x, y, width, height] = rectangle(plot, at), ink = colour(PARTIES[party]);
    if (width <= 0 || height <= 0) return;
    Object.assign(pen, { fillStyle: `${ink}44`, strokeStyle: ink, lineWidth: 2 });
    pen.fillRect(x, y, width, height);
    pen.strokeRect(x, y, width, height);
    // One tag above and one below, so that both can be read where the buffers coincide.
    tags[party] ??= [`${data.names[buffer]} · ${human(data.sizes[buffer])}`, x, party ? y + height : y - 17, ink];
  }));
  regions.forEach(([from, to, low, high], index) => {
    const [x, y, width, height] = inSight(plot, from, to, low, high);
    if (width <= 0 || height <= 0) return;
    pen.fillStyle = colour("bad");
    pen.fillRect(x, y, Math.max(width, 2), Math.max(height, 2));
    if (index === 0) tags.push([`${human(high - low)} ${buffers.length > 1 ? "shared" : "too many"}`, x + 4, y + height / 2 - 8, colour("ink")]);
  });
  tags.forEach((tag) => drawTag(pen, plot, ...tag));
}

function drawOverlay() {
  const [pen, plot] = [cleared($("overlay")), planArea()];
  drawCursor(pen, plot);
  if (state.fault) clipped(pen, plot, () => drawFault(pen, plot, state.fault));
  const outlined = [state.hovered, state.selected].filter((buffer) => buffer >= 0 && !state.fault?.buffers.includes(buffer)).map(piecesOf);
  Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 2 });
  eachBlockOf(outlined.flat(), (at) => {
    const [x, y, width, height] = rectangle(plot, at);
    if (width > 0 && height > 0) pen.strokeRect(x, y, width, height);
  });
  clipped(pen, plot, () => outlined.forEach((pieces) => drawLinks(pen, plot, pieces)));
  if (state.box) {
    const [x, y, toX, toY] = state.box;
    pen.fillStyle = `${colour("ink")}22`;
    pen.fillRect(x, y, toX - x, toY - y);
  }
}
