(() => {
  const { h, charts, replace } = drivebench;
  const {
    NONE,
    a,
    card,
    choice,
    count,
    dimensionsOf,
    distinct,
    heading,
    meaning,
    modelName,
    naturally,
    note,
    percent,
    points,
    standings,
    sum,
    table,
    valueName,
  } = drivebench.parts;
  const FULL_COLOUR_AT = 0.4;
  const PAIR_CHANCE = 0.25;
  /** How each measure is read from a row of `breakdowns`. */
  const MEASURES = {
    accuracy: {
      name: "Accuracy",
      about: "Blue is above the group's best constant answer, and orange below it.",
      footer: ["best constant", "questions"],
      of: (row) => ({ ...row, share: row.accuracy, low: row.ci_low, high: row.ci_high, level: row.constant_accuracy }),
    },
    pairs: {
      name: "Pair accuracy",
      about: "The share of the group's twin pairs with both questions right. Blue is above guessing.",
      footer: ["guessing", "pairs"],
      of: (row) => ({
        ...row,
        n: row.n_pairs,
        n_correct: Math.round(row.pair_accuracy * row.n_pairs),
        share: row.pair_accuracy,
        low: row.pair_ci_low,
        high: row.pair_ci_high,
        level: PAIR_CHANCE,
      }),
    },
  };

  function heatMap({ summary, link }, models, dimension, measure) {
    const cells = summary.breakdowns
      .filter((cell) => cell.dimension === dimension)
      .map(measure.of)
      .filter((cell) => cell.n);
    const values = distinct(cells.map((cell) => cell.value)).sort(naturally);
    if (values.every((value) => value === null)) return null;
    const to = (value, model) => link("questions", { model, [dimension]: value ?? NONE });
    const fullest = values.map((value) =>
      cells.filter((cell) => cell.value === value).reduce((x, y) => (y.n > x.n ? y : x)),
    );
    const cell = (model, value) => {
      const found = cells.find((c) => c.model === model && c.value === value);
      if (!found) return "–";
      const interval = found.low === null ? "" : `; ${percent(found.low)} to ${percent(found.high)}`;
      const title = `${count(found.n_correct)} of ${count(found.n)}${interval}`;
      return charts.heat(
        (found.share - found.level) / FULL_COLOUR_AT,
        to(value, model),
        percent(found.share, 0),
        title,
      );
    };
    const rows = [
      ...models.map((row) => [
        modelName(row.model, { ...row, baseline: false }),
        ...values.map((value) => cell(row.model, value)),
      ]),
      [note(measure.footer[0]), ...fullest.map((most) => note(a(to(most.value), percent(most.level, 0))))],
      [note(measure.footer[1]), ...fullest.map((most) => note(a(to(most.value), count(most.n))))],
    ];
    const columns = [
      "Model",
      ...values.map((value) => [
        h("span", { title: meaning(summary, dimension, value) }, valueName(dimension, value)),
        "centred",
      ]),
    ];
    const meanings = values
      .map((value) => [value, meaning(summary, dimension, value)])
      .filter(([, text]) => text)
      .map(([value, text]) => note(h("strong", null, value), ` ${text}`));
    return card(
      dimensionsOf(summary).get(dimension),
      null,
      table(columns, rows, "heat-map"),
      meanings.length > 0 && h("details", null, h("summary", { class: "small" }, "What the codes test"), meanings),
    );
  }

  function bias({ summary, link }, models, format) {
    const counts = summary.answer_distribution.filter((row) => row.answer_format === format);
    if (!counts.length) return null;
    const answers = distinct(counts.map((row) => row.answer)).sort(naturally);
    const own = (model) => counts.filter((row) => row.model === model);
    const bar = (rows, column, filter) =>
      charts.stacked(
        answers.map((answer, i) => {
          const n = rows.find((row) => row.answer === answer)?.[column] ?? 0;
          const part = n / sum(rows.map((row) => row[column]));
          const title = `${answer ?? "No answer"}: ${count(n)} (${percent(part)})`;
          const label = part < 0.07 ? "" : `${answer ?? "none"}${part < 0.16 ? "" : ` ${percent(part, 0)}`}`;
          return {
            n,
            title,
            label,
            colour: answer === null ? "none" : i,
            href: link("questions", { answer_format: format, ...filter(answer) }),
          };
        }),
      );
    const fullest = own(models.reduce((x, y) => (y.n > x.n ? y : x)).model);
    const rows = [
      [h("strong", null, "The correct answers"), bar(fullest, "n_true", (truth) => ({ truth }))],
      ...models.map(({ model, partial }) => [
        modelName(model, { partial }),
        bar(own(model), "n_predicted", (answer) => ({ model, predicted: answer ?? "-" })),
      ]),
    ];
    const about = "An unbiased model's bar looks like the first one.";
    return card(
      `Answer bias: ${valueName("answer_format", format)}`,
      about,
      table(["Model", ["Share of answers", "bar"]], rows, "compact"),
    );
  }

  function favourites({ link }, models) {
    const rows = models
      .filter((row) => row.favoured_answer)
      .map(({ model, partial, favoured_answer: predicted, answer_bias }) => [
        modelName(model, { partial }),
        predicted,
        a(link("questions", { model, predicted }), points(answer_bias)),
      ]);
    const about = "The answer that each model overuses most, and by how many points, among questions of that format.";
    return (
      rows.length > 0 &&
      card("Favoured answers", about, table(["Model", "Answer", ["Excess", "number"]], rows, "compact"))
    );
  }

  function consistency({ summary, link }) {
    const columns = [
      "Model",
      "Across",
      ...["Questions", "Same choice", "Always correct"].map((title) => [title, "number"]),
    ];
    const to = ({ model, across }) =>
      link("questions", { model, answer_format: across === "rotations" ? "mcq" : null });
    const rows = summary.consistency.map((row) => [
      modelName(row.model, row),
      row.across,
      ...[count(row.n), percent(row.consistency), percent(row.always_correct)].map((text) => a(to(row), text)),
    ]);
    return (
      rows.length > 0 &&
      card(
        "Consistency",
        "Whether a model keeps its answer when options are rotated or a question is repeated.",
        table(columns, rows, "compact"),
      )
    );
  }

  drivebench.page({
    id: "breakdowns",
    title: "Breakdowns",
    order: 2,
    render(context) {
      const models = standings(context.summary);
      if (!models.length)
        return [heading("Breakdowns"), note("No model has been scored on this source's questions.")];
      const [about, maps] = [h("span"), h("div", { class: "flow" })];
      const draw = (measure) => {
        replace(about, `${measure.name} by group. ${measure.about}`);
        replace(
          maps,
          [...dimensionsOf(context.summary).keys()].map((dimension) => heatMap(context, models, dimension, measure)),
        );
      };
      const chosen = context.params.measure === "pairs" ? "pairs" : "accuracy";
      const options = Object.entries(MEASURES).map(([id, { name }]) => [id, name]);
      const menu = choice("Measure", options, chosen, (measure) => {
        context.remember({ measure });
        draw(MEASURES[measure]);
      });
      draw(MEASURES[chosen]);
      return [
        heading("Breakdowns", about),
        models.some((row) => row.n_pairs) && h("div", { class: "filters" }, menu),
        maps,
        h(
          "div",
          { class: "grid halves" },
          ["binary", "mcq"].map((format) => bias(context, models, format)),
          favourites(context, models),
          consistency(context),
        ),
      ];
    },
  });
})();
