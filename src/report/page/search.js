// Searching, and marking buffers in the picture.

const search = { texts: null, found: [], rowAt: null, earlierTab: null };
const query = () => $("search").value.trim();

/** Marks `buffers` and fades the rest, or with null neither. */
function highlight(buffers) {
  if (buffers === state.highlighted) return;
  state.highlighted = buffers;
  for (let buffer = 0; buffer < marks.length; buffer++) marks[buffer] &= ~MATCH;
  for (const buffer of buffers ?? []) marks[buffer] |= MATCH;
  redraw(drawPlan);
}

/** The buffers that mention `text` in any letter case: the one so named, and then the largest first. */
function find(text) {
  if (!search.texts) {
    const stacks = data.stacks.map((frames) => frames.join("\n"));
    search.texts = data.names.map((name, buffer) => (
      [name, ...data.notes.map(({ cells }) => cells[buffer]), writers.get(buffer)?.[0].name, stacks[data.stackOf[buffer]]].join("\n").toLowerCase()));
  }
  const wanted = text.toLowerCase(), [named, namedAlike, others] = [[], [], []];
  search.texts.forEach((all, buffer) => {
    if (all.includes(wanted)) (data.names[buffer] === text ? named : all.startsWith(`${wanted}\n`) ? namedAlike : others).push(buffer);
  });
  return named.concat(namedAlike, others.sort((a, b) => data.sizes[b] - data.sizes[a]));
}

function showMatches() {
  const { found } = search, total = found.reduce((sum, buffer) => sum + data.sizes[buffer], 0);
  search.rowAt = showBuffers("matches", [`${count(found.length)} ${found.length === 1 ? "match" : "matches"}`, `${human(total)} in all`], found);
}

function searchAgain() {
  search.found = query() ? find(query()) : [];
  highlight(query() ? search.found : null);
  if (state.tab !== "matches") search.earlierTab = state.tab;
  state.tab = query() ? "matches" : search.earlierTab;
  outdate("matches");
}

/** Goes `by` rows on from the current match. A new query has none, so it starts at the first. */
function nextMatch(by) {
  const { length } = search.found;
  if (!length) return;
  showTab("matches");
  const rows = $("matches").lastChild, current = [...rows.children].indexOf(rows.querySelector("[aria-current]"));
  const next = search.rowAt(by > 0 ? (current + 1) % length : Math.max(current - 1, 0));
  next.click();
  next.scrollIntoView({ block: "nearest" });
}

$("search").oninput = searchAgain;
$("search").onkeydown = (event) => {
  const action = {
    Enter: () => nextMatch(event.shiftKey ? -1 : 1),
    Escape: () => $("plan-frame").focus({ preventScroll: true }),
    ArrowDown: () => $(state.tab).querySelector(".row")?.focus(),
  }[event.key];
  if (!action || event.isComposing) return;
  event.preventDefault();
  action();
};
