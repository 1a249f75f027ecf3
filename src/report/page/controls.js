// Zooming, panning and the keys.

const [FEWEST_COLUMNS, FEWEST_BYTES] = [0.5, 8];

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** Shows as much of the given columns and bytes as lies inside the plan. */
function look(x0, x1, y0, y1) {
  const within = (from, to, least, whole) => {
    const length = clamp(to - from, Math.min(least, whole), whole);
    const start = clamp((from + to - length) / 2, 0, whole - length);
    return [start, start + length];
  };
  [x0, x1] = within(x0, x1, FEWEST_COLUMNS, columns);
  [y0, y1] = within(y0, y1, Math.max(FEWEST_BYTES, state.memory.height / 2 ** 44), state.memory.height);
  state.view = { x0, x1, y0, y1 };
  redraw();
}

const reset = () => look(0, columns, 0, state.memory.height);

/** Scales each axis's range about a point, by default the middle. */
function zoom(across, up, x = (state.view.x0 + state.view.x1) / 2, y = (state.view.y0 + state.view.y1) / 2) {
  const { x0, x1, y0, y1 } = state.view;
  [across, up] = [Math.max(across, FEWEST_COLUMNS / (x1 - x0)), Math.max(up, FEWEST_BYTES / (y1 - y0))];
  look(x - (x - x0) * across, x + (x1 - x) * across, y - (y - y0) * up, y + (y1 - y) * up);
}

/** Moves `view` by shares of its width and height. */
function pan(right, up, { x0, x1, y0, y1 } = state.view) {
  const [x, y] = [right * (x1 - x0), up * (y1 - y0)];
  look(x0 + x, x1 + x, y0 + y, y1 + y);
}

function showMemory(index) {
  state.memory = measure(memories[index]);
  $("memory").value = index;
  raster.image = null;
  reset();
  showLive(memories.length > 1 && !data.crowd.length ? state.memory.peakColumn : Math.min(data.focus, columns - 1));
}

/** Selects the first of `buffers`, and frames them with some of their surroundings. */
function reveal(buffers) {
  select(buffers[0] ?? -1);
  const placed = buffers.filter((buffer) => memoryOf[buffer] >= 0);
  if (placed.length === 0) return;
  if (memories[memoryOf[placed[0]]] !== state.memory) showMemory(memoryOf[placed[0]]);
  const around = (startOf, endOf, margin) => {
    const [from, to] = [Math.min(...placed.map(startOf)), Math.max(...placed.map(endOf))];
    return [from - margin * (to - from), to + margin * (to - from)];
  };
  look(
    ...around((buffer) => firstColumn[buffer] - 1, (buffer) => endColumn[buffer] + 1, 1),
    ...around((buffer) => data.offsets[buffer], (buffer) => data.offsets[buffer] + data.sizes[buffer], 3),
  );
}

/** Gives a plot the wheel, dragging, clicks and hovering. The curve moves in time only. */
function listen(frame, areaOf, vertical, { onClick, onHover }) {
  let drag = null;
  const point = (event) => {
    const { left, top } = frame.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  frame.addEventListener("wheel", (event) => {
    event.preventDefault();
    const [plot, [x, y]] = [areaOf(), point(event)];
    // Browsers turn a shifted wheel sideways, so only an unshifted one pans.
    if (!event.shiftKey && Math.abs(event.deltaX) > Math.abs(event.deltaY)) return pan(event.deltaX / plot.width, 0);
    const factor = Math.exp(clamp((event.deltaY || event.deltaX) * (event.deltaMode ? 0.06 : 0.002), -1, 1));
    zoom(event.altKey ? 1 : factor, vertical && !event.shiftKey ? factor : 1, plot.column(x), plot.bytes(y));
    showTooltip(event, null);
  }, { passive: false });
  frame.onpointerdown = (event) => {
    if (event.button !== 0) return;
    frame.setPointerCapture(event.pointerId);
    drag = { start: point(event), view: state.view, boxes: vertical && event.shiftKey, moved: false };
  };
  frame.onpointermove = (event) => {
    const [plot, [x, y]] = [areaOf(), point(event)];
    showTooltip(event, drag ? null : onHover(x, y));
    if (!drag || !(drag.moved ||= Math.hypot(x - drag.start[0], y - drag.start[1]) > 4)) return;
    if (drag.boxes) {
      state.box = [...drag.start, x, y];
      redraw(drawOverlay);
    } else {
      pan((drag.start[0] - x) / plot.width, vertical ? (y - drag.start[1]) / plot.height : 0, drag.view);
    }
  };
  frame.onpointerup = (event) => {
    const [plot, ascending] = [areaOf(), (a, b) => a - b];
    if (state.box) {
      const [x, y, toX, toY] = state.box;
      look(...[x, toX].map(plot.column).sort(ascending), ...[y, toY].map(plot.bytes).sort(ascending));
    } else if (drag && !drag.moved) {
      onClick(...point(event));
    }
    drag = state.box = null;
  };
  frame.onpointercancel = () => (drag = state.box = null);
  frame.onpointerleave = (event) => {
    state.hovered = -1;
    showTooltip(event, null);
    redraw(drawOverlay);
  };
  frame.ondblclick = reset;
}

listen($("plan-frame"), planArea, true, {
  onClick: (x, y) => select(bufferAt(x, y)),
  onHover(x, y) {
    const buffer = bufferAt(x, y);
    if (buffer !== state.hovered) redraw(drawOverlay);
    state.hovered = buffer;
    return buffer < 0 ? null : details(buffer);
  },
});

/** The fullest of the columns under one pixel of the curve, which is the one drawn. */
function columnAt(x) {
  const [plot, { live }] = [curveArea(), state.memory];
  let fullest = clamp(Math.floor(plot.column(x)), 0, columns - 1);
  for (let column = fullest; column < Math.min(plot.column(x + 1), columns); column++) {
    if (live[column] > live[fullest]) fullest = column;
  }
  return fullest;
}

listen($("curve-frame"), curveArea, false, {
  onClick: (x) => showLive(columnAt(x)),
  onHover: (x) => [`step ${data.steps[columnAt(x)] ?? 0}: ${exact(state.memory.live[columnAt(x)])} live`],
});

const keys = {
  "/": () => $("search").select(),
  "+": () => zoom(0.5, 0.5),
  "=": () => zoom(0.5, 0.5),
  "-": () => zoom(2, 2),
  0: reset,
  ArrowLeft: () => pan(-0.2, 0),
  ArrowRight: () => pan(0.2, 0),
  ArrowUp: () => pan(0, 0.2),
  ArrowDown: () => pan(0, -0.2),
  Escape: () => select(-1),
};
addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
});
$("zoom-in").onclick = keys["+"];
$("zoom-out").onclick = keys["-"];
$("reset").onclick = reset;
$("memory").onchange = () => showMemory(Number($("memory").value));
$("search").oninput = () => search($("search").value);
$("search").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  // Each Enter moves on to the next match, starting with one that has exactly this name.
  const found = search($("search").value), current = found.indexOf(state.selected);
  const named = Math.max(found.findIndex((buffer) => data.names[buffer] === $("search").value.trim()), 0);
  if (found.length) reveal([found[current < 0 ? named : (current + 1) % found.length]]);
};

showHeading();
showFaults();
showMemory(Math.max(memoryOf[data.faults[0]?.buffers[0] ?? data.crowd[0]] ?? 0, 0));
new ResizeObserver(() => redraw()).observe($("plan-frame"));
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
