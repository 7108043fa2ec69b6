(() => {
  const { h, replace, words, filters } = drivebench;
  const {
    DIMENSIONS,
    FAILURES,
    NONE,
    a,
    badge,
    card,
    choice,
    count,
    dimensionsOf,
    distinct,
    fullName,
    groupBy,
    heading,
    mean,
    naturally,
    note,
    paged,
    percent,
    plural,
    search,
    standings,
    table,
    titleOf,
  } = drivebench.parts;
  const MENUS = ["rung", "qa_type", "category"];
  const OTHERS = [
    "truth",
    "predicted",
    "scene",
    "sample",
    "versus_outcome",
    "judge",
    "judged_on",
    "score",
  ];
  const LONGEST_BADGE = 24;
  const verdict = (correct) => (correct ? "correct" : "wrong");
  const isOpen = (question) => ["number", "text"].includes(question.answer_format);
  const NEEDS = {
    judge: ["version", "judged_on", "score"],
    judged_on: ["judge", "version", "score"],
  };

  /** An answer as a badge that says whether it is correct, in a sign as well as a colour. */
  drivebench.answerBadge = (status, answer, correct) =>
    status === "ok"
      ? badge(`${correct ? "✓" : "✗"} ${answer?.length > LONGEST_BADGE ? verdict(correct) : answer}`, correct ? "good" : "bad")
      : badge(FAILURES.get(status), "warn");

  function totals(index, params, questions) {
    const scored = (model) => {
      const { n, nCorrect } = filters.tally(index, model, questions);
      const pairs = filters.tallyPairs(index, model, questions);
      return h(
        "p",
        null,
        h("strong", null, titleOf(model)),
        `: ${count(nCorrect)} of ${count(n)} correct, ${percent(nCorrect / n)}`,
        pairs.n > 0 &&
          `; both twins in ${count(pairs.nCorrect)} of ${plural(pairs.n, "pair")}, ${percent(pairs.nCorrect / pairs.n)}`,
      );
    };
    const recalls = [...groupBy(questions.filter((q) => !isOpen(q)), (q) => q.correct_answer)]
      .sort(([x], [y]) => naturally(x, y))
      .map(([truth, group]) => {
        const { n, nCorrect } = filters.tally(index, params.model, group);
        return `${truth} ${count(nCorrect)} of ${count(n)}`;
      });
    const marks =
      params.judge &&
      filters
        .judgedBy(index, params)
        .flatMap((scores) => questions.map(({ place }) => scores[place]))
        .filter((mark) => /\d/.test(mark) && mark === (params.score ?? mark))
        .map(Number);
    const label = index.summary.partly_judged.includes(params.model) && [" ", badge("partial", "warn")];
    return h(
      "div",
      { class: "totals", role: "status" },
      h("h2", null, plural(questions.length, "question")),
      [params.model, params.versus].filter(Boolean).map(scored),
      marks ? h("p", null, `Mean score ${Number.isNaN(mean(marks)) ? "–" : mean(marks).toFixed(2)}`, label) : null,
      params.model && recalls.length > 1 ? note(`By correct answer: ${recalls.join(" · ")}`) : null,
    );
  }

  function list({ params, link }, index, questions) {
    const models = [params.model, params.versus].filter(Boolean);
    const result = (model, question) => {
      const { status, counted, correct } = index.results.get(model)[question.place];
      return drivebench.answerBadge(status, isOpen(question) ? verdict(correct) : counted.join(", "), correct);
    };
    const solved = ({ place }) => {
      const results = [...index.results.values()].map((own) => own[place]).filter((r) => r && r.status !== "unscored");
      return `${results.filter(({ correct }) => correct).length} of ${results.length}`;
    };
    const to = ({ scene_id: scene, sample_id: sample, question_id: question }) =>
      link("sample", { scene, sample, question, model: params.model });
    const cells = (q) => [
      [
        a(to(q), q.question),
        note(
          [q.scene_id, q.sample_id, q.category && fullName(index.summary, "category", q.category), q.rung !== null && `rung ${q.rung}`]
            .filter(Boolean)
            .join(" · "),
        ),
      ],
      q.accepted_answers.join(", "),
      ...models.map((model) => result(model, q)),
      h("a", { href: to(q), tabindex: -1 }, solved(q)),
    ];
    const columns = [
      ["Question", "question"],
      "Correct answer",
      ...models.map((model) => [titleOf(model), "name"]),
      ["Solved by", "number"],
    ];
    return table(columns, questions.map(cells), "list");
  }

  drivebench.page({
    id: "questions",
    title: "Questions",
    order: 7,
    async render(context) {
      const { params, summary } = context;
      const index = await filters.loadIndex(context);
      const [results, chips] = [h("div", { class: "stack" }), h("div", { class: "row" })];
      const set = (changes) => {
        context.remember({ ...changes, page: null });
        draw();
      };
      const menu = (label, name, options, none = "All") =>
        choice(label, [["", none], ...options], params[name], (value) => set({ [name]: value }));
      const values = (name) => distinct(index.questions.map((q) => String(q[name] ?? NONE))).sort(naturally);
      const models = distinct([...standings(summary).map((row) => row.model), ...index.results.keys()]);
      const named = models.map((model) => [model, titleOf(model)]);
      const against = menu("Against", "versus", named, "Nobody");
      const agreement = menu("Their answers", "answers", [["different", "differ"], ["same", "are the same"]]);
      const outcomes = menu(
        "Outcome",
        "outcome",
        [...filters.OUTCOMES.keys()].map((name) => [name, FAILURES.get(name) ?? words(name)]),
      );
      const chip = (name) => {
        const onclick = () =>
          set(Object.fromEntries([name, ...(NEEDS[name] ?? [])].map((dropped) => [dropped, null])));
        const text = `${words(name.replace(/^by:/, ""))}: ${params[name] === "-" ? "no answer" : params[name]}`;
        return h(
          "button",
          { class: "small", type: "button", "aria-label": `Remove the filter ${text}`, onclick },
          `${text} ×`,
        );
      };
      function draw() {
        const questions = filters.select(index, params);
        const others = [...dimensionsOf(summary).keys(), ...OTHERS].filter(
          (name) => params[name] && !MENUS.includes(name),
        );
        outcomes.querySelector("select").disabled = !params.model;
        agreement.querySelector("select").disabled = !(params.model && params.versus);
        replace(chips, others.map(chip)).hidden = !others.length;
        replace(
          results,
          totals(index, params, questions),
          paged(context, questions, 50, (page) => list(context, index, page)),
        );
      }
      draw();
      const controls = h(
        "div",
        { class: "filters" },
        search(params.q, (q) => set({ q })),
        menu("Model", "model", named),
        outcomes,
        against,
        agreement,
        MENUS.map((name) =>
          menu(
            DIMENSIONS.get(name),
            name,
            values(name).map((value) => [value, fullName(summary, name, value)]),
          ),
        ),
      );
      return [heading("Questions"), card(null, null, controls, chips), card(null, null, results)];
    },
  });
})();
