// Closed-loop scores of the sources that drove one suite.
(() => {
  const { h, charts, words } = drivebench;
  const {
    a,
    badge,
    card,
    choice,
    count,
    groupBy,
    heading,
    modelName,
    note,
    notice,
    percent,
    plural,
    sortable,
    sum,
  } = drivebench.parts;
  const fixed = (value, digits = 2) => (value === null ? "–" : value.toFixed(digits));
  const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;
  const span = (low, high, format) =>
    low === null ? "–" : [...new Set([format(low), format(high)])].join(" to ");
  const nameOf = (row) => modelName(row.source, row);
  const runsOf = ({ link }, row, filters = {}) => link("runs", { driver: row.source, ...filters });
  const FLAGS = [
    ["missing", "missing"],
    ["crashed", "crashed"],
    ["duplicate", "duplicate"],
    ["disagreeing", "with a doubtful score"],
  ];
  const FIGURE = /^(at most )?[-+–\d]/;
  const ABILITIES = ["Overtaking", "Merging", "Emergency_Brake", "Give_Way", "Traffic_Signs"];

  /** Why points were lost or a run ended. Bench2Drive's own name for its time limit says nothing to a reader. */
  drivebench.causeName = (cause) =>
    cause.replaceAll("_", " ").replace("TickRuntime", "ran past the limit of 4,000 ticks, or 200 s (TickRuntime)");

  function board(context, rows) {
    const plot = charts.intervals([0, 100], String);
    const cells = (row) => {
      const [low, high] = [row.driving_score_ci_low, row.driving_score_ci_high];
      const flags = FLAGS.filter(([flag]) => row[`${flag}_routes`].length).map(([flag, text]) =>
        note(a(runsOf(context, row, { flag }), `${count(row[`${flag}_routes`].length)} ${text}`)),
      );
      return [
        row.rank ?? "–",
        nameOf(row),
        h("strong", null, a(runsOf(context, row), fixed(row.driving_score))),
        plot.draw(row.driving_score, low, high, row.partial ? "warn" : "accent"),
        span(low, high, (end) => fixed(end, 1)),
        fixed(row.driving_score_over_present),
        [
          a(runsOf(context, row, { outcome: "success" }), percent(row.success_rate, 2)),
          note(`${+row.n_success.toFixed(2)} of ${count(row.n_routes)}`),
        ],
        flags.length ? flags : "–",
      ];
    };
    const columns = [
      ["#", "rank"],
      "Source",
      ["Driving Score", "number"],
      [plot.axis, "plot"],
      ["95 % interval", "number"],
      ["Over present routes", "number"],
      ["Success Rate", "number"],
      "Routes to check",
    ];
    return card(
      null,
      null,
      sortable(columns, rows.map(cells), "leaderboard"),
      note(
        "A missing route counts as zero. Some papers leave it out, which is the score over present routes. ",
        "Intervals resample whole scenario types, and need ten of them. ",
        rows.some((row) => row.partial) &&
          "A partial result is unranked: a file could not be read, or has changed since the run.",
      ),
    );
  }

  function comparisons({ rows, comparisons }) {
    const pairs = rows.flatMap((row, i) =>
      rows
        .slice(i + 1)
        .flatMap((other) =>
          comparisons.filter(
            (c) => c.source === row.source && c.versus === other.source && c.metric === "driving_score",
          ),
        ),
    );
    if (!pairs.length) return null;
    const plot = charts.intervals(
      pairs.flatMap((c) => [c.difference, c.ci_low, c.ci_high]),
      String,
      0,
    );
    const verdict = ({ partial, significant }) => {
      if (partial || significant === null) return badge(partial ? "partial" : "too few types", "warn");
      return significant ? badge("significant", "good") : badge("cannot be told apart");
    };
    const cells = (c) => [
      "",
      [h("strong", null, c.source), " against ", h("strong", null, c.versus)],
      signed(c.difference),
      plot.draw(c.difference, c.ci_low, c.ci_high, "accent"),
      span(c.ci_low, c.ci_high, signed),
      `${count(c.n_better)} / ${count(c.n_worse)}`,
      verdict(c),
    ];
    const columns = [
      ["", "rank"],
      "Pair",
      ["Difference", "number"],
      [plot.axis, "plot"],
      ["95 % interval", "number"],
      ["Routes better / worse", "number"],
      "Verdict",
    ];
    return card(
      "Differences in Driving Score",
      "Paired by route, clustered by scenario type, and corrected for the number of pairs.",
      sortable(columns, pairs.map(cells), "leaderboard"),
    );
  }

  function abilities({ data }, rows) {
    const abilityOf = (row, ability) =>
      data.abilities.find(
        (found) =>
          found.source === row.source &&
          found.ability === ability &&
          [null, row.traffic_signs_rule].includes(found.rule),
      );
    const tested = ABILITIES.filter((ability) => abilityOf(rows[0], ability));
    const cell = (found) => [
      span(found.score_low, found.score_high, percent),
      found.n_present < found.n_routes &&
        note(`${span(found.over_suite_low, found.over_suite_high, percent)} of all ${found.n_routes}`),
      found.rule && note(`rule of ${found.rule}`),
    ];
    const cells = (row) => [
      nameOf(row),
      ...tested.map((ability) => cell(abilityOf(row, ability))),
      span(row.ability_mean_low, row.ability_mean_high, percent),
    ];
    const columns = [
      "Source",
      ...[...tested, "Mean"].map((name) => [name[0] + words(name.slice(1)), "number"]),
    ];
    return (
      tested.length > 0 &&
      card(
        "Abilities",
        "Over present routes, as Bench2Drive computes them. Traffic signs is a range until junction thresholds are given.",
        sortable(columns, rows.map(cells), "list"),
      )
    );
  }

  /** Points by one column of the losses, the largest first. A cell leads to the runs that lost them. */
  function losses(context, rows, column, title) {
    const lost = context.data.losses.filter((loss) => rows.some((row) => row.source === loss.source));
    const total = (found) => sum(found.map((loss) => loss.points_lost));
    const groups = [...groupBy(lost, (loss) => loss[column])].sort(([, x], [, y]) => total(y) - total(x));
    const pointsOf = (found) => rows.map((row) => total(found.filter((loss) => loss.source === row.source)));
    const most = Math.max(...groups.flatMap(([, found]) => pointsOf(found)));
    const cells = ([value, found]) => [
      column === "cause"
        ? drivebench.causeName(value)
        : value.split(/(?<=[a-z])(?=[A-Z])/).map((word) => [word, h("wbr")]),
      ...pointsOf(found).map((points, i) =>
        points
          ? charts.heat(-points / most, runsOf(context, rows[i], { [column]: value }), fixed(points))
          : h("td", { class: "centred muted" }, "–"),
      ),
    ];
    const columns = [
      [title, "row-name"],
      ...rows.map((row) => [row.source, "centred"]),
    ];
    return (
      groups.length > 0 &&
      card(
        `Points lost by ${title.toLowerCase()}`,
        `${plural(groups.length, "row")}, largest total first. Click a heading to sort by it. Each column adds up to 100 minus the Driving Score.`,
        h("div", { class: "tall" }, sortable(columns, groups.map(cells), "heat-map")),
      )
    );
  }

  /** A table as the terminal and the exports show it. */
  drivebench.sheetCard = (sheet, title = sheet?.title) =>
    sheet &&
    card(
      title,
      sheet.notes.join(" "),
      sortable(
        sheet.header.map((name, i) => [
          name,
          i && sheet.rows.every((row) => FIGURE.test(row[i])) ? "number" : "",
        ]),
        sheet.rows,
        "list",
      ),
    );

  drivebench.page({
    id: "routes",
    title: "Closed loop",
    order: 20,
    section: "routes",
    render(context) {
      const { data, params, link } = context;
      const field = data.fields.find((field) => field.name === params.suite) ?? data.fields[0];
      const { name, title, rows, sheets, caveats } = field;
      const suites = data.fields.map((field) => [field.name, field.title]);
      const sheet = (key) =>
        drivebench.sheetCard(sheets[key], sheets[key]?.title.replace(` on ${title}`, ""));
      return [
        heading("Closed-loop driving", `On ${title}. Scores can be compared only within one suite and protocol.`),
        suites.length > 1 &&
          choice("Suite", suites, name, (suite) => (location.hash = link("routes", { suite }))),
        caveats.map((text) => notice("warn", text)),
        board(context, rows),
        comparisons(field),
        ["route_styles", "route_target_drivers", "route_policies"].map(sheet),
        abilities(context, rows),
        h(
          "div",
          { class: "grid halves" },
          losses(context, rows, "cause", "Cause"),
          losses(context, rows, "scenario_type", "Scenario type"),
        ),
        ["route_motion", "route_first_collision"].map(sheet),
      ];
    },
  });
})();
