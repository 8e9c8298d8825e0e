// Steps through one of the SECTIONS at a time. Each of these fields may be missing from a section:
//   name, verdict, text  what was checked, and what the learner is told of it
//   graph                the units of the computation
//   comparisons          the learner's numbers and the right ones: {name, node, pass, differs, yours, right}

let section, graph, steps, position;

// The inputs, each card forwards, and then each card backwards through which a gradient flows.
function planSteps() {
  const computed = graph.cards().filter((unit) => unit.title || unit.formula).sort((a, b) => a.out - b.out);
  const uses = new Map();
  const comparisons = (pass, ids) => (section.comparisons ?? []).filter((x) => x.pass === pass && ids.includes(x.node));
  const backward = computed.map((unit) => {
    const ruled = new Set((unit.title ? unit.members : [unit.id]).flatMap((id) => graph.units[id].rules.map(([to]) => to)));
    const targets = graph.operands(unit).filter((operand) => ruled.has(operand.id));
    const completed = targets.filter((target) => !uses.has(target)); // its first use is the last on the way back
    for (const target of targets) uses.set(target, (uses.get(target) ?? 0) + 1);
    return { pass: "backward", unit, targets, completed, uses, comparisons: comparisons("backward", completed.map((x) => x.id)) };
  });
  steps = [
    { pass: "inputs", comparisons: [] },
    ...computed.map((unit) => ({ pass: "forward", unit, comparisons: comparisons("forward", [unit.out]) })),
    ...backward.filter((step) => step.targets.length).reverse(),
  ];
  byId("slider").max = steps.length - 1;
}

function redraw() {
  graph.draw(byId("canvas"), select, fold);
  planSteps();
}

// The step of this pass that holds the value, or else the nearest to it.
function stepAt(pass, out) {
  const distance = (step) => (step.unit.members?.includes(out) ? 0 : Math.abs(step.unit.out - out));
  const nearest = steps.filter((step) => step.pass === pass && step.unit).sort((a, b) => distance(a) - distance(b));
  return Math.max(steps.indexOf(nearest[0]), 0);
}

function select(unit) {
  const isBackward = steps[position].pass === "backward";
  const found = steps.findIndex((step) => (isBackward
    ? step.pass === "backward" && (step.unit === unit || (!unit.members && !unit.formula && step.completed.includes(unit)))
    : step.unit === unit));
  go(found < 0 && (unit.members || unit.formula) ? stepAt("forward", unit.out) : found);
}

function fold(group) {
  const { pass, unit } = steps[position];
  group.folded = !group.folded;
  redraw();
  go(stepAt(pass, unit?.out), false);
  document.querySelector(`[data-group="${group.id}"]`).focus();
}

function go(wanted, scrolls = true) {
  position = Math.min(Math.max(wanted, 0), steps.length - 1);
  const step = steps[position];
  const ofPass = steps.filter(({ pass }) => pass === step.pass);
  const pass = { inputs: "The inputs", forward: "Forward pass", backward: "Backward pass" }[step.pass];
  byId("position").value = step.unit ? `${pass}, step ${ofPass.indexOf(step) + 1} of ${ofPass.length}` : pass;
  byId("slider").value = position;
  for (const id of ["first", "back"]) byId(id).setAttribute("aria-disabled", position === 0);
  for (const id of ["next", "last"]) byId(id).setAttribute("aria-disabled", position === steps.length - 1);
  document.body.classList.toggle("backward", step.pass === "backward");
  const panel = { inputs: inputsPanel, forward: forwardPanel, backward: backwardPanel }[step.pass];
  byId("panel").replaceChildren(element("div", "", ...panel(graph, step).map((part) => part || null)));
  byId("panel").scrollTop = 0;
  markGraph(step);
  markLines(step.unit ? (step.unit.members ?? [step.unit.id]).flatMap((id) => graph.units[id].lines) : []);
  if (scrolls) centre(byId("graph"), (step.unit ?? graph.cards()[0]).card);
}

function markGraph(step) {
  const past = steps.slice(0, position + 1);
  const waiting = new Set(steps.slice(position + 1).filter(({ pass }) => pass === "forward").map(({ unit }) => unit));
  const done = new Set(past.flatMap(({ completed = [] }) => completed.map((unit) => graph.shown(unit))));
  const differing = new Set((section.comparisons ?? []).filter((x) => x.differs && x.node !== null).map(
    ({ node }) => graph.shown(graph.units[node])));
  for (const unit of graph.cards()) {
    unit.card.classList.toggle("current", unit === step.unit);
    unit.card.classList.toggle("waiting", waiting.has(unit));
    unit.card.classList.toggle("done", done.has(unit));
    unit.card.classList.toggle("differs", differing.has(unit));
  }
  const targets = step.targets?.map((unit) => graph.shown(unit));
  for (const { tail, head, path } of graph.arrows) {
    path.classList.toggle("current", head === step.unit && (!targets || targets.includes(tail)));
  }
}

// Lists the user's lines that ran, file by file.
function listLines() {
  const lines = [...new Map(graph.units.flatMap((unit) => unit.lines ?? []).map((line) => [String(line), line])).values()];
  lines.sort((a, b) => a[0].localeCompare(b[0]) || a[1] - b[1]);
  byId("source").hidden = !lines.some(([, , text]) => text);
  byId("source").replaceChildren(...lines.flatMap((line, i) => {
    const row = element("div", "", element("span", "", line[1]), line[2]);
    row.dataset.line = line;
    return line[0] === lines[i - 1]?.[0] ? [row] : [element("div", "file", line[0]), row];
  }));
}

function markLines(lines) {
  const marked = new Set(lines.map(String));
  for (const row of byId("source").children) row.classList.toggle("marked", marked.has(row.dataset.line));
  const last = [...byId("source").children].find((row) => row.dataset.line === String(lines.at(-1)));
  if (last) centre(byId("source"), last);
}

// Scrolls only this pane, and not the page or the notebook around it.
function centre(pane, inner) {
  const [outer, box] = [pane, inner].map((each) => each.getBoundingClientRect());
  pane.scrollBy(box.left + box.width / 2 - outer.left - outer.width / 2, box.top + box.height / 2 - outer.top - outer.height / 2);
}

function showSection(chosen) {
  section = chosen;
  SECTIONS.forEach((each, i) => byId("tabs").children[i]?.setAttribute("aria-pressed", each === section));
  byId("message").hidden = !section.text;
  byId("message").className = section.verdict ?? "";
  byId("message").textContent = section.text ?? "";
  graph = section.graph?.length ? new Graph(section.graph) : null;
  for (const id of ["controls", "graph", "source"]) byId(id).hidden = !graph;
  document.querySelector("main").className = graph ? "" : "plain";
  if (!graph) return byId("panel").replaceChildren(...(section.comparisons ?? []).map(comparisonBox));
  // A value whose numbers are compared must have a card of its own.
  for (const { node } of (section.comparisons ?? []).filter((x) => x.differs && graph.units[x.node]?.formula)) {
    for (const box of graph.boxesAround(graph.units[node]).filter(({ title }) => title)) box.folded = false;
  }
  listLines();
  redraw();
  go(steps.findIndex((step) => step.comparisons.some(({ differs }) => differs)));
}

const MOVES = { first: () => 0, back: () => position - 1, next: () => position + 1, last: () => Infinity };
const KEYS = { Home: "first", ArrowLeft: "back", ArrowRight: "next", End: "last" };
for (const [id, move] of Object.entries(MOVES)) byId(id).addEventListener("click", () => go(move()));
byId("slider").addEventListener("input", (event) => go(Number(event.target.value)));
document.addEventListener("keydown", (event) => {
  if (graph && KEYS[event.key] && !(event.altKey || event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    go(MOVES[KEYS[event.key]]());
  }
});
// The arrows follow the cards, which move when the width changes.
let width = byId("graph").offsetWidth;
new ResizeObserver(() => {
  if (graph && width !== (width = byId("graph").offsetWidth)) {
    redraw();
    go(position);
  }
}).observe(byId("graph"));

byId("tabs").append(...SECTIONS.filter(({ name }) => name).map(
  (each) => button(each.verdict, () => showSection(each), each.name)));
showSection(SECTIONS.find(({ verdict }) => verdict === "wrong") ?? SECTIONS.find(({ verdict }) => verdict !== "right") ?? SECTIONS[0]);
