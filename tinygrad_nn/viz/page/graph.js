// Lays the graph out in rows. A unit is a value or a group, as `graph_of` in stepping.py describes it.

class Graph {
  constructor(units) {
    this.units = units;
    for (const [id, unit] of units.entries()) {
      unit.id = id;
      unit.out = unit.members ? unit.members.at(-1) : id; // the values are in the order of the forward pass
      unit.children = [];
    }
    this.top = { children: [] };
    for (const unit of [...units].sort((a, b) => a.out - b.out)) (units[unit.box] ?? this.top).children.push(unit);
  }

  boxesAround(unit) {
    return unit.box === null ? [] : [...this.boxesAround(this.units[unit.box]), this.units[unit.box]];
  }

  // The unit whose card stands for this one.
  shown(unit) {
    return this.boxesAround(unit).find((box) => box.folded) ?? unit;
  }

  cards(box = this.top) {
    return box.children.flatMap((unit) => (unit.members && !unit.folded ? this.cards(unit) : [unit]));
  }

  // The values that a unit reads, other than those that it computes itself.
  operands(unit) {
    const members = new Set(unit.members ?? [unit.id]);
    const read = [...members].flatMap((id) => this.units[id].parents);
    return [...new Set(read)].filter((id) => !members.has(id)).map((id) => this.units[id]);
  }

  // Each child of the box stands in the row above the first that uses it.
  rows(box) {
    const heights = new Map(box.children.map((unit) => [unit, 0]));
    for (const unit of [...box.children].reverse()) {
      for (const operand of this.operands(unit)) {
        const child = [operand, ...this.boxesAround(operand)].find((each) => heights.has(each));
        if (child && child !== unit) heights.set(child, Math.max(heights.get(child), heights.get(unit) + 1));
      }
    }
    const rows = [];
    for (const [unit, height] of heights) (rows[height] ??= []).push(unit);
    return rows.filter(Boolean).reverse();
  }

  draw(canvas, onSelect, onFold) {
    const foldButton = (unit, text) => {
      const made = button("fold", () => onFold(unit), text);
      made.dataset.group = unit.id;
      made.title = unit.folded ? "Unfold" : "Fold";
      made.setAttribute("aria-label", `${made.title} ${unit.title || unit.name}`);
      made.setAttribute("aria-expanded", !unit.folded);
      return made;
    };
    const card = (unit) => {
      const kind = unit.title ? "folded" : unit.formula ? "computed" : unit.isVarying ? "parameter" : "input";
      const detail = unit.title ? opsText(unit) : shapeText(unit.shape);
      const label = button("label", () => onSelect(unit), shortened(titleOf(unit)), element("small", "", detail));
      unit.card = element("div", `card ${kind}`, label, unit.members && foldButton(unit, "+"));
      return unit.card;
    };
    const inside = (box) => element("div", "rows", ...this.rows(box).map((row) => element("div", "row", ...row.map(
      (unit) => unit.members && !unit.folded
        ? element("div", "box", foldButton(unit, `− ${unit.title || unit.name}`), inside(unit))
        : card(unit),
    ))));
    canvas.replaceChildren(inside(this.top));
    this.drawArrows(canvas);
  }

  drawArrows(canvas) {
    const origin = canvas.getBoundingClientRect();
    const place = (unit) => {
      const { left, top, width, height } = unit.card.getBoundingClientRect();
      return new DOMRect(left - origin.left, top - origin.top, width, height);
    };
    this.arrows = this.cards().flatMap((head) => {
      const tails = new Set(this.operands(head).map((operand) => this.shown(operand)));
      return [...tails].filter((tail) => tail !== head).map((tail) => ({ tail, head }));
    });
    // This markup holds only numbers and names of our own.
    const marker = (id) => `<marker id="${id}" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8"
      markerUnits="userSpaceOnUse" orient="auto-start-reverse"><path d="M0 0 8 4 0 8z"/></marker>`;
    const paths = this.arrows.map(({ tail, head }) => `<path class="arrow" d="${curve(place(tail), place(head))}"/>`);
    const markers = ["plain", "forward", "backward"].map(marker);
    canvas.insertAdjacentHTML("beforeend", `<svg aria-hidden="true">${markers.join("")}${paths.join("")}</svg>`);
    canvas.querySelectorAll(".arrow").forEach((path, i) => { this.arrows[i].path = path; });
  }
}

// A long arrow goes round the side, so that it does not seem to start at a card that it passes.
function curve(from, to) {
  const middle = (box) => box.left + box.width / 2;
  if (to.top - from.bottom > 75) {
    const side = middle(from) < middle(to) ? -1 : 1;
    const [x0, x1] = [from, to].map((box) => (side < 0 ? box.left : box.right));
    const far = (side < 0 ? Math.min(x0, x1) : Math.max(x0, x1)) + side * 34;
    const [y0, y1] = [from.bottom - 10, to.top + 10];
    return `M${x0} ${y0}C${far} ${y0 + 20} ${far} ${y1 - 20} ${x1} ${y1}`;
  }
  const end = Math.min(Math.max((middle(from) + middle(to)) / 2, to.left + 10), to.right - 10);
  return `M${middle(from)} ${from.bottom}L${end} ${to.top}`;
}

function titleOf(unit) {
  return unit.title || (unit.formula ? `${unit.name} = ${unit.formula}` : unit.name);
}

function opsText({ members }) {
  return members.length > 1 ? `${members.length} ops` : "1 op";
}

function shortened(text) {
  return text.length > 100 ? `${text.slice(0, 99)}…` : text;
}
