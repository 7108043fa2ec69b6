// Question audits: what each fault costs, and which questions notice it.
(() => {
  const { h, charts, words } = drivebench;
  const { badge, card, choice, count, distinct, heading, modelName, naturally, note, titleOf } = drivebench.parts;
  const { percent, plural, points, sum, table, tiles } = drivebench.parts;
  const FAULTS = new Map([
    ["no_images", "No picture, and no list of road users"],
    ["other_scene", "The pictures and road users of another scene"],
    ["frozen_history", "The latest frame in place of earlier ones"],
    ["cameras_dropped", "Only some cameras"],
    ["cause_masked", "An active cause painted out"],
    ["distractor_masked", "Control: a distractor painted out"],
    ["options_shuffled", "Control: every option moved"],
  ]);
  const SIGHT_TONES = { sees: "good", blind: "warn", unclear: "" };
  const FULL_COLOUR_AT = 0.5;
  const number = (title) => [title, "number"];
  const signed = (share) => (share === null ? "–" : share === 0 ? "0.0" : points(share));
  const withInterval = (row, share) => [
    signed(share),
    row.ci_low !== null && note(`${signed(row.ci_low)} to ${signed(row.ci_high)}`),
  ];
  const finding = (row, positive, negative, tone = "good") =>
    row.finding &&
    badge({ positive, negative }[row.finding] ?? row.finding, row.finding === "positive" ? tone : "");
  const faultsOf = (rows) => [...FAULTS.keys()].filter((fault) => rows.some((row) => row.fault === fault));

  function sight({ summary }) {
    const rows = summary.audited_models.filter((row) => row.n > 0);
    const cells = (row) => [
      modelName(row.model, row),
      badge(row.sight, SIGHT_TONES[row.sight]),
      ...[row.accuracy, row.blind_accuracy, row.chance].map((share) => percent(share)),
    ];
    const columns = ["Model", "Sight", ...["Clean", "Blind", "Chance"].map(number)];
    const about = "A blind model loses nothing when the pictures and the road users are taken away.";
    return (
      rows.length > 0 && card("Who looks at the scene", about, table(columns, rows.map(cells), "compact"))
    );
  }

  function costs(rows) {
    const ends = rows.flatMap((row) => [row.cost, row.ci_low, row.ci_high]).filter((end) => end !== null);
    const plot = charts.intervals([0.1, ...ends], (tick) => String(Math.round(100 * tick)), 0);
    const cells = (row) => [
      [
        h("strong", null, words(row.fault)),
        " ",
        finding(row, "hurts", "helps", "accent"),
        note(FAULTS.get(row.fault)),
      ],
      count(row.n),
      percent(row.clean_accuracy),
      percent(row.faulted_accuracy),
      withInterval(row, row.cost),
      plot.draw(row.cost, row.ci_low, row.ci_high, row.partial ? "warn" : "accent"),
    ];
    const leftOut = (row) => [
      row.n_not_delivered > 0 &&
        note(
          `${words(row.fault)}: not delivered to ${plural(row.n_not_delivered, "question")}. Commonest reason: ${row.why_not_delivered}`,
        ),
      row.n_unscored > 0 &&
        note(`${words(row.fault)}: ${plural(row.n_unscored, "question")} without both replies.`),
    ];
    return card(
      "What each fault costs",
      "Points of accuracy lost on the same questions. The 95 % intervals resample scenes, and need ten of them. " +
        "A cost is significant only if a test clustered by scene agrees.",
      table(
        ["Fault", ...["Questions", "Clean", "Faulted", "Cost"].map(number), [plot.axis, "plot"]],
        rows.map(cells),
        "list",
      ),
      h("div", null, rows.map(leftOut)),
    );
  }

  function byCategory({ link }, model, rows) {
    const faults = faultsOf(rows.filter((row) => row.n > 0));
    const line = (category) => {
      const heat = (fault) => {
        const row = rows.find((found) => found.value === category && found.fault === fault);
        if (!row?.n) return "–";
        const span = row.ci_low === null ? "" : `, ${points(row.ci_low)} to ${points(row.ci_high)}`;
        const text = signed(row.cost) + (["positive", "negative"].includes(row.finding) ? "*" : "");
        const href = link("question-audit", { model, category, caught: fault });
        return charts.heat(row.cost / FULL_COLOUR_AT, href, text, plural(row.n, "question") + span);
      };
      return [category, ...faults.map(heat)];
    };
    const categories = distinct(rows.map((row) => row.value)).sort(naturally);
    const columns = ["Category", ...faults.map((fault) => [words(fault), "centred name"])];
    const about = "Points lost. A star marks a significant cost, uncorrected for the number of cells.";
    return faults.length > 0 && card("By category", about, table(columns, categories.map(line), "compact"));
  }

  function masks(rows) {
    const cells = (row) => [
      [
        row.value ? `That name ${row.value} ` : "All ",
        finding(row, "cause matters more", "distractor matters more"),
      ],
      count(row.n),
      signed(row.cause_cost),
      signed(row.distractor_cost),
      withInterval(row, row.difference),
    ];
    const shown = ["overall", "named"].flatMap((name) => rows.filter((row) => row.dimension === name));
    const columns = ["Questions", ...["Count", "Cause", "Distractor", "Difference"].map(number)];
    const about = "Points lost when each is masked. Questions that name neither give the fairest comparison.";
    return (
      shown.length > 0 &&
      card("Masking a cause or a distractor", about, table(columns, shown.map(cells), "compact"))
    );
  }

  function subsets({ summary }) {
    const cells = (row) => [
      [modelName(row.model, row), row.is_exported && note("This subset is exported.")],
      row.chosen_by.join(", ") || "–",
      count(row.n_subset),
      signed(row.subset_cost),
      signed(row.rest_cost),
      withInterval(row, row.difference),
      finding(row, "validated", "worse"),
    ];
    const figures = ["Questions", "Cost there", "Elsewhere", "Difference"].map(number);
    return card(
      "The subset that discriminates",
      "The points that each model loses without evidence, on the questions that the others chose and on the rest.",
      summary.subset_validations.length > 0
        ? table(
            ["Held out", "Chosen by", ...figures, "Finding"],
            summary.subset_validations.map(cells),
            "compact",
          )
        : note("It is not validated: that needs a second model."),
    );
  }

  function totals({ link }, model, questions) {
    const asked = questions.filter((q) => q.answerable_blind !== null);
    const guessed = count(Math.round(sum(asked.map((q) => q.blind_chance))));
    const only = (name) => link("question-audit", { model, only: name });
    return tiles(
      [count(questions.length), "questions audited"],
      asked.length > 0 && [
        count(asked.filter((q) => q.answerable_blind).length),
        `answerable blind; guessing gives ${guessed}`,
        only("blind"),
      ],
      [
        count(questions.filter((q) => q.in_subset).length),
        "in the subset that discriminates",
        only("subset"),
      ],
    );
  }

  drivebench.page({
    id: "question-audit",
    title: "Question audit",
    order: 6.5,
    when: (summary) => summary.audited_models.length > 0,
    async render(context) {
      const { summary, params, link } = context;
      const data = await context.load("question_audit");
      const models = summary.audited_models.map((row) => row.model);
      const model = models.includes(params.model) ? params.model : models[0];
      const own = (rows, dimension) =>
        rows.filter((r) => r.model === model && (!dimension || r.dimension === dimension));
      const overall = own(summary.fault_costs, "overall");
      const pick = (name) => location.assign(link("question-audit", { model: name }));
      const lost = costs(faultsOf(overall).map((fault) => overall.find((row) => row.fault === fault)));
      const grid = drivebench.questionMatrix(context, model, data, [...FAULTS.keys()]);
      return [
        heading("Question audit", "Would these questions notice if the model saw less?"),
        totals(context, model, data.questions),
        h(
          "div",
          { class: "filters" },
          choice(
            "Model",
            models.map((name) => [name, titleOf(name)]),
            model,
            pick,
          ),
        ),
        params.only || params.caught ? [grid, lost] : [lost, grid],
        byCategory(context, model, own(summary.fault_costs, "category")),
        masks(own(summary.mask_contrasts)),
        sight(context),
        subsets(context),
      ];
    },
  });
})();
