// The heading, the lists beside the plots, and a buffer's details.

const ROWS_AT_ONCE = 60;

function showHeading() {
  $("title").textContent = data.title;
  $("count").textContent = data.count;
  $("verdict").textContent = data.verdict;
  $("verdict").classList.toggle("bad", !["optimal", "valid"].includes(data.verdict));
  $("remarks").textContent = data.remarks.join("; ");
  for (const { label, value, detail } of data.facts) {
    const description = element("dd", {}, element("b", {}, value), element("small", {}, detail));
    $("facts").append(element("div", {}, element("dt", {}, label), description));
  }
  $("smallest").textContent = `≤ ${human(data.shaded[0])}`;
  $("largest").textContent = human(data.shaded[1]);
  $("shades").style.background = `linear-gradient(to right, ${data.palette})`;
  $("memory").hidden = memories.length < 2;
  memories.forEach(({ name }, value) => $("memory").append(element("option", { value }, name)));
}

/** Fills a list, making rows only as they are scrolled to. */
function showList(id, heading, items, rowOf) {
  const [title, rows] = $(id).children;
  let shown = 0;
  const extend = () => rows.append(...items.slice(shown, (shown += ROWS_AT_ONCE)).map(rowOf));
  $(id).hidden = false;
  title.replaceChildren(...heading);
  rows.replaceChildren();
  rows.scrollTop = 0;
  rows.onscroll = () => rows.scrollTop + 2 * rows.clientHeight > rows.scrollHeight && extend();
  extend();
}

function row(buffers, ...children) {
  const hover = (buffer) => () => {
    state.hovered = buffer;
    redraw(drawOverlay);
  };
  const onclick = () => reveal(buffers);
  return element("button", { className: "row", onclick, onpointerenter: hover(buffers[0]), onpointerleave: hover(-1) }, ...children);
}

/** Lists buffers, the largest first. */
function showBuffers(id, heading, buffers) {
  const sorted = buffers.toSorted((a, b) => data.sizes[b] - data.sizes[a]);
  showList(id, heading, sorted, (buffer) => {
    const bar = element("i", {});
    bar.style.width = `${(100 * data.sizes[buffer]) / data.sizes[sorted[0]]}%`;
    const about = [memoryOf[buffer] < 0 ? "" : `steps ${lifetime(buffer)}`, data.notes[0]?.cells[buffer]].filter(Boolean);
    const name = element("bdi", {}, data.names[buffer]);
    return row([buffer], name, element("span", {}, human(data.sizes[buffer])), element("small", {}, about.join(" · ")), bar);
  });
}

function showFaults() {
  if (data.faults.length) {
    const heading = `${count(data.faults.length)} ${data.faults.length > 1 ? "faults" : "fault"}`;
    showList("faults", [heading], data.faults, ({ text, buffers }) => row(buffers, element("span", {}, text)));
  } else if (data.crowd.length) {
    showBuffers("faults", [`${count(data.crowd.length)} that did not fit together`], data.crowd);
  }
}

function showLive(column) {
  const { blocks, live, peak, peakColumn } = state.memory;
  const buffers = [];
  for (let at = 0; at < blocks.length; at += STRIDE) {
    if (blocks[at + FROM] <= column && column < blocks[at + TO]) buffers.push(blocks[at + BUFFER]);
  }
  const atPeak = live[column] === peak;
  showBuffers("live", [
    atPeak ? "" : element("button", { onclick: () => showLive(peakColumn) }, "To the peak"),
    `Live at ${atPeak ? "the peak, " : ""}step ${data.steps[column] ?? 0}`,
    element("small", {}, `${count(buffers.length)} holding ${human(live[column])}`),
  ], buffers);
  state.column = column;
  redraw(drawCurve, drawOverlay);
}

let searchable = null;

/** Marks the buffers whose name or notes contain `query`, in any letter case, and returns them. */
function search(query) {
  searchable ??= data.names.map((name, buffer) => [name, ...data.notes.map((note) => note.cells[buffer])].join("\n").toLowerCase());
  const [wanted, found] = [query.trim().toLowerCase(), []];
  state.searching = wanted !== "";
  searchable.forEach((text, buffer) => {
    marks[buffer] &= ~MATCH;
    if (state.searching && text.includes(wanted)) {
      marks[buffer] |= MATCH;
      found.push(buffer);
    }
  });
  const total = found.reduce((sum, buffer) => sum + data.sizes[buffer], 0);
  const heading = [`${count(found.length)} ${found.length === 1 ? "match" : "matches"}`, element("small", {}, `${human(total)} in all`)];
  showBuffers("matches", heading, found);
  $("matches").hidden = !state.searching;
  redraw(drawPlan);
  return found;
}

function details(buffer) {
  const placed = memoryOf[buffer] >= 0;
  const rows = [
    ["size", exact(data.sizes[buffer])],
    ["offset", data.offsets && exact(data.offsets[buffer])],
    ["steps", placed && lifetime(buffer)],
    ["memory", placed && memories.length > 1 && memories[memoryOf[buffer]].name],
    ["rules", constraints.get(buffer)],
    ...data.notes.slice(0, 12).map(({ title, cells }) => [title, cells[buffer]]),
  ];
  const cells = rows.filter(([, text]) => text).flatMap(([label, text]) => [element("dt", {}, label), element("dd", {}, text)]);
  const faults = marks[buffer] & CULPRIT ? data.faults.filter((fault) => fault.buffers.includes(buffer)) : [];
  return [
    element("h2", {}, data.names[buffer]),
    element("dl", { className: "details" }, ...cells),
    ...faults.slice(0, 3).map(({ text }) => element("p", { className: "fault" }, text)),
  ];
}

function select(buffer) {
  state.selected = buffer;
  $("selected").hidden = buffer < 0;
  if (buffer >= 0) $("selected").replaceChildren(...details(buffer));
  redraw(drawOverlay);
}

function showTooltip(event, content) {
  const tooltip = $("tooltip");
  tooltip.hidden = !content;
  if (!content) return;
  tooltip.replaceChildren(...content);
  Object.assign(tooltip.style, { left: 0, top: 0 });
  const beside = (at, length, room) => `${Math.max(at + 14 + length > room ? at - 14 - length : at + 14, 0)}px`;
  Object.assign(tooltip.style, {
    left: beside(event.clientX, tooltip.offsetWidth, innerWidth),
    top: beside(event.clientY, tooltip.offsetHeight, innerHeight),
  });
}
