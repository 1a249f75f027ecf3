// The plan's data, the page's state, and words for both. Users' text only ever becomes text nodes.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const columns = Math.max(data.steps.length - 1, 1);
const constraints = new Map(data.constraints);

// A memory's blocks are one flat array, with these fields for each.
const [BUFFER, FROM, TO, OFFSET, BYTES, SHADE, STRIDE] = [0, 1, 2, 3, 4, 5, 6];

// Where each buffer is: its memory, and the columns that its blocks span.
const [memoryOf, firstColumn, endColumn] = [-1, columns, 0].map((value) => new Int32Array(data.names.length).fill(value));

const shadeOf = new Uint8Array(data.names.length);

const memories = data.memories.map(([name, capacity], index) => {
  const blocks = Float64Array.from(data.blocks[index]);
  let top = 0;
  for (let at = 0; at < blocks.length; at += STRIDE) {
    const buffer = blocks[at + BUFFER];
    memoryOf[buffer] = index;
    shadeOf[buffer] = blocks[at + SHADE];
    firstColumn[buffer] = Math.min(firstColumn[buffer], blocks[at + FROM]);
    endColumn[buffer] = Math.max(endColumn[buffer], blocks[at + TO]);
    top = Math.max(top, blocks[at + OFFSET] + blocks[at + BYTES]);
  }
  return { name, capacity, blocks, top };
});

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) addTo(groups, keyOf(item), item);
  return groups;
}

function addTo(groups, key, item) {
  if (!groups.has(key)) groups.set(key, []);
  if (groups.get(key).at(-1) !== item) groups.get(key).push(item);
}

// The cells of the columns that mean something to a report, where there are any.
const [kinds, sources, evicted, pieceOf] = data.known.map((index) => data.notes[index]?.cells);

// The buffers that hold one evicted tensor in turn.
const tensorOf = (buffer) => pieceOf?.[buffer] || data.names[buffer];
const pieces = grouped(
  evicted ? [...evicted.keys()].filter((buffer) => evicted[buffer]).sort((a, b) => firstColumn[a] - firstColumn[b]) : [],
  tensorOf,
);
const piecesOf = (buffer) => (evicted?.[buffer] ? pieces.get(tensorOf(buffer)) : [buffer]);
const ways = ["recomputed", "swapped", "streamed"].filter((way) => evicted?.includes(way)
  || (way === "recomputed" && data.operations.some(({ repeat }) => repeat))
  || (way === "streamed" && data.fetched.length));

// Operations by their column, and by the buffers that they touch.
const [operations, writers, readers] = [new Map(), new Map(), new Map()];
for (const operation of data.operations) {
  operations.set(operation.column, operation);
  for (const { buffer } of operation.inputs) addTo(readers, buffer, operation);
  for (const { buffer } of operation.outputs) addTo(writers, buffer, operation);
}

const [CULPRIT, MATCH] = [1, 2];
const marks = new Uint8Array(data.names.length);
for (const buffer of [...data.crowd, ...data.faults.flatMap((fault) => fault.buffers)]) marks[buffer] = CULPRIT;

const state = {
  memory: null,
  // The columns x0..x1 and the bytes y0..y1 that are in sight.
  view: null,
  // The column whose buffers are listed.
  column: 0,
  hovered: -1,
  selected: -1,
  fault: null,
  // Whether the details are of something that the user chose.
  chosen: false,
  // The buffers that a search or a line marks.
  highlighted: null,
  tab: null,
  // The corners of the box being dragged out, in pixels.
  box: null,
};

/** Adds a memory's live bytes per column, in all and of each kind, their peak and the height to show. */
function measure(memory) {
  const { blocks, capacity } = memory;
  const layers = Array.from({ length: data.kinds.length || 1 }, () => new Float64Array(columns + 1));
  for (let at = 0; at < blocks.length; at += STRIDE) {
    const layer = layers[data.kinds.length && blocks[at + SHADE]];
    layer[blocks[at + FROM]] += blocks[at + BYTES];
    layer[blocks[at + TO]] -= blocks[at + BYTES];
  }
  const live = new Float64Array(columns);
  for (const layer of layers) {
    for (let column = 0; column < columns; column++) {
      live[column] += layer[column];
      layer[column + 1] += layer[column];
    }
  }
  let peakColumn = 0;
  for (let column = 1; column < columns; column++) if (live[column] > live[peakColumn]) peakColumn = column;
  // Streams may hold more at once than any one step does.
  const bound = memories.length > 1 ? live[peakColumn] : data.bound, used = Math.max(memory.top, bound, 1);
  // A capacity far above the plan would flatten it.
  const height = 1.05 * (capacity <= 2 * used ? Math.max(used, capacity) : used);
  return Object.assign(memory, { live, layers, peakColumn, peak: live[peakColumn], bound, height });
}

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const count = (number) => number.toLocaleString("en-US");
const counted = (number, unit) => `${count(number)} ${unit}${number === 1 ? "" : "s"}`;

function human(bytes, decimals) {
  let power = 0;
  while (bytes >= 1024 ** (power + 1) && power < 6) power++;
  const value = bytes / 1024 ** power;
  const digits = decimals === undefined ? value.toFixed(power && (value < 10 ? 2 : 1)) : +value.toFixed(decimals);
  return `${digits} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

const exact = (bytes) => (bytes < 1024 ? human(bytes) : `${human(bytes)} (${count(bytes)})`);
const lifetime = (buffer) => `${data.steps[firstColumn[buffer]]}..${data.steps[endColumn[buffer]]}`;

function stepName(column) {
  const operation = operations.get(column);
  return `Step ${data.steps[column] ?? 0}${operation ? `: ${operation.name}` : ""}${operation?.repeat ? ", recomputed" : ""}`;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
