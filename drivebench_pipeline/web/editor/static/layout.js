// The parts of a sample's page, and where they stand.
(() => {
  const { h } = drivebench;
  const { button, badge } = editor;

  function heading({ data, place, position, previous, next }) {
    const { entry, synthetic, basis, nav_command } = data;
    const step = (label, href, key) => button(label, () => (location.hash = href), { key, disabled: !href });
    const assigned = entry.assigned_to.length > 0 && `for ${entry.assigned_to.join(" and ")}`;
    const facts = [place.source, `by ${entry.author}`, nav_command?.toLowerCase(), assigned];
    return h(
      "div", { class: "row heading" },
      h("h1", null, place.scene_id, " ", h("span", { class: "muted" }, place.sample_id)),
      editor.statusBadge(entry.status), synthetic && badge("synthetic"),
      h("span", { class: "small muted grow", title: basis }, facts.filter(Boolean).join(" · ")),
      h(
        "span", { class: "row" },
        h("span", { class: "small muted" }, position),
        step("Previous", previous, "K"),
        step("Next", next, "J"),
      ),
    );
  }

  editor.layOut = (page) => {
    const part = (classes, attributes) => h("div", { class: classes, ...attributes });
    const parts = {
      notices: part("notices stack"), placing: part("instructions"),
      tabs: part("tabs"), list: part("list"), opinions: part("opinions small"),
      inspector: part("card stack inspector", { role: "region", "aria-label": "Selection" }),
      state: part("state small", { "aria-live": "polite" }), actions: part("row actions"),
    };
    const oninput = () => page.change((state) => void (state.note = note.value), "note");
    const note = h("textarea", { rows: 1, maxlength: 10000, placeholder: "Note (N)", "aria-label": "Note", oninput });
    const lists = h("div", { class: "card lists" }, parts.tabs, parts.list);
    const element = [
      heading(page), parts.notices, parts.placing,
      h("div", { class: "workbench" }, page.viewer.element, h("div", { class: "bench" }, lists, parts.inspector)),
      h("div", { class: "bar card" }, parts.state, note, parts.actions),
    ];
    return { parts, note, element };
  };
})();
