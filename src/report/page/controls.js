// Zooming, panning and the keys.

const [FEWEST_COLUMNS, FEWEST_BYTES] = [0.5, 8];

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
  state.column = memories.length > 1 && !data.crowd.length ? state.memory.peakColumn : Math.min(data.focus, columns - 1);
  outdate("steps");
  showStep(state.column);
}

/** Lists a step in place of whatever was chosen, and pans to it if it is out of sight. */
function goToStep(wanted) {
  const column = clamp(wanted, 0, columns - 1), { x0, x1 } = state.view;
  if (column + 1 <= x0 || column >= x1) pan((column + 0.5 - (x0 + x1) / 2) / (x1 - x0), 0);
  deselect();
  showStep(column);
}

function chooseStep(column) {
  goToStep(column);
  showDetails(stepDetails(column));
}

/** Frames regions of a buffer's memory, with `margin` times their height above and below. */
function frameRegions(buffer, regions, margin) {
  if (!(memoryOf[buffer] >= 0)) return;
  if (memories[memoryOf[buffer]] !== state.memory) showMemory(memoryOf[buffer]);
  const [from, to, low, high] = [Math.min, Math.max, Math.min, Math.max].map((extreme, side) => (
    regions.reduce((found, region) => extreme(found, region[side]), regions[0][side])));
  const [beside, above] = [to - from + 1, margin * (high - low)];
  look(from - beside, to + beside, low - above, high + above);
}

function regionOf(buffer) {
  const offset = data.offsets?.[buffer];
  return [firstColumn[buffer], endColumn[buffer], offset, offset + data.sizes[buffer]];
}

/** Selects a buffer, and frames it or the given buffers. */
function reveal(buffer, framed = [buffer]) {
  frameRegions(buffer, framed.filter((piece) => memoryOf[piece] === memoryOf[buffer]).map(regionOf), 3);
  select(buffer);
}

/** Frames the bytes at fault, however small they are beside their buffers. */
function revealFault(fault) {
  frameRegions(fault.buffers[0], fault.regions.length ? fault.regions : fault.buffers.map(regionOf), 1.5);
  showDetails(faultDetails(fault), { fault });
}

/** Gives a plot the wheel, dragging, pinching, clicks and hovering. The curve moves in time only. */
function listen(frame, areaOf, vertical, { onClick, onHover }) {
  let drag = null;
  const fingers = new Map();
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
    fingers.set(event.pointerId, point(event));
    drag = fingers.size > 1 ? null : { start: point(event), view: state.view, boxes: vertical && event.shiftKey, moved: false };
  };
  const grip = () => {
    const [[x, y], [otherX, otherY]] = fingers.values();
    return { x: (x + otherX) / 2, y: (y + otherY) / 2, spread: Math.max(Math.hypot(x - otherX, y - otherY), 1) };
  };
  const pinch = (event) => {
    const [plot, before] = [areaOf(), grip()];
    fingers.set(event.pointerId, point(event));
    const after = grip(), factor = before.spread / after.spread;
    zoom(factor, vertical ? factor : 1, plot.column(before.x), plot.bytes(before.y));
    pan((before.x - after.x) / plot.width, vertical ? (after.y - before.y) / plot.height : 0);
  };
  const release = (event) => {
    fingers.delete(event.pointerId);
    drag = state.box = null;
  };
  frame.onpointermove = (event) => {
    if (fingers.size > 1) return pinch(event);
    if (fingers.has(event.pointerId)) fingers.set(event.pointerId, point(event));
    const [plot, [x, y]] = [areaOf(), point(event)];
    showTooltip(event, fingers.size ? null : onHover(x, y));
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
    release(event);
  };
  frame.onpointercancel = release;
  frame.onpointerleave = (event) => {
    state.hovered = -1;
    showTooltip(event, null);
    redraw(drawOverlay);
  };
  frame.ondblclick = reset;
  // The click that follows a tap would land on the details that the tap has just opened.
  frame.addEventListener("touchend", (event) => event.cancelable && event.preventDefault());
}

listen($("plan-frame"), planArea, true, {
  onClick: (x, y) => select(bufferAt(x, y)),
  onHover(x, y) {
    const buffer = bufferAt(x, y);
    if (buffer !== state.hovered) redraw(drawOverlay);
    state.hovered = buffer;
    return buffer < 0 ? null : bufferDetails(buffer, MOST_ROWS_IN_TOOLTIP);
  },
});

listen($("curve-frame"), curveArea, false, {
  onClick(x) {
    goToStep(columnAt(curveArea(), x));
    if (state.tab !== "lines") showTab("live");
  },
  onHover: (x) => stepDetails(columnAt(curveArea(), x)),
});

/** Closes the details, or if they are closed ends the search. */
function back() {
  if (state.chosen) return deselect();
  $("search").value = "";
  searchAgain();
}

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
  "[": () => goToStep(state.column - 1),
  "]": () => goToStep(state.column + 1),
  p: () => goToStep(state.memory.peakColumn),
  Escape: back,
};
const rowKeys = {
  ArrowDown: (row) => row.nextElementSibling?.focus(),
  ArrowUp: (row) => (row.previousElementSibling ?? $("search")).focus(),
};
addEventListener("keydown", (event) => {
  const { target, key } = event;
  // Many keyboards type brackets with AltGr or Option.
  const isShortcut = event.metaKey || ((event.ctrlKey || event.altKey) && !"[]".includes(key));
  const action = (target.matches(".row") && rowKeys[key]) || keys[key];
  if (target.matches("input, select") || isShortcut || !action) return;
  event.preventDefault();
  action(target);
});
$("previous").onclick = keys["["];
$("next").onclick = keys["]"];
$("peak").onclick = keys.p;
$("zoom-in").onclick = keys["+"];
$("zoom-out").onclick = keys["-"];
$("reset").onclick = reset;
$("memory").onchange = () => showMemory(Number($("memory").value));

showHeading();
$("tabs").append(...tabs.map(({ button }) => button));
state.tab = tabs[0].id;
showMemory(Math.max(memoryOf[data.faults[0]?.buffers[0] ?? data.crowd[0]] ?? 0, 0));
new ResizeObserver(() => redraw()).observe($("plan-frame"));
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
