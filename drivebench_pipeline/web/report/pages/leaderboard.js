(() => {
  const { h, charts } = drivebench;
  const {
    FAILURES,
    a,
    badge,
    card,
    count,
    dollars,
    heading,
    modelName,
    note,
    percent,
    plural,
    points,
    samplesTile,
    span,
    standings,
    sum,
    table,
    tiles,
    titleOf,
  } = drivebench.parts;
  const MOSTLY = 0.5;
  const isBlind = (row) => row.baseline && ["random", "most_frequent"].includes(row.model);
  const names = (rows) =>
    rows.map((row, i) => [i > 0 && (i < rows.length - 1 ? ", " : " and "), h("strong", null, titleOf(row.model))]);

  /** The stored comparison of two models, whichever way round it is. */
  drivebench.comparisonOf = (summary, model, versus) =>
    summary.comparisons.find(
      (c) => (c.model === model && c.versus === versus) || (c.model === versus && c.versus === model),
    );

  /** The table joins one answer for each format with a slash, and "No/A" would read as "not available". */
  const constantAnswer = ({ constant_answer }) =>
    constant_answer?.split("/").map((answer) => `always “${answer}”`).join(" or ") ?? "–";

  function findings({ summary, link }, rows) {
    const ranked = rows.filter((row) => row.rank !== null);
    const [best, ...rest] = ranked;
    const leaders = ranked.filter((row) => row.rank === best.rank);
    const line = (tone, ...text) => h("li", { class: tone }, text);
    const about = (tone, chosen, one, many) =>
      chosen.length > 0 && line(tone, names(chosen), chosen.length > 1 ? many : one);
    const contenders = ranked.filter((row) => !isBlind(row));
    const apart = (row) => drivebench.comparisonOf(summary, best.model, row.model)?.significant ?? null;
    const level = rest.filter((row) => apart(row) === false);
    const compare = (row) => a(link("compare", { model: best.model, versus: row.model }), "Compare them.");
    const blind = " a blind baseline, which never looks at the scene.";
    const failing = contenders.filter((row) => row.beats_blind_baselines === false);
    const unsure = contenders.filter((row) => row.beats_blind_baselines === null);
    const beating = contenders.filter((row) => row.beats_blind_baselines);
    const placed = rows.find((row) => Number.isFinite(row.position_only_accuracy));
    const fromWords = summary.benchmark_checks
      .filter((check) => check.name.endsWith("_in_words") && check.value !== null)
      .map((check) => check.value);
    const hint = fromWords.length ? `: a classifier of those words alone scores ${percent(Math.max(...fromWords))}` : "";
    const errors = rows[0]?.n_benchmark_errors;
    return h(
      "ul",
      { class: "findings" },
      best &&
        line(
          "accent",
          names(leaders),
          ` ${leaders.length > 1 ? "share" : "has"} the highest accuracy, `,
          a(link("questions", { model: best.model }), percent(best.accuracy)),
          ". ",
          level.length > 0 && [names([best]), " cannot be told apart from ", names(level), ". ", compare(level[0])],
          rest.length > 0 && rest.every(apart) && "Its lead over every other ranked entry is significant.",
          rest.some((row) => apart(row) === null) &&
            "There are too few scenes to tell whether the order is more than chance.",
        ),
      about("good", beating, " beats every blind baseline.", " beat every blind baseline."),
      about("bad", failing, ` does not beat${blind}`, ` do not beat${blind}`),
      about(
        "warn",
        unsure,
        ...["is", "are"].map((verb) => ` ${verb} above the blind baselines, on too few scenes to be sure.`),
      ),
      about(
        "warn",
        rows.filter((row) => row.partial),
        ...["has", "have"].map((verb) => ` ${verb} partial results, which are not ranked.`),
      ),
      about(
        "warn",
        rows.filter((row) => row.refer === "words"),
        ...["was", "were"].map(
          (verb) => ` ${verb} asked in words. Unlike a mark, a description hints at the answer${hint}.`,
        ),
      ),
      placed &&
        line(
          "",
          h("strong", null, "position_only"),
          ", which knows only each mark's camera, place and size, scores ",
          a(link("questions", { position_only: "solved" }), percent(placed.position_only_accuracy)),
          ` and ${percent(placed.position_only_pair_accuracy)} of pairs. `,
          a(link("questions", { position_only: "failed", model: best?.model }), "See the questions that it fails."),
        ),
      [...rows.flatMap((row) => row.flag_notes), ...summary.notes].map((text) => line("warn", text)),
      errors > 0 &&
        line(
          "warn",
          "The benchmark is incomplete after ",
          a(link("benchmark"), plural(errors, "error")),
          " in reading or building it. The questions affected are not scored.",
        ),
      ranked
        .filter((row) => row.n_answered < MOSTLY * (summary.n_questions - row.n_unscored))
        .map((row) =>
          line(
            "warn",
            names([row]),
            " gave a readable answer to only ",
            a(
              link("questions", { model: row.model, outcome: "answered" }),
              `${count(row.n_answered)} of ${plural(summary.n_questions - row.n_unscored, "question")}`,
            ),
            ", so its score says little about how it reasons.",
          ),
        ),
      best?.baseline &&
        best.model === "rule_based" &&
        line("", names([best]), " is given exact positions and knows the simulator's question forms. It is not a driving model."),
      rows.every((row) => row.baseline) &&
        line(
          "",
          "Only baselines have answered. Add a model under ",
          h("code", null, "models:"),
          " in drivebench.yaml.",
        ),
    );
  }

  function blindVerdict(row) {
    if (isBlind(row)) return h("span", { class: "muted" }, "is one");
    if (row.rank === null) return "–";
    if (row.beats_blind_baselines === null) return badge("cannot tell", "warn");
    return row.beats_blind_baselines ? badge("yes", "good") : badge("no", "bad");
  }

  function lead({ summary, link }, row, next) {
    const found = next?.rank && drivebench.comparisonOf(summary, row.model, next.model);
    if (!found) return "–";
    const verdict =
      found.significant === null
        ? "too few scenes"
        : found.significant
          ? "significant"
          : "cannot be told apart";
    const gap = found.model === row.model ? found.difference : -found.difference;
    return [a(link("compare", { model: row.model, versus: next.model }), points(gap)), note(verdict)];
  }

  function cost({ summary, link }, { model }) {
    const bill = summary.costs.find((paid) => paid.for_answers && paid.model === model);
    if (!bill) return "–";
    const amount =
      bill.n_unpriced === bill.n_requests
        ? "no price"
        : `${bill.n_unpriced ? "over " : ""}${dollars(bill.cost_usd)}`;
    const href = link("questions", { model });
    return [a(href, amount), note(a(href, plural(bill.n_requests, "request")))];
  }

  function board(context, rows) {
    const fullest = rows.reduce((most, row) => (row.n > most.n ? row : most));
    const values = rows.flatMap((row) => [row.accuracy, row.ci_low, row.ci_high]);
    const plot = charts.intervals(
      values,
      (tick) => String(+(100 * tick).toFixed(1)),
      fullest.constant_accuracy,
    );
    const hasPairs = rows.some((row) => row.n_pairs);
    const pairs = (row, to) => [
      h("strong", null, to({ answer_format: "binary" }, percent(row.pair_accuracy))),
      row.pair_ci_low !== null &&
        note(to({ answer_format: "binary" }, span(row.pair_ci_low, row.pair_ci_high))),
    ];
    /** One row for each metric that has no column of its own in the leaderboard's table. */
    const metrics = [...new Map(context.summary.metrics.map((found) => [found.metric, found])).values()];
    const figure = ({ model }, { metric }) =>
      context.summary.metrics.find((found) => found.model === model && found.metric === metric)?.shown ?? "–";
    const cells = (row, i) => {
      const to = (more, text) => a(context.link("questions", { model: row.model, ...more }), text);
      const failures = [...FAILURES].filter(([status]) => row[`n_${status}`]);
      const coverage = row.n_answered / Math.max(context.summary.n_questions - row.n_unscored, row.n_answered, 1);
      const tone = row.partial ? "warn" : isBlind(row) ? "" : "accent";
      return [
        row.rank ?? "–",
        modelName(row.model, row),
        [
          h("strong", null, to({}, percent(row.accuracy))),
          note(to({ outcome: "correct" }, count(row.n_correct)), " of ", to({}, count(row.n))),
        ],
        [
          plot.draw(row.accuracy, row.ci_low, row.ci_high, tone),
          row.ci_low !== null &&
            h("span", { class: "visually-hidden" }, `${percent(row.ci_low)} to ${percent(row.ci_high)}`),
        ],
        row.ci_low === null ? "–" : to({}, span(row.ci_low, row.ci_high)),
        ...(hasPairs ? [pairs(row, to)] : []),
        to({}, percent(row.balanced_accuracy)),
        ...metrics.map((metric) => figure(row, metric)),
        blindVerdict(row),
        lead(context, row, rows[i + 1]),
        [
          to({ outcome: "answered" }, percent(coverage < 1 ? Math.min(coverage, 0.999) : 1)),
          failures.map(([outcome, word]) => note(to({ outcome }, `${count(row[`n_${outcome}`])} ${word}`))),
        ],
        cost(context, row),
      ];
    };
    const columns = [
      ["#", "rank"],
      "Model",
      ["Accuracy", "number"],
      [plot.axis, "plot"],
      ["95 % interval", "number"],
      ...(hasPairs ? [["Pairs", "number"]] : []),
      ["Balanced", "number"],
      ...metrics.map(({ title, format }) => [format === "percent" ? `${title} (%)` : title, "number"]),
      "Beats blind baselines",
      ["Lead over next", "number"],
      ["Answered", "number"],
      ["Cost", "number"],
    ];
    return card(
      null,
      null,
      table(columns, rows.map(cells), "leaderboard"),
      note(
        `The dashed line is the best constant answer, ${constantAnswer(fullest)}, at `,
        a(context.link("questions"), percent(fullest.constant_accuracy)),
        `; guessing scores ${percent(fullest.chance)}. `,
        hasPairs && "Pairs is the share of twin pairs with both questions right, where guessing scores 25\u202f%. ",
        metrics.map(({ title, description }) => description && `${title}: ${description} `),
        fullest.ci_low === null
          ? "Intervals and tests need ten scenes. "
          : "Intervals resample whole scenes. A model beats another if it is significantly better in a paired test. ",
        context.summary.counts_every_question
          ? "A question without a readable answer counts as wrong. "
          : "The upstream protocol leaves unanswered questions out of the denominator. ",
        "Cost is everything paid for a model's answers to this source, including answers since replaced.",
      ),
    );
  }

  drivebench.page({
    id: "leaderboard",
    title: "Leaderboard",
    order: 1,
    render(context) {
      const { summary, link } = context;
      const rows = standings(summary);
      const unpriced = sum(summary.costs.map((paid) => paid.n_unpriced));
      return [
        heading(`Leaderboard for ${context.source}`),
        tiles(
          [count(summary.n_questions), "questions", link("questions")],
          samplesTile(context),
          rows.length > 0 && [
            count(rows.length),
            `models and baselines, ${rows[0].protocol} protocol`,
            link("breakdowns"),
          ],
          [
            dollars(sum(summary.costs.map((paid) => paid.cost_usd))),
            `spent${unpriced ? `, and ${count(unpriced)} unpriced requests` : ""}`,
            link("benchmark"),
          ],
        ),
        rows.length
          ? [card(null, null, findings(context, rows)), board(context, rows)]
          : card(
              "No scores yet",
              "No model has been scored on this source's questions. Its scenes are under Scenes.",
            ),
      ];
    },
  });
})();
