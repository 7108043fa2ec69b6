// The queue, worst disagreement first. Its filters live in the address.
(() => {
  const { h, replace, shorten } = drivebench;
  const { button, badge, count, linkTo } = editor;
  const PAGE_ROWS = 200;
  const VIEWS = {
    to_do: ["To do", (row) => row.to_do, "Nothing is left for you to review."],
    held: ["To settle", (row) => row.held, "Nothing is flagged, disputed, outdated or damaged."],
    mine: [
      "Reviewed by me",
      (row) => row.reviewed_by.some(editor.isMe),
      "You have reviewed nothing yet.",
    ],
    drafts: ["Unsaved", (row) => row.has_draft, "You have no unsaved work."],
    all: ["All", () => true, "There is no graph yet. `drivebench run --until review_queue` makes them."],
  };
  /** The links of the list last shown. Next and Previous keep to it, though verdicts change the queue. */
  let order = [];
  editor.queueLink = "#/queue";
  editor.forgetOrder = () => (order = []);

  const load = async () =>
    (await editor.get("queue", { reviewer: editor.reviewer })).map(
      (row) => ({ ...row, has_draft: Boolean(editor.kept(editor.draftKey(row))) }),
    );

  editor.neighboursOf = async (place) => {
    const link = linkTo(place);
    if (!order.includes(link)) order = (await load()).filter((row) => row.to_do || linkTo(row) === link).map(linkTo);
    const at = order.indexOf(link);
    return [order[at - 1], order[at + 1], `${at + 1} of ${order.length.toLocaleString("en")}`];
  };

  editor.stepThroughQueue = (step) => {
    const links = [...document.querySelectorAll("a.entry")];
    if (step) links[Math.max(links.indexOf(document.activeElement) + step, 0)]?.focus();
  };

  function entry(row, worst) {
    const causes = row.causes.length ? `Active: ${row.causes.join(", ")}` : "No active cause";
    const people = row.reviewed_by.length
      ? `reviewed by ${row.reviewed_by.join(", ")}`
      : row.assigned_to.length > 0 && `for ${row.assigned_to.join(" and ")}`;
    return h(
      "a", { class: "entry", href: linkTo(row) },
      h(
        "span", { class: "score", title: "Disagreement", style: { "--share": `${(100 * row.disagreement) / worst}%` } },
        String(row.disagreement),
      ),
      h(
        "span", { class: "what" },
        h("span", null, h("strong", null, row.scene_id), " ", row.sample_id),
        h("span", { class: "small muted" }, [row.source, `by ${row.author}`, people].filter(Boolean).join(" · ")),
      ),
      h("span", { class: "why small muted" }, shorten(row.reasons[0]?.replace(/^\w+ on graph: /, "") ?? causes, 190)),
      h(
        "span", { class: "marks" },
        row.has_draft && badge("unsaved", "accent"),
        !row.selected && badge("not selected"),
        editor.statusBadge(row.status),
      ),
    );
  }

  editor.queuePage = async (query) => {
    const rows = await load();
    const [views, list] = [h("div", { class: "tabs" }), h("div", { class: "entries" })];
    let [view, limit] =
      [Object.hasOwn(VIEWS, query.get("view")) ? query.get("view") : rows.length ? "to_do" : "all", PAGE_ROWS];
    const search = h(
      "input",
      {
        type: "search",
        value: query.get("q"),
        placeholder: "Scene, reviewer, status…", "aria-label": "Search",
        oninput: () => draw(),
      },
    );
    const start = button("Start reviewing", () => (location.hash = order[0]), { class: "primary" });

    function draw(isFirst = false) {
      const terms = search.value.toLowerCase().split(/\s+/);
      const textOf = (row) => [
        row.source, row.scene_id, row.sample_id, row.author, row.status,
        editor.statusName(row.status),
        row.assigned_to, row.reviewed_by, row.reasons,
      ].join(" ").toLowerCase();
      const found = rows.filter((row) => terms.every((term) => textOf(row).includes(term)));
      const shown = found.filter(VIEWS[view][1]);
      order = shown.map(linkTo);
      start.disabled = !shown.length;
      editor.queueLink = `#/queue?${new URLSearchParams({ view, ...(search.value && { q: search.value }) })}`;
      if (!isFirst) history.replaceState(null, "", editor.queueLink);
      const tab = ([name, [label, test]]) =>
        h(
          "button",
          { type: "button", "data-name": name, "aria-pressed": name === view, onclick: () => ((view = name), draw()) },
          label, " ",
          badge(found.filter(test).length.toLocaleString("en")),
        );
      editor.redraw(views, Object.entries(VIEWS).map(tab));
      replace(
        list,
        shown.length > 0 && h(
          "div", { class: "entry head", "aria-hidden": "true" },
          ["Weight", "Sample", "Main finding", "Status"].map((name) => h("span", null, name)),
        ),
        shown.slice(0, limit).map((row) => entry(row, rows[0].disagreement || 1)),
        !shown.length &&
          h("p", { class: "muted empty" }, search.value ? "Nothing matches the search." : VIEWS[view][2]),
        shown.length > limit && h("p", { class: "empty" }, button("Show more", () => ((limit += PAGE_ROWS), draw()))),
      );
    }
    draw(true);
    const [verified, used] = [
      rows.filter((row) => row.verified_by),
      rows.filter((row) => row.in_use),
    ].map(({ length }) => length.toLocaleString("en"));
    const summary =
      `${count(rows.length, "graph")}: ${verified} verified, ${used} cleared for use. Worst disagreement first.`;
    const heading = h("div", { class: "grow" }, h("h1", null, "Review queue"), h("p", { class: "muted" }, summary));
    return {
      title: "Queue",
      content: [h("div", { class: "row" }, heading, search, start), h("div", { class: "card lists" }, views, list)],
    };
  };
})();
