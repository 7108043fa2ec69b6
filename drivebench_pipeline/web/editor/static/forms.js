// Controls. Each has a `data-name`, by which it keeps the focus when its part of the page is redrawn.
(() => {
  const { h, words } = drivebench;

  editor.button = (label, onclick, { key, ...attributes } = {}) =>
    h(
      "button", { type: "button", "data-name": label, "aria-keyshortcuts": key, onclick, ...attributes },
      label, key && h("kbd", { "aria-hidden": "true" }, key),
    );

  const field = (label, control, wide) => h("label", { class: `field ${wide ? "wide" : ""}` }, label, control);

  /** Fields for one object of the draft's graph. `find` gets it from a graph, and `tidy` follows a change. */
  editor.fieldsOf = (page, find, tidy = () => {}) => {
    const value = (name) => find(page.draft.graph)[name];
    const set = (name, to, typing) =>
      page.change(({ graph }) => {
        find(graph)[name] = to;
        if (!typing || name === "category") tidy(find(graph), graph);
      }, typing && `${JSON.stringify(page.selection)} ${name}`);
    return {
      text(label, name, { long = false, optional = false, suggestions } = {}) {
        const oninput = ({ target }) => set(name, target.value || (optional ? null : ""), true);
        const list = suggestions && `suggested-${name}`;
        const control = h(long ? "textarea" : "input", { "data-name": label, rows: long ? 2 : null, list, oninput });
        control.value = value(name) ?? "";
        const offered = list && h("datalist", { id: list }, suggestions.map((text) => h("option", { value: text })));
        return field(label, [control, offered], long);
      },
      number(label, name) {
        const oninput = ({ target }) =>
          set(name, Number.isFinite(target.valueAsNumber) ? target.valueAsNumber : null, true);
        return field(
          label,
          h("input", { type: "number", step: "any", "data-name": label, value: value(name), oninput }),
        );
      },
      choice(label, name, known, { text = words, wide = false } = {}) {
        const choices = known.includes(value(name)) ? known : [value(name), ...known];
        const onchange = ({ target }) => set(name, choices[target.selectedIndex], false);
        const option = (choice) => h("option", { selected: choice === value(name) }, text(choice) || "not stated");
        return field(
          label,
          h("select", { "data-name": label, "aria-label": label, onchange }, choices.map(option)),
          wide,
        );
      },
    };
  };
})();
