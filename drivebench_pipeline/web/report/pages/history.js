// Accuracy over runs, and over the models' tags.
(() => {
  const { h, charts, replace } = drivebench;
  const { a, badge, card, choice, count, distinct, groupBy, heading, modelName, note, paged, percent } =
    drivebench.parts;
  const { points, prose, span, table, titleOf } = drivebench.parts;
  const [COLOURS, MOST_TICKS, ROWS_A_PAGE] = [8, 6, 40];
  const ACCURACY = ["Accuracy", (share) => `${+(100 * share).toFixed(1)}\u202f%`];
  const isWhole = (row) => !row.partial && row.accuracy !== null;
  const isAlike = (x, y) => x.benchmark_fingerprint === y.benchmark_fingerprint && x.protocol === y.protocol;
  const FIGURES = [
    ["Accuracy", "number"],
    ["95 % interval", "number"],
    ["Questions", "number"],
  ];
  const figures = (row) => [percent(row.accuracy), span(row.ci_low, row.ci_high) ?? "–", count(row.n)];

  /** Lines of [name, rows], where a row is a leaderboard's with an `x`. `joins` says which neighbours to join. */
  function lineChart(lines, description, xAxis, joins) {
    const dots = lines.flatMap(([, rows], n) =>
      rows.map((row, i) => ({
        x: row.x,
        y: row.accuracy,
        low: row.ci_low,
        high: row.ci_high,
        from: i > 0 && joins(rows[i - 1], row, rows) && { x: rows[i - 1].x, y: rows[i - 1].accuracy },
        classes: `series-${n % COLOURS}`,
        href: row.href,
        title: `${row.title}: ${percent(row.accuracy)}`,
      })),
    );
    const legend = lines.map(([name], n) => [name, `series-${n % COLOURS}`]).filter(([name]) => name);
    return dots.length ? charts.scatter(dots, description, xAxis, ACCURACY, legend) : note("Every result is partial.");
  }

  /** A row for each result that came, changed or went, the latest run first. */
  function changes(rows) {
    const runs = [...groupBy(rows, (row) => row.run).values()];
    return runs
      .map((own, i) => {
        const before = new Map((runs[i - 1] ?? []).map((row) => [row.model, row]));
        const differs = (row, was = before.get(row.model)) =>
          !was || !isAlike(was, row) || ["accuracy", "partial", "ci_low", "ci_high"].some((k) => was[k] !== row[k]);
        const gone = [...before.values()].filter((was) => !own.some((row) => row.model === was.model));
        return [
          ...own.filter((row) => differs(row)).map((row) => ({ ...row, was: before.get(row.model) })),
          ...gone.map((was) => ({ ...was, run: own[0].run, time: own[0].time, isGone: true })),
        ];
      })
      .reverse()
      .flat();
  }

  function change({ was, isGone, ...row }) {
    if (isGone) return badge("removed");
    if (!was) return badge("new");
    if (!isAlike(was, row)) return badge(was.protocol === row.protocol ? "other questions" : "other protocol", "warn");
    return isWhole(was) && isWhole(row) ? points(row.accuracy - was.accuracy) : "–";
  }

  function overRuns(rows, model) {
    const byModel = [...groupBy(rows.filter(isWhole), (row) => row.model).values()];
    const chosen = byModel
      .filter((own) => !model || own[0].model === model)
      .sort((x, y) => x[0].baseline - y[0].baseline || y.at(-1).accuracy - x.at(-1).accuracy);
    const lines = chosen.slice(0, COLOURS).map((own) => [own.at(-1).title, own.map((row) => ({ ...row, x: row.run }))]);
    return card(
      "Accuracy over runs",
      `${chosen.length > COLOURS ? `The best ${COLOURS} models. ` : ""}` +
        "A line breaks where the questions or the protocol changed. Partial results are left out.",
      lineChart(lines, "Accuracy over runs", ["Run", (run) => (Number.isInteger(run) ? run : "")], isAlike),
    );
  }

  drivebench.page({
    id: "history",
    title: "History",
    order: 3.6,
    when: (summary) => summary.leaderboard.length > 0,
    async render(context) {
      const { results } = await context.load("history");
      if (!results.length) return [heading("History"), note(prose("It starts with the next `drivebench run`."))];
      const titles = new Map(results.map((row) => [row.model, row.title]));
      const rows = results.map((row) => ({ ...row, title: titleOf(row.model, titles.get(row.model)) }));
      const cells = (row) => [
        modelName(row.model, row.isGone ? null : row, row.title),
        String(row.run),
        row.time.slice(0, 16).replace("T", " "),
        ...(row.isGone ? ["–", "–", "–"] : figures(row)),
        change(row),
      ];
      const columns = ["Model", ["Run", "number"], "Time (UTC)", ...FIGURES, ["Change", "number"]];
      const shown = h("div", { class: "stack" });
      const draw = (model) =>
        replace(
          shown,
          distinct(rows.map((row) => row.run)).length > 1 && overRuns(rows, model),
          card(
            "What changed",
            prose("Changes are in points. `drivebench diff` tests a change, and lists the questions that flipped."),
            paged(context, changes(rows).filter((row) => !model || row.model === model), ROWS_A_PAGE, (page) =>
              table(columns, page.map(cells), "checks"),
            ),
          ),
        );
      draw(context.params.of);
      const options = [["", "All"], ...[...titles].map(([model, title]) => [model, titleOf(model, title)])];
      const pick = (of) => (context.remember({ of, page: null }), draw(of));
      return [
        heading(`History of ${context.source}`, "Every run that changed a result. Removed models stay here."),
        h("div", { class: "filters" }, choice("Model", options, context.params.of, pick)),
        shown,
      ];
    },
  });

  function overTag({ summary, link }, { tag, lines, labels, is_numeric, is_logarithmic }) {
    const place = is_logarithmic ? Math.log10 : (x) => x;
    const rowOf = ([x, model]) => ({
      ...summary.leaderboard.find((row) => row.model === model),
      x: place(x),
      value: new Map(labels).get(x),
      title: titleOf(model),
      href: link("questions", { model }),
    });
    const all = lines.map(([name, line]) => [name, line.map(rowOf)]);
    const named = new Map(labels.map(([x, label]) => [place(x), label]));
    const every = Math.ceil(named.size / MOST_TICKS);
    const ticks = [...named.keys()];
    const xAxis =
      is_numeric && !is_logarithmic
        ? [tag, String]
        : [tag, (x) => (ticks.indexOf(x) % every ? "" : drivebench.shorten(named.get(x), 12)), ticks];
    const isOnce = (_, __, rows) => distinct(rows.map((row) => row.x)).length === rows.length;
    const cells = (row) => {
      const [accuracy, ...rest] = figures(row);
      return [modelName(row.model, row), row.value, a(row.href, accuracy), ...rest];
    };
    return card(
      `Accuracy over ${tag}`,
      null,
      lineChart(all.map(([name, rows]) => [name, rows.filter(isWhole)]), `Accuracy over ${tag}`, xAxis, isOnce),
      table(["Model", [tag, "number"], ...FIGURES], all.flatMap(([, rows]) => rows.map(cells)), "checks"),
    );
  }

  drivebench.page({
    id: "curves",
    title: "Curves",
    order: 3.5,
    when: (summary) => summary.curves.length > 0,
    render: (context) => [
      heading("Curves over tags", "Bars are 95 % intervals, which need ten scenes. Partial results are listed, but not drawn."),
      h("div", { class: "grid halves" }, context.summary.curves.map((curve) => overTag(context, curve))),
    ],
  });
})();
