// The plan's data, the page's state, and words for both. Users' text only ever becomes text nodes.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const columns = Math.max(data.steps.length - 1, 1);
const constraints = new Map(data.constraints);

// A memory's blocks are one flat array, with these fields for each.
const [BUFFER, FROM, TO, OFFSET, BYTES, SHADE, STRIDE] = [0, 1, 2, 3, 4, 5, 6];

// Where each buffer is: its memory, and the columns that its blocks span.
const [memoryOf, firstColumn, endColumn] = [-1, columns, 0].map((value) => new Int32Array(data.names.length).fill(value));

const memories = data.memories.map(([name, capacity], index) => {
  const blocks = Float64Array.from(data.blocks[index]);
  let top = 0;
  for (let at = 0; at < blocks.length; at += STRIDE) {
    const buffer = blocks[at + BUFFER];
    memoryOf[buffer] = index;
    firstColumn[buffer] = Math.min(firstColumn[buffer], blocks[at + FROM]);
    endColumn[buffer] = Math.max(endColumn[buffer], blocks[at + TO]);
    top = Math.max(top, blocks[at + OFFSET] + blocks[at + BYTES]);
  }
  return { name, capacity, blocks, top };
});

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
  searching: false,
  // The corners of the box being dragged out, in pixels.
  box: null,
};

/** Adds a memory's live bytes per column, their peak and the height to show. */
function measure(memory) {
  const { blocks, capacity } = memory;
  const live = new Float64Array(columns + 1);
  for (let at = 0; at < blocks.length; at += STRIDE) {
    live[blocks[at + FROM]] += blocks[at + BYTES];
    live[blocks[at + TO]] -= blocks[at + BYTES];
  }
  let peakColumn = 0;
  for (let column = 1; column < columns; column++) {
    live[column] += live[column - 1];
    if (live[column] > live[peakColumn]) peakColumn = column;
  }
  const used = Math.max(memory.top, live[peakColumn], 1);
  // A capacity far above the plan would flatten it.
  const height = 1.05 * (capacity <= 2 * used ? Math.max(used, capacity) : used);
  return Object.assign(memory, { live, peakColumn, peak: live[peakColumn], height });
}

const count = (number) => number.toLocaleString("en-US");

function human(bytes, decimals) {
  let power = 0;
  while (bytes >= 1024 ** (power + 1) && power < 6) power++;
  const value = bytes / 1024 ** power;
  const digits = decimals === undefined ? value.toFixed(power && (value < 10 ? 2 : 1)) : +value.toFixed(decimals);
  return `${digits} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

const exact = (bytes) => (bytes < 1024 ? human(bytes) : `${human(bytes)} (${count(bytes)})`);
const lifetime = (buffer) => `${data.steps[firstColumn[buffer]]}..${data.steps[endColumn[buffer]]}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
