(() => {
  const { h, charts } = drivebench;
  const {
    DIMENSIONS,
    NONE,
    a,
    card,
    count,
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

  function heatMap({ summary, link }, models, dimension) {
    const cells = summary.breakdowns.filter((cell) => cell.dimension === dimension);
    const values = distinct(cells.map((cell) => cell.value)).sort(naturally);
    if (values.every((value) => value === null)) return null;
    const to = (value, model) => link("questions", { model, [dimension]: value ?? NONE });
    const fullest = values.map((value) =>
      cells.filter((cell) => cell.value === value).reduce((x, y) => (y.n > x.n ? y : x)),
    );
    const cell = (model, value) => {
      const found = cells.find((c) => c.model === model && c.value === value);
      if (!found) return "–";
      const interval = found.ci_low === null ? "" : `; ${percent(found.ci_low)} to ${percent(found.ci_high)}`;
      const title = `${count(found.n_correct)} of ${count(found.n)}${interval}`;
      return charts.heat(
        (found.accuracy - found.constant_accuracy) / FULL_COLOUR_AT,
        to(value, model),
        percent(found.accuracy, 0),
        title,
      );
    };
    const rows = [
      ...models.map((row) => [
        modelName(row.model, { partial: row.partial, flags: row.flags }),
        ...values.map((value) => cell(row.model, value)),
      ]),
      [note("best constant"), ...fullest.map((most) => note(a(to(most.value), percent(most.constant_accuracy, 0))))],
      [note("questions"), ...fullest.map((most) => note(a(to(most.value), count(most.n))))],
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
      DIMENSIONS.get(dimension),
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
    const about = "The answer that each model gives most in excess of the truth, in points of its format.";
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
        "When options are rotated, or a question is repeated.",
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
      return [
        heading(
          "Breakdowns",
          "Accuracy by group. Blue is above the group's best constant answer, and orange below it.",
        ),
        h(
          "div",
          { class: "flow" },
          [...DIMENSIONS.keys()].map((dimension) => heatMap(context, models, dimension)),
        ),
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
