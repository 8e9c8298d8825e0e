// Makes the page's elements. Users' text enters only as text nodes, so it can never become markup.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", action);
  return made;
}

function shapeText(shape) {
  return shape.length === 1 ? `(${shape[0]},)` : shape.join("×") || "scalar";
}

function numberText(x, digits) {
  const isPlain = x === 0 || !Number.isFinite(x) || (Math.abs(x) >= 1e-3 && Math.abs(x) < 1e5);
  return (isPlain ? String(Number(x.toPrecision(digits))) : x.toExponential(digits - 2)).replaceAll("-", "−");
}

// A part of an array, with its name and its shape. Entries that differ from those of `other` are marked.
function arrayFigure(name, numbers, other = null, digits = 3) {
  const { shape, start, cells } = numbers;
  const size = shape.reduce((a, b) => a * b, 1);
  const range = (first, count) => `${first}:${first + count}`;
  const ranges = [range(start[0], cells.length), range(start[1], cells[0].length)].slice(shape.length > 1 ? 0 : 1);
  const part = cells.flat().length < size ? `, ${shape.length > 2 ? "as a matrix " : "part "}[${ranges.join(", ")}]` : "";
  const rows = cells.map((row, i) => element("tr", "", ...row.map((x, j) => {
    const differs = other && isDifferent(x, other.cells[i]?.[j], other);
    return element("td", differs ? "differs" : "", numberText(x, size > 1 ? digits : digits + 2));
  })));
  const caption = element("figcaption", "", `${name} `, element("small", "", shapeText(shape) + part));
  return element("figure", "", caption, element("table", "", ...rows));
}

function isDifferent(x, right, numbers) {
  const largest = Math.max(...numbers.cells.flat().map(Math.abs));
  return !(Math.abs(x - right) <= 1e-6 * largest + 1e-12);
}
