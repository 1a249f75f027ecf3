// What the details pane and the tooltip say of a buffer, a step, a line or a fault.

const MOST_FAULTS_TOLD = 3;
const MOST_ROWS_IN_TOOLTIP = 12;

/** A table of labels and values, without the rows that have no value. */
function table(rows, most = Infinity) {
  const filled = rows.filter(([, value]) => value && value.length !== 0);
  if (filled.length > most) filled.splice(most, Infinity, ["…", `click for ${count(filled.length - most)} more`]);
  const cells = filled.flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, ...[value].flat())]);
  return element("dl", { className: "details" }, ...cells);
}

/** One line of text, which can be clicked if there is an `onclick`. */
const link = (text, onclick) => element(onclick ? "button" : "span", { className: "link", title: text, onclick }, text);
const stepLink = ({ column, name }) => link(name, () => chooseStep(column));
const stackOf = (buffer) => (data.stacks[data.stackOf[buffer]] ?? []).map((frame) => element("p", {}, frame));

function bufferRows(buffer) {
  const placed = memoryOf[buffer] >= 0, offset = data.offsets?.[buffer], pieces = piecesOf(buffer);
  const pieceLink = (piece) => link(`steps ${lifetime(piece)}${piece === buffer ? " (this one)" : ""}`, () => reveal(piece));
  return [
    ["size", exact(data.sizes[buffer])],
    ["bytes", data.offsets && `${count(offset)}..${count(offset + data.sizes[buffer])}`],
    ["steps", placed && lifetime(buffer)],
    ["memory", placed && memories.length > 1 && memories[memoryOf[buffer]].name],
    ["rules", constraints.get(buffer)],
    ...data.notes.filter(({ cells }) => cells !== pieceOf).map(({ title, cells }) => [title, cells[buffer]]),
    ["pieces", pieces.length > 1 && pieces.map(pieceLink)],
    ["written by", writers.get(buffer)?.map(stepLink)],
    ["read by", readers.get(buffer)?.map(stepLink)],
    ["stack", stackOf(buffer)],
  ];
}

function bufferDetails(buffer, mostRows) {
  const faults = marks[buffer] & CULPRIT ? data.faults.filter((fault) => fault.buffers.includes(buffer)) : [];
  const told = faults.slice(0, MOST_FAULTS_TOLD).map(({ text }) => text), untold = faults.length - told.length;
  if (untold) told.push(`and ${data.faultsCut ? "at least " : ""}${counted(untold, "more fault")}`);
  return [
    element("h2", {}, data.names[buffer]),
    table(bufferRows(buffer), mostRows),
    ...told.map((text) => element("p", { className: "fault" }, text)),
  ];
}

function faultDetails({ text, buffers }) {
  const described = (buffer, index) => [
    element("h2", { className: PARTIES[index] }, data.names[buffer]),
    table(bufferRows(buffer)),
  ];
  return [element("p", { className: "fault" }, text), ...buffers.flatMap(described)];
}

/** The bytes of each kind in a column, for those that have any. */
function kindRows(column) {
  return data.kinds.map((kind, index) => [kind, state.memory.layers[index][column]]).filter(([, bytes]) => bytes);
}

function stepDetails(column) {
  const operation = operations.get(column);
  const operand = ({ name, buffer }) => link(name, buffer === null ? null : () => reveal(buffer));
  return [
    element("h2", {}, stepName(column)),
    table([
      ["live", exact(state.memory.live[column])],
      ["inputs", operation?.inputs.map(operand)],
      ["outputs", operation?.outputs.map(operand)],
      ["by kind", kindRows(column).map(([kind, bytes]) => element("p", {}, `${human(bytes)} ${kind}`))],
    ]),
  ];
}

function lineDetails({ name, buffers, bytes }) {
  return [
    element("h2", {}, name),
    table([
      ["holds", `${exact(bytes)} in ${counted(buffers.length, "buffer")}`],
      ["largest", link(data.names[buffers[0]], () => reveal(buffers[0]))],
      ["its stack", stackOf(buffers[0])],
    ]),
  ];
}

/** Shows what the user chose, or with no `content` the listed step. */
function showDetails(content, { buffer = -1, fault = null } = {}) {
  Object.assign(state, { selected: buffer, fault, chosen: Boolean(content) });
  const tools = element("span", { className: "tools" },
    element("button", { id: "to-plot", onclick: () => $("plots").scrollIntoView() }, "To the plot"),
    element("button", { id: "close", ariaLabel: "Close the details", onclick: deselect }, "×"));
  // A link that replaces itself would otherwise send the keyboard back to the top of the page.
  const hadFocus = $("selected").contains(document.activeElement);
  $("selected").replaceChildren(tools, ...(content ?? stepDetails(state.column)));
  $("selected").classList.toggle("chosen", state.chosen);
  $("selected").scrollTop = 0;
  if (hadFocus) (state.chosen ? $("close") : $("plan-frame")).focus({ preventScroll: true });
  redraw(drawOverlay);
}

function deselect() {
  showDetails(null);
  highlight(query() ? search.found : null);
}

const select = (buffer) => (buffer < 0 ? deselect() : showDetails(bufferDetails(buffer), { buffer }));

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
