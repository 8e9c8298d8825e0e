// Says what one step does: its formula or its rules, with the shapes and the numbers.

function figures(units, key, prefix = "") {
  const known = units.filter((unit) => unit[key] && (unit.formula || !/^[−\d.…]/.test(unit.name)));
  return element("div", "arrays", ...known.slice(0, 12).map((unit) => arrayFigure(prefix + unit.name, unit[key])));
}

function comparisonBox({ name, differs, yours, right }) {
  const rounded = (numbers) => String(numbers?.cells.flat().map((x) => x.toPrecision(2)));
  const digits = differs && rounded(yours) === rounded(right) ? 7 : 3; // enough to show the difference
  return element("div", `comparison ${differs ? "wrong" : "right"}`,
    element("p", "", `Your ${name} ${differs ? "differs from the right one" : "is right"}.`),
    element("div", "arrays",
      yours && arrayFigure("yours", yours, differs && right, digits), right && arrayFigure("right", right, null, digits)));
}

function inputsPanel(graph) {
  const { name, shape } = graph.units.findLast((unit) => !unit.members);
  const meaning = shape.every((length) => length === 1) ? `∂${name}/∂x` : `the gradient of the cost with respect to x, and ∇${name} is given`;
  return [
    element("h2", "", "The inputs"),
    element("p", "", "Press Next or the right arrow key. The forward pass computes each value. Then the backward pass "
      + `applies the chain rule, from the last value to the first. ∇x stands for ${meaning}. `
      + "A button with + unfolds a loop, a module or a line of code."),
    figures(graph.units.filter((unit) => !unit.members && !unit.formula), "value"),
  ];
}

function forwardPanel(graph, { unit, comparisons }) {
  const out = graph.units[unit.out];
  return [
    element("h2", "", titleOf(unit)),
    unit.title && element("p", "", `It contains ${opsText(unit)}, and its result is ${titleOf(out)}.`),
    ...comparisons.map(comparisonBox),
    figures([...graph.operands(unit), out], "value"),
  ];
}

function backwardPanel(graph, { unit, targets, completed, comparisons, uses }) {
  const out = graph.units[unit.out];
  const { rules } = unit.members?.length === 1 ? out : unit;
  const rule = (target) => {
    const [, text, share] = rules?.find(([id]) => id === target.id) ?? [];
    const isShared = uses.get(target) > 1;
    const formula = text && text.length < 160 ? ` ${isShared ? "+=" : "="} ${text}` : "";
    const own = comparisons.filter(({ node }) => node === target.id);
    const hasTotal = completed.includes(target) && target.gradient && !own.length;
    return element("div", "",
      element("h3", "", `∇${target.name}${formula}`),
      text && !formula && element("p", "", `This rule is too long to show.${unit.members ? " Unfold the line to see its parts." : ""}`),
      ...own.map(comparisonBox),
      element("div", "arrays",
        isShared && share && arrayFigure("this term", share),
        hasTotal && arrayFigure(`∇${target.name}${isShared ? ", the sum" : ""}`, target.gradient)));
  };
  const differs = (target) => comparisons.some((each) => each.differs && each.node === target.id);
  return [
    element("h2", "", `Back through ${titleOf(unit)}`),
    unit.title && element("p", "", rules ? titleOf(out) : "Unfold it to see the rule of each op."),
    ...targets.filter(differs).map(rule),
    figures([out], "gradient", "∇"),
    ...targets.filter((target) => !differs(target)).slice(0, 12).map(rule),
  ];
}
