// Formats and building blocks for pages.
drivebench.parts = (() => {
  const { h, words } = drivebench;
  const orDash =
    (format) =>
    (value, ...rest) =>
      value === null || value === undefined || Number.isNaN(value) ? "–" : format(value, ...rest);
  const count = orDash((n) => n.toLocaleString("en-US"));
  const percent = orDash((share, digits = 1) => `${(100 * share).toFixed(digits)}\u202f%`);
  const metres = orDash((m) => `${m.toFixed(2)}\u202fm`);
  const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
  const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;
  const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const mean = (values) => sum(values) / values.length;
  const distinct = (values) => [...new Set(values)];
  const NONE = "(none)";
  const ORDERED = ["easy", "medium", "hard", "Yes", "No", NONE, null];
  const naturally = (a, b) =>
    ORDERED.indexOf(a) - ORDERED.indexOf(b) || String(a).localeCompare(String(b), "en", { numeric: true });
  const FAILURES = new Map([
    ["missing", "missing"],
    ["error", "failed"],
    ["unparsed", "unread"],
    ["pending", "pending"],
    ["unscored", "unscored"],
  ]);
  const RUNGS = ["discovery", "association", "intervention", "counterfactual"];
  const FORMATS = new Map([
    ["binary", "Yes/No"],
    ["mcq", "multiple choice"],
    ["decision", "pair of actions"],
    ["number", "number"],
    ["text", "free text"],
  ]);
  const DIMENSIONS = new Map([
    ["rung", "Rung"],
    ["qa_type", "Type"],
    ["category", "Category"],
    ["difficulty", "Difficulty"],
    ["graph_structure", "Graph structure"],
    ["causal_status", "Causal status"],
    ["answer_format", "Format"],
    ["location", "Location"],
    ["ego_speed", "Ego speed"],
    ["subject_class", "Class"],
    ["distance", "Distance"],
    ["position_only", "From the mark's position alone"],
    ["position", "Position"],
    ["obstacle_type", "Obstacle"],
  ]);

  /** Each breakdown's title by its key: ours, and then the further columns of a user's table. */
  const dimensionsOf = ({ breakdowns }) =>
    new Map([
      ...DIMENSIONS,
      ...breakdowns.filter((row) => !DIMENSIONS.has(row.dimension)).map((row) => [row.dimension, row.dimension.slice(3)]),
    ]);

  const samplesTile = ({ summary: { n_samples: n, n_scenes }, link }) => [
    count(n),
    `sample${n === 1 ? "" : "s"} from ${plural(n_scenes, "scene")}`,
    link("scenes"),
  ];

  function groupBy(items, keyOf) {
    const groups = new Map();
    for (const item of items) {
      const key = keyOf(item);
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(item);
    }
    return groups;
  }

  function valueName(dimension, value) {
    if ((value ?? NONE) === NONE) return "none";
    if (dimension === "rung") return `${value} ${RUNGS[value] ?? ""}`;
    if (dimension === "answer_format") return FORMATS.get(value) ?? value;
    return dimension === "category" ? value : words(value);
  }

  /** What a category's code stands for. */
  const meaning = (summary, dimension, value) =>
    dimension === "category"
      ? summary.categories
          .filter(([code]) => code === value)
          .map(([, tests]) => tests)
          .join("; ")
      : null;

  /** Like `valueName`, but a category's code is spelt out. */
  function fullName(summary, dimension, value) {
    const title = dimension === "category" && new Map(summary.category_titles).get(value);
    return title ? `${value}: ${title}` : valueName(dimension, value);
  }

  const a = (href, ...children) => h("a", { href }, children);
  const note = (...children) => h("p", { class: "muted small" }, children);
  /** A message of the program's, with what it puts between backticks as code. */
  const prose = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", null, part) : part));
  const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
  const notice = (tone, ...children) => h("p", { class: `notice ${tone}` }, children);
  const heading = (title, ...about) =>
    h(
      "header",
      { class: "heading" },
      h("h1", null, title),
      about.length > 0 && h("p", { class: "muted" }, about),
    );
  const card = (title, about, ...children) =>
    h(
      "section",
      { class: "card stack" },
      title && h("header", null, h("h2", null, title), about && note(about)),
      children,
      drivebench.downloads(),
    );
  const tiles = (...items) =>
    h(
      "div",
      { class: "tiles" },
      items
        .filter(Boolean)
        .map(([value, label, href]) =>
          h(
            href ? "a" : "div",
            { class: "tile card", href },
            h("strong", null, value),
            h("span", { class: "muted small" }, label),
          ),
        ),
    );

  /** A column is a title, or [title, class]. A cell is content, or a finished `td`. */
  function table(columns, rows, classes = "") {
    const parsed = columns.map((column) => (Array.isArray(column) ? column : [column]));
    const cell = (content, i) => {
      const [title, kind] = parsed[i];
      const label = typeof title === "string" ? title : null; // A phone shows it in place of the table's head.
      return content instanceof HTMLTableCellElement
        ? content
        : h("td", { class: kind, "data-label": label }, content);
    };
    return h(
      "div",
      { class: "scroll" },
      h(
        "table",
        { class: classes },
        h(
          "thead",
          null,
          h(
            "tr",
            null,
            parsed.map(([title, kind]) => h("th", { scope: "col", class: kind }, title)),
          ),
        ),
        h(
          "tbody",
          null,
          rows.map((cells) => h("tr", null, cells.map(cell))),
        ),
      ),
    );
  }

  /** A `table` whose headings sort it: by each cell's first figure, largest first, or else by its text. */
  function sortable(columns, rows, classes) {
    const element = table(columns, rows, classes);
    const [headings, body] = [[...element.querySelectorAll("th")], element.querySelector("tbody")];
    const figure = (text) => Number(text.replaceAll(",", "").replace("−", "-").match(/^(?:at most )?([-+]?[\d.]+)/)?.[1]);
    const sort = (heading, i) => {
      const texts = new Map([...body.rows].map((row) => [row, row.cells[i].innerText.trim()]));
      const first = [...texts.values()].some((text) => !Number.isNaN(figure(text))) ? "descending" : "ascending";
      const order = heading.ariaSort === first ? { ascending: "descending", descending: "ascending" }[first] : first;
      for (const other of headings) other.ariaSort = other === heading ? order : null;
      const compare = (x, y) =>
        Number.isNaN(figure(x)) - Number.isNaN(figure(y)) ||
        (order === "ascending" ? 1 : -1) * (figure(x) - figure(y) || naturally(x, y));
      body.append(...[...body.rows].sort((x, y) => compare(texts.get(x), texts.get(y))));
    };
    headings.forEach((heading, i) => {
      if (heading.matches(".plot") || !heading.textContent) return;
      const onclick = () => sort(heading, i);
      heading.append(h("button", { type: "button", class: "sort", title: "Sort", onclick }, [...heading.childNodes]));
    });
    return element;
  }

  /** Options are [value, text]. A value that the URL names is always among them. */
  function choice(label, options, value = "", onchange) {
    const all = options.some(([known]) => known === value) ? options : [...options, [value, value]];
    const option = ([known, text]) => h("option", { value: known, selected: known === value }, text);
    const select = h(
      "select",
      { "aria-label": label, onchange: () => onchange(select.value) },
      all.map(option),
    );
    return h("label", { class: "field" }, label, select);
  }

  const search = (value, oninput) =>
    h(
      "label",
      { class: "field search" },
      "Search",
      h("input", { type: "search", value, oninput: (e) => oninput(e.target.value) }),
    );

  /** Whether a text holds every word of a search. */
  function matcher(query = "") {
    const wanted = query.toLowerCase().split(/\s+/).filter(Boolean);
    return (text) => wanted.every((word) => text.toLowerCase().includes(word));
  }

  /** One page of items, with buttons to the others. The page number lives in the URL. */
  function paged(context, items, size, draw) {
    const last = Math.max(Math.ceil(items.length / size), 1);
    const [list, status] = [h("div", { class: "paged" }), h("span", { class: "muted small", role: "status" })];
    list.drawAll = () => draw(items); // For a download, which holds every page.
    let page = Math.min(Math.max(Number.parseInt(context.params.page, 10) || 1, 1), last);
    const show = () => {
      drivebench.replace(
        list,
        items.length ? draw(items.slice((page - 1) * size, page * size)) : note("Nothing matches."),
      );
      status.textContent = `Page ${page} of ${last}`;
    };
    const turn = (step, label) => {
      const onclick = () => {
        page = ((page - 1 + step + last) % last) + 1;
        context.remember({ page });
        show();
        list.scrollIntoView();
      };
      return h("button", { type: "button", onclick }, label);
    };
    show();
    return [list, last > 1 && h("div", { class: "row" }, turn(-1, "Previous"), status, turn(1, "Next"))];
  }

  /** Such as `61.2–70.4`; null without an interval. */
  const span = (low, high) =>
    low === null || low === undefined ? null : `${(100 * low).toFixed(1)}–${(100 * high).toFixed(1)}`;

  const byRank = (x, y) => (x.rank ?? Infinity) - (y.rank ?? Infinity) || naturally(x.model, y.model);
  const standings = (summary) => [...summary.leaderboard].sort(byRank);
  /** What a model is shown as. Links and commands use its name. */
  const titleOf = (model, otherwise = model) => drivebench.titles.get(model) ?? otherwise;
  const modelName = (model, row, title = titleOf(model)) =>
    h(
      "span",
      { class: "model" },
      h("span", { title: title === model ? null : model }, title),
      row?.baseline && badge("baseline"),
      row?.refer && badge(row.refer === "words" ? "in words" : "by marks"),
      row?.partial && badge("partial", "warn"),
      row?.flags?.map((flag) => badge(words(flag), "warn")),
    );

  return {
    count,
    percent,
    metres,
    dollars,
    points,
    span,
    plural,
    sum,
    mean,
    distinct,
    naturally,
    groupBy,
    NONE,
    FAILURES,
    DIMENSIONS,
    dimensionsOf,
    valueName,
    fullName,
    meaning,
    a,
    note,
    prose,
    badge,
    notice,
    heading,
    card,
    tiles,
    samplesTile,
    table,
    sortable,
    choice,
    search,
    matcher,
    paged,
    byRank,
    standings,
    modelName,
    titleOf,
  };
})();
