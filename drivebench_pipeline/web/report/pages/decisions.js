// CoLT-Drive: whether a decision holds and changes as the object demands.
(() => {
  const { h, charts, words } = drivebench;
  const { a, badge, card, count, distinct, heading, modelName, naturally, note, percent, standings, table, titleOf } =
    drivebench.parts;
  const FULL_COLOUR_AT = 0.9;
  const number = (title) => [title, "number"];
  const withInterval = (shown, low, high) => [
    shown,
    low !== null && note(`${(100 * low).toFixed(1)}–${(100 * high).toFixed(1)}`),
  ];

  function rates({ link }, rows) {
    const plot = charts.intervals([0, 1], (tick) => String(Math.round(100 * tick)));
    const cells = (row) => [
      modelName(row.model, row),
      a(link("questions", { model: row.model }), percent(row.accuracy)),
      withInterval(
        a(link("questions", { model: row.model, category: "false_positive" }), percent(row.hold_rate)),
        row.hold_ci_low,
        row.hold_ci_high,
      ),
      withInterval(percent(row.update_rate), row.update_ci_low, row.update_ci_high),
      withInterval(h("strong", null, percent(row.joint_score)), row.joint_ci_low, row.joint_ci_high),
      plot.draw(
        row.joint_score,
        row.joint_ci_low,
        row.joint_ci_high,
        row.partial ? "warn" : row.baseline ? "" : "accent",
      ),
    ];
    const [{ n_hold, n_update, n_joint }] = rows;
    return card(
      "Hold and update",
      null,
      table(
        ["Model", ...["Accuracy", "Hold", "Update", "Joint"].map(number), [plot.axis, "plot"]],
        rows.map(cells),
      ),
      note(
        `Hold is the accuracy on ${count(n_hold)} harmless objects, and update on the ${count(n_update)} others. `,
        `Joint counts ${count(n_joint)} contrasts: one of each in the same scene, where no pair of actions suits `,
        "both. It needs both right, so a constant answer scores 0. Intervals are 95 % and resample scenes.",
      ),
    );
  }

  /** Groups are rows, since there are fifty kinds of obstacle. */
  function groups({ summary, link }, models, dimension, title) {
    const cells = summary.breakdowns.filter((cell) => cell.dimension === dimension && cell.value !== null);
    const row = (value) => {
      const own = cells.filter((cell) => cell.value === value);
      const heat = ({ model }) => {
        const found = own.find((cell) => cell.model === model);
        if (!found) return "–";
        return charts.heat(
          (found.accuracy - found.chance) / FULL_COLOUR_AT,
          link("questions", { model, [dimension]: value }),
          percent(found.accuracy, 0),
          `${count(found.n_correct)} of ${count(found.n)}`,
        );
      };
      return [
        a(link("questions", { [dimension]: value }), words(value)),
        count(own[0].n),
        percent(own[0].chance, 0),
        [percent(own[0].constant_accuracy, 0), " ", h("span", { class: "muted small" }, own[0].constant_answer)],
        ...models.map(heat),
      ];
    };
    const columns = [title, number("Samples"), number("Chance"), "Best constant"];
    const values = distinct(cells.map((cell) => cell.value)).sort(naturally);
    return (
      values.length > 0 &&
      card(
        `By ${title.toLowerCase()}`,
        "Blue is above chance, and orange below it. The best constant answer is chosen for each group separately.",
        table([...columns, ...models.map(({ model }) => [titleOf(model), "centred name"])], values.map(row), "compact"),
      )
    );
  }

  function consistency({ summary, link }) {
    const cells = (row) => [
      modelName(row.model, row),
      a(link("decisions", { source: row.other_source }), row.other_source),
      count(row.n),
      withInterval(percent(row.same_decision), row.ci_low, row.ci_high),
      ...[row.both_correct, row.accuracy, row.other_accuracy].map((share) => percent(share)),
    ];
    const figures = ["Targets", "Same decision", "Both right", "Right here", "Right there"];
    return (
      summary.split_consistency.length > 0 &&
      card(
        "With and without traffic",
        "The same targets in the other split. A constant answer is always consistent, so look at Both right too.",
        table(["Model", "Other split", ...figures.map(number)], summary.split_consistency.map(cells), "compact"),
      )
    );
  }

  function setups(rows) {
    const cells = (row) => [
      modelName(row.model, row),
      [
        row.prompt === "base" ? "base " : "structured ",
        row.official_prompt && badge("official", "good"),
        row.prompt_sha256 && note(`SHA-256 ${row.prompt_sha256.slice(0, 12)}`),
      ],
      row.differences.map((difference) => h("p", { class: "small" }, difference)),
    ];
    return (
      rows.length > 0 &&
      card(
        "Differences from the published set-up",
        null,
        table(["Model", "Prompt", ["Differences", "question"]], rows.map(cells), "compact"),
      )
    );
  }

  drivebench.page({
    id: "decisions",
    title: "Decisions",
    order: 1.5,
    when: (summary) => summary.decision_leaderboard.length > 0,
    render(context) {
      const { summary } = context;
      const rows = standings(summary).flatMap(({ model }) =>
        summary.decision_leaderboard.filter((row) => row.model === model),
      );
      return [
        heading("Decisions", "Does a decision change when the object calls for it, and hold when it does not?"),
        rates(context, rows),
        consistency(context),
        setups(rows.filter((row) => !row.baseline)),
        groups(context, rows, "category", "Category"),
        groups(context, rows, "position", "Position"),
        groups(context, rows, "obstacle_type", "Obstacle"),
      ];
    },
  });
})();
