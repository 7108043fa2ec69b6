// The question × fault matrix of one model, with its filters.
(() => {
  const { h, replace, words } = drivebench;
  const { card, choice, distinct, naturally, note, paged, plural } = drivebench.parts;

  drivebench.questionMatrix = (context, model, data, faultNames) => {
    const { params, link, remember } = context;
    const own = new Map(
      data.verdicts.filter((row) => row.model === model).map((row) => [row.fault, row.letters]),
    );
    const [faults, verdictOf, results] = [
      faultNames.filter((f) => own.has(f)),
      new Map(data.letters),
      h("div"),
    ];
    const all = data.questions.map((question, place) => ({
      ...question,
      id: [question.scene_id, question.sample_id, question.question_id].join("/"),
      place,
    }));
    const byId = new Map(all.map((q) => [q.id, q]));
    const verdict = (id, fault) => verdictOf.get(own.get(fault)?.[byId.get(id).place]);
    const nCaught = (q) => faults.filter((fault) => verdict(q.id, fault) === "caught").length;
    const isWanted = (q) =>
      (!params.category || q.category === params.category) &&
      (!params.caught || verdict(q.id, params.caught) === "caught") &&
      (!params.only || (params.only === "blind" ? q.answerable_blind : q.in_subset));
    const href = (id) => {
      const { scene_id, sample_id, question_id } = byId.get(id);
      return link("sample", { scene: scene_id, sample: sample_id, question: question_id, model });
    };
    const page = (questions) =>
      drivebench.auditMatrix({
        faults: faults.map(words),
        caseTitle: "Question",
        href,
        cases: questions.map((q) => ({
          id: q.id,
          label: q.question || q.sample_id,
          about: [q.scene_id, q.category].filter(Boolean).join(" · "),
          badges: [
            q.in_subset && ["subset", "good"],
            q.answerable_blind && ["answerable blind", "warn"],
          ].filter(Boolean),
        })),
        verdicts: questions.flatMap(({ id }) =>
          faults.map((fault) => ({
            case_id: id,
            fault: words(fault),
            verdict: verdict(id, fault),
            checks: [],
          })),
        ),
      });
    const draw = () => {
      const found = all.filter(isWanted).sort((x, y) => nCaught(y) - nCaught(x));
      replace(
        results,
        note(`${plural(found.length, "question")}, sorted by the faults that they catch.`),
        paged(context, found, 10, page),
      );
    };
    const menu = (label, name, options) =>
      choice(label, [["", "All"], ...options], params[name], (value) => {
        remember({ [name]: value || null, page: null });
        draw();
      });
    draw();
    const categories = distinct(all.map((q) => q.category).filter(Boolean)).sort(naturally);
    return card(
      "Question × fault",
      "A question catches a fault if the model gets it right without the fault and wrong with it.",
      h(
        "div",
        { class: "filters" },
        menu(
          "Category",
          "category",
          categories.map((category) => [category, category]),
        ),
        menu(
          "Catches",
          "caught",
          faults.map((fault) => [fault, words(fault)]),
        ),
        menu("Questions", "only", [
          ["subset", "In the subset"],
          ["blind", "Answerable blind"],
        ]),
      ),
      results,
    );
  };
})();
