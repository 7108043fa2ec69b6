(() => {
  const { h, replace, charts, filters } = drivebench;
  const {
    dimensionsOf,
    NONE,
    a,
    card,
    choice,
    count,
    fullName,
    groupBy,
    heading,
    naturally,
    note,
    notice,
    percent,
    plural,
    points,
    standings,
    table,
    tiles,
    titleOf,
  } = drivebench.parts;

  function verdict({ summary, link }, model, versus) {
    const found = drivebench.comparisonOf(summary, model, versus);
    if (!found) return notice("warn", "Choose two models that have answered the same questions.");
    const sign = found.model === model ? 1 : -1;
    const between = (...ends) =>
      ends
        .map((end) => sign * end)
        .sort((x, y) => x - y)
        .map(points)
        .join(" to ");
    const [ahead, behind] = (
      found.difference > 0 ? [found.model, found.versus] : [found.versus, found.model]
    ).map((name) => h("strong", null, titleOf(name)));
    const figures = [
      " The difference is ",
      a(link("questions", { model, versus }), `${points(sign * found.difference)} points on ${plural(found.n, "question")}`),
      ` from ${plural(found.n_scenes, "scene")}`,
      found.ci_low !== null && `, 95 % interval ${between(found.ci_low, found.ci_high)}`,
      found.p_holm !== null &&
        `, p ${found.p_holm < 0.001 ? "< 0.001" : `= ${found.p_holm.toFixed(3)}`} after Holm's correction`,
      ".",
      found.n_pairs > 0 && [
        ` On ${plural(found.n_pairs, "pair")} of twins it is ${points(sign * found.pair_difference)} points`,
        found.pair_ci_low !== null && `, 95 % interval ${between(found.pair_ci_low, found.pair_ci_high)}`,
        ".",
      ],
    ];
    if (found.partial) return notice("warn", "These results are partial, and show no winner.", figures);
    if (found.significant === null)
      return notice("warn", "There are too few scenes to tell the two apart.", figures);
    return found.significant
      ? notice("good", ahead, " is significantly better than ", behind, ".", figures)
      : notice("warn", ahead, " and ", behind, " cannot be told apart.", figures);
  }

  function outcomes({ link }, index, pair) {
    const tile = (label, outcome, versus_outcome, answers) => {
      const filter = { ...pair, outcome, versus_outcome, answers };
      return [count(filters.select(index, filter).length), label, link("questions", filter)];
    };
    return tiles(
      tile("both correct", "correct", "correct"),
      tile(`only ${titleOf(pair.model)}`, "correct", "not_correct"),
      tile(`only ${titleOf(pair.versus)}`, "not_correct", "correct"),
      tile("neither", "not_correct", "not_correct"),
      tile("on which they disagree", null, null, "different"),
    );
  }

  function byGroup({ link, summary }, index, pair, shared, dimension) {
    const groups = [...groupBy(shared, (q) => String(q[dimension] ?? NONE))].sort(([x], [y]) =>
      naturally(x, y),
    );
    if (groups.length < 2 && (dimension !== "rung" || groups[0]?.[0] === NONE)) return null;
    const rows = groups.map(([value, questions]) => {
      const href = link("questions", { ...pair, [dimension]: value });
      const [ours, theirs] = [pair.model, pair.versus].map((model) => {
        const { n, nCorrect } = filters.tally(index, model, questions);
        return nCorrect / n;
      });
      const gap = charts.heat((ours - theirs) / 0.4, href, points(ours - theirs));
      return [
        fullName(summary, dimension, value),
        a(href, count(questions.length)),
        a(href, percent(ours)),
        a(href, percent(theirs)),
        gap,
      ];
    });
    const columns = [
      dimensionsOf(index.summary).get(dimension),
      ["n", "number"],
      [titleOf(pair.model), "number name"],
      [titleOf(pair.versus), "number name"],
      ["Points", "centred"],
    ];
    return card(null, null, table(columns, rows, "compact"));
  }

  drivebench.page({
    id: "compare",
    title: "Compare",
    order: 3,
    async render(context) {
      const { params, summary } = context;
      const models = standings(summary).map((row) => row.model);
      if (models.length < 2)
        return [heading("Two models side by side"), note("Fewer than two models have been scored.")];
      const index = await filters.loadIndex(context);
      const model = params.model ?? models.find((other) => other !== params.versus);
      const pair = { model, versus: params.versus ?? models.find((other) => other !== model) };
      const results = h("div", { class: "stack" });
      function draw() {
        const shared = pair.model === pair.versus ? [] : filters.select(index, pair);
        replace(
          results,
          verdict(context, pair.model, pair.versus),
          summary.leaderboard
            .filter((row) => [pair.model, pair.versus].includes(row.model))
            .flatMap((row) => row.flag_notes)
            .map((text) => notice("warn", text)),
          shared.length > 0 && [
            outcomes(context, index, pair),
            h(
              "div",
              { class: "columns" },
              [...dimensionsOf(index.summary).keys()].map((dimension) => byGroup(context, index, pair, shared, dimension)),
            ),
            note("The differences within groups are not tested; small groups differ by chance."),
          ],
        );
      }
      const menu = (label, name) =>
        choice(
          label,
          models.map((known) => [known, titleOf(known)]),
          pair[name],
          (value) => {
            context.remember(Object.assign(pair, { [name]: value }));
            draw();
          },
        );
      draw();
      return [
        heading("Two models side by side", "On the questions that both are scored on."),
        h("div", { class: "filters" }, menu("Model", "model"), menu("Against", "versus")),
        results,
      ];
    },
  });
})();
