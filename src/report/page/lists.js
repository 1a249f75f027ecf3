// The heading, the legend, and the lists beside the plots.

const ROWS_AT_ONCE = 60;
const NO_LINE = "no Python line, as in a backward pass";

function showHeading() {
  $("title").textContent = data.title;
  $("count").textContent = data.count;
  $("verdict").textContent = data.verdict;
  $("verdict").classList.toggle("bad", !["optimal", "valid"].includes(data.verdict));
  $("remarks").append(...data.remarks.map((remark) => element("p", {}, remark)));
  for (const { label, value, detail } of data.facts) {
    const description = element("dd", {}, element("b", {}, value), element("small", {}, detail));
    $("facts").append(element("div", {}, element("dt", {}, label), description));
  }
  $("memory").hidden = memories.length < 2;
  memories.forEach(({ name }, value) => $("memory").append(element("option", { value }, name)));
}

function painted(properties, background) {
  const made = element("span", properties);
  made.style.background = background;
  return made;
}

/** Each kind with its bytes at the listed step, or else the sizes that the shades stand for. */
function showLegend() {
  const kind = (name, index) => element("span", { className: "kind", title: `Live at step ${data.steps[state.column]}` },
    painted({ className: "swatch" }, data.palette[index]), `${name} `, element("b", {}, human(state.memory.layers[index][state.column])));
  const shades = () => [`≤ ${human(data.shaded[0])}`, painted({ id: "shades" }, `linear-gradient(to right, ${data.palette})`), human(data.shaded[1])];
  $("legend").replaceChildren(...(data.kinds.length ? data.kinds.map(kind) : shades()));
  if (ways.length) $("legend").append(element("span", {}, element("span", { className: "swatch striped" }), ways.join(" or ")));
}

/** Fills a list, making rows only as they are scrolled to. Returns a way to get any row. */
function showList(id, [title, subtitle = ""], items, rowOf) {
  const [heading, rows] = $(id).children;
  let shown = 0;
  const extend = () => rows.append(...items.slice(shown, (shown += ROWS_AT_ONCE)).map(rowOf));
  heading.replaceChildren(title, element("small", {}, subtitle));
  rows.replaceChildren();
  rows.scrollTop = 0;
  rows.onscroll = () => rows.scrollTop + 2 * rows.clientHeight > rows.scrollHeight && extend();
  extend();
  return (index) => {
    while (shown <= index) extend();
    return rows.children[index];
  };
}

/** A row that outlines `buffer` under the pointer. */
function row(buffer, action, ...children) {
  const hover = (hovered) => () => {
    state.hovered = hovered;
    redraw(drawOverlay);
  };
  const onclick = ({ currentTarget }) => {
    currentTarget.parentNode.querySelector("[aria-current]")?.removeAttribute("aria-current");
    currentTarget.setAttribute("aria-current", "true");
    action();
  };
  return element("button", { className: "row", onclick, onpointerenter: hover(buffer ?? -1), onpointerleave: hover(-1) }, ...children);
}

/** A row's name and figure, a line about it, and a bar for its share of the largest. */
function cells(name, figure, about, share, ink = "") {
  const bar = element("i", {});
  Object.assign(bar.style, { width: `${100 * share}%`, background: ink });
  return [element("bdi", { title: name }, name), element("span", {}, figure), element("small", {}, about.filter(Boolean).join(" · ")), bar];
}

/** Lists buffers in the order given. `bytesOf` is what each holds, which in a gap is only its window. */
function showBuffers(id, heading, buffers, bytesOf = (buffer) => data.sizes[buffer]) {
  const largest = buffers.reduce((most, buffer) => Math.max(most, bytesOf(buffer)), 1);
  return showList(id, heading, buffers, (buffer) => {
    const bytes = bytesOf(buffer), placed = memoryOf[buffer] >= 0;
    const about = [
      bytes < data.sizes[buffer] && `a window of ${human(data.sizes[buffer])}`,
      (sources ?? kinds ?? data.notes[0]?.cells)?.[buffer],
      evicted?.[buffer],
      writers.get(buffer)?.[0].name,
      placed && `steps ${lifetime(buffer)}`,
    ];
    const ink = placed && data.kinds.length ? data.palette[shadeOf[buffer]] : "";
    return row(buffer, () => reveal(buffer), ...cells(data.names[buffer], human(bytes), about, bytes / largest, ink));
  });
}

/** The buffers live in a column of the memory in sight, the largest first, and the bytes that each holds. */
function heldAt(column) {
  const { blocks } = state.memory, buffers = [], held = new Float64Array(data.names.length);
  for (let at = 0; at < blocks.length; at += STRIDE) {
    if (column < blocks[at + FROM] || blocks[at + TO] <= column) continue;
    buffers.push(blocks[at + BUFFER] | 0);
    held[blocks[at + BUFFER]] = blocks[at + BYTES];
  }
  return { buffers: buffers.sort((a, b) => held[b] - held[a]), held };
}

const when = (column) => `${state.memory.live[column] === state.memory.peak ? "the peak, " : ""}step ${data.steps[column] ?? 0}`;

function showFaults() {
  if (data.faults.length) {
    const total = counted(data.faults.length, "fault");
    const heading = data.faultsCut ? [`The first ${total}`, "There are more, which were not counted"] : [total];
    showList("faults", heading, data.faults, (fault) => row(fault.buffers[0], () => revealFault(fault), element("span", {}, fault.text)));
  } else {
    const { held } = heldAt(data.focus), bytesOf = (buffer) => held[buffer] || data.sizes[buffer];
    const crowd = data.crowd.toSorted((a, b) => bytesOf(b) - bytesOf(a));
    showBuffers("faults", [`${count(crowd.length)} that did not fit together`], crowd, bytesOf);
  }
}

function showLive() {
  const { column, memory } = state, { buffers, held } = heldAt(column);
  const heading = [`Live at ${when(column)}`, `${count(buffers.length)} holding ${human(memory.live[column])}`];
  showBuffers("live", heading, buffers, (buffer) => held[buffer]);
}

function showLines() {
  const { column, memory } = state, { buffers, held } = heldAt(column), total = memory.live[column];
  const lines = [...grouped(buffers, (buffer) => sources[buffer] || NO_LINE)]
    .map(([name, own]) => ({ name, buffers: own, bytes: own.reduce((sum, buffer) => sum + held[buffer], 0) }))
    .sort((a, b) => b.bytes - a.bytes);
  showList("lines", [`By line at ${when(column)}`, `${counted(lines.length, "line")} holding ${human(total)}`], lines, (line) => {
    const choose = () => {
      highlight(line.buffers);
      showDetails(lineDetails(line));
    };
    const about = [`${((100 * line.bytes) / total).toFixed(1)}%`, counted(line.buffers.length, "buffer")];
    return row(line.buffers[0], choose, ...cells(line.name, human(line.bytes), about, line.bytes / lines[0].bytes));
  });
}

function showSteps() {
  const { live, peak } = state.memory;
  showList("steps", [counted(data.operations.length, "step"), "in order, with the bytes live at each"], data.operations, ({ column, name, repeat, outputs }) => {
    const about = [`step ${data.steps[column]}`, repeat && "recomputed", live[column] === peak && "the peak"];
    return row(outputs[0]?.buffer, () => chooseStep(column), ...cells(name, human(live[column]), about, live[column] / peak));
  });
}

/** Every step that runs again, and every tensor that leaves the arena or never enters it. */
function showEvicted() {
  const repeats = data.operations.filter(({ repeat }) => repeat).map(({ column, name, outputs }) => (
    { way: "recomputed", name, column, buffer: outputs.find(({ buffer }) => buffer !== null)?.buffer }));
  // Where steps are known they stand for what is recomputed: one that works in place has no buffer of its own.
  const tensors = [...pieces.values()].map((ofOne) => ofOne.find((buffer) => evicted[buffer] !== "recomputed" || !repeats.length))
    .filter((buffer) => buffer !== undefined).map((buffer) => ({ way: evicted[buffer], name: data.names[buffer], buffer }));
  const items = [...repeats, ...tensors, ...data.fetched.map((name) => ({ way: "streamed", name }))];
  const totals = [...grouped(items, ({ way }) => way)].map(([way, { length }]) => `${count(length)} ${way}`);
  showList("evicted", [totals.join(", "), "to meet the budget"], items, ({ way, name, column, buffer }) => {
    if (buffer === undefined) {
      const about = column === undefined ? "read by its kernel, a part at a time" : `step ${data.steps[column]}`;
      return row(-1, () => column === undefined || chooseStep(column), ...cells(name, "", [way, about], 0));
    }
    const about = [way, column !== undefined && `step ${data.steps[column]}`, counted(piecesOf(buffer).length, "piece")];
    return row(buffer, () => reveal(buffer, piecesOf(buffer)), ...cells(name, human(data.sizes[buffer]), about, 0));
  });
}

// A list is filled when it is first seen, and again when it is seen after what it shows has changed.
const tabs = [
  { id: "faults", label: data.faults.length ? "Faults" : "No room", fill: showFaults, offered: data.faults.length + data.crowd.length },
  { id: "lines", label: "Lines", fill: showLines, offered: sources },
  { id: "live", label: "Live", fill: showLive, offered: true },
  { id: "steps", label: "Steps", fill: showSteps, offered: data.operations.length },
  { id: "evicted", label: ways.map((way) => way[0].toUpperCase() + way.slice(1)).join(", "), fill: showEvicted, offered: ways.length },
  { id: "matches", label: "Matches", fill: showMatches, offered: true },
].filter(({ offered }) => offered).map((tab) => (
  { ...tab, stale: true, button: element("button", { id: `${tab.id}-tab`, role: "tab", onclick: () => showTab(tab.id) }, tab.label) }));

function showTab(id) {
  state.tab = id;
  for (const tab of tabs) {
    $(tab.id).hidden = tab.id !== id;
    tab.button.ariaSelected = tab.id === id;
    tab.button.hidden = tab.id === "matches" && !query();
    if (tab.id !== id || !tab.stale) continue;
    tab.stale = false;
    tab.fill();
  }
}

function outdate(...ids) {
  for (const tab of tabs) tab.stale ||= ids.includes(tab.id);
  showTab(state.tab);
}

/** Makes `column` the listed step. */
function showStep(column) {
  state.column = column;
  $("step").textContent = `${stepName(column)} · ${human(state.memory.live[column])} live`;
  showLegend();
  outdate("live", "lines");
  if (!state.chosen) showDetails(null);
  redraw(drawCurve, drawOverlay);
}
