(() => {
  const { h, replace, words, SceneViewer, subjectsOf, boxName } = drivebench;
  const { a, badge, card, fullName, heading, metres, note, notice, plural, standings, valueName, titleOf } =
    drivebench.parts;
  const LOGGED_PATH = { question_id: "traj_BTE", question: "Where does the ego drive in the next seconds?" };

  const isDecision = (question) => question.answer_format === "decision";
  /** Whether its sample is only pictures, with no tracks or map to draw. */
  const isPlain = (question) => isDecision(question) || question.qa_type === "general";

  /** The marked picture that was sent. A question without marks gets the frame that shows its subject. */
  function picture({ scene }, question, isFromAbove) {
    const figure = (src, alt, caption) =>
      h("figure", null, h("a", { href: src, title: "Open it larger" }, h("img", { src, alt })), caption && note(caption));
    const marked = isFromAbove ? question.picture_from_above : question.picture;
    if (marked) return figure(marked, "The marked picture that was sent with the question");
    const shots = scene.cameras.filter((shot) => shot.t === 0 && shot.url);
    if (question.qa_type === "general")
      return h("div", { class: shots.length > 1 ? "pictures" : "" }, shots.map(({ url, camera }) => figure(url, words(camera), words(camera))));
    const shot =
      subjectsOf(question).flatMap((id) => drivebench.shotsOf(scene, id)).find(({ url }) => url) ??
      shots.find(({ camera }) => camera === "cam_front");
    if (question.marks?.length || (!shot && isDecision(question)))
      return notice("", "Its picture was left out of this report.");
    const name = shot && `The ${words(shot.camera.replace(/^cam_/, ""))} camera`;
    return shot && figure(shot.url, name, !isDecision(question) && `${name}, at T = 0.`);
  }

  /** The question, its picture and its key. */
  function wording(page, question, isFromAbove) {
    if (question === LOGGED_PATH)
      return [h("h2", null, question.question), note("The truth is the logged path.")];
    const listed = question.answer_format === "binary" ? ["Yes", "No"] : question.accepted_answers;
    const options = question.options?.map((text) => [text[0], text]) ?? listed.map((text) => [text, text]);
    const option = ([answer, text]) =>
      question.accepted_answers.includes(answer)
        ? h("li", { class: "accepted" }, text, " ", badge("correct", "good"))
        : h("li", null, text);
    const isShort = options.every(([, text]) => text.length < 18);
    return [
      h("h2", null, question.question),
      picture(page, question, isFromAbove),
      h("ul", { class: `options ${isShort ? "short" : ""}` }, options.map(option)),
    ];
  }

  /** What kind of question it is, and why its key holds. */
  function background(summary, question, truth) {
    if (question === LOGGED_PATH) return [];
    const change = (truth?.intervention ?? question.intervention)?.operation_detail;
    const isObservation = question.rung === 0 || question.rung === 1;
    const failed = truth?.checks.filter((check) => check.passed === false) ?? [];
    const category = question.category && fullName(summary, "category", question.category);
    // Twins share their type, so one about a cause may be of the type "distractor".
    const kind = question.marks.length && question.causal_status ? `subject: ${words(question.causal_status)}` : question.qa_type;
    return [
      h(
        "p",
        { class: "row" },
        question.rung !== null && badge(`rung ${valueName("rung", question.rung)}`, "accent"),
        [kind, category, question.subtype, question.difficulty, question.obstacle_type, question.position]
          .filter(Boolean)
          .map((text) => badge(text)),
      ),
      question.spatial_context &&
        (isDecision(question) ? h("pre", null, question.spatial_context) : note(question.spatial_context)),
      question.marks.map(({ tag, element, in_words }) => note(h("strong", null, `${boxName(tag)}: `), `${in_words} (${element})`)),
      change &&
        (truth || !isObservation) &&
        h(
          "p",
          { class: "notice intervention" },
          h("strong", null, isObservation ? "The path is asked for with this change: " : "Intervention: "),
          change,
        ),
      failed.map((check) =>
        notice("warn", `Its path failed the check ${words(check.name)}: ${check.detail}`),
      ),
      question.reasoning && note(h("strong", null, "Why: "), question.reasoning),
    ];
  }

  const outcome = (answer) =>
    answer.task !== "qa" && answer.status === "ok"
      ? badge(metres(answer.ade_m))
      : drivebench.answerBadge(answer.status, answer.predicted, answer.correct);

  function pressOnly(buttons, chosen) {
    for (const [key, button] of buttons) button.setAttribute("aria-pressed", key === chosen);
  }

  /** The list of questions and the chosen one's answers, which the viewer follows. */
  function explorer(context, page, viewer) {
    const { params } = context;
    const order = standings(context.summary)
      .sort((x, y) => x.baseline - y.baseline)
      .map((row) => row.model);
    const place = ({ model }) => (order.includes(model) ? order.indexOf(model) : order.length);
    const answersTo = (question) =>
      page.answers
        .filter((answer) => answer.question_id === question.question_id)
        .sort((x, y) => place(x) - place(y));
    const truthOf = (question) => page.truths.find((truth) => truth.question_id === question.question_id);
    const questions = [...page.questions, ...(answersTo(LOGGED_PATH).length ? [LOGGED_PATH] : [])];
    if (!questions.length)
      return card("No questions", "This sample is not selected, or its graph supports none.");
    const [asked, why, answered, shown] = [
      h("div", { class: "stack" }),
      h("div", { class: "stack" }),
      h("div", { class: "row models" }),
      h("div", { class: "stack" }),
    ];

    function showAnswer(question, model) {
      const own = answersTo(question).filter((answer) => answer.model === model);
      const [truth, predicted] = [truthOf(question), own.find((answer) => answer.path)];
      viewer?.showQuestion({
        elements: subjectsOf(question),
        targets: truth?.targets ?? (question.rung === 0 || question.rung === 1 ? [] : question.targets),
        paths: [
          truth && {
            key: `truth/${question.question_id}`,
            kind: "counterfactual",
            label: "counterfactual path",
          },
          predicted && { key: predicted.path, kind: "predicted", label: `predicted by ${titleOf(model)}` },
        ].filter(Boolean),
      });
      const isFromAbove = own.some((answer) => context.presetsFromAbove.includes(answer.preset));
      replace(asked, wording(page, question, isFromAbove));
      const view = (answer) =>
        drivebench.answerView(context, page, question === LOGGED_PATH ? null : question, answer);
      replace(shown, own.length ? own.map(view) : note("No model has been scored on it."));
    }

    function showQuestion(question) {
      const buttons = new Map();
      const choose = (model) => {
        pressOnly(buttons, model);
        showAnswer(question, model);
        requestAnimationFrame(() => (answered.scrollLeft = (buttons.get(model)?.offsetLeft ?? 0) - 40));
      };
      for (const answer of answersTo(question).filter(
        ({ model }, i, all) => all.findIndex((other) => other.model === model) === i,
      )) {
        const onclick = () => {
          context.remember({ model: answer.model });
          choose(answer.model);
        };
        buttons.set(
          answer.model,
          h("button", { type: "button", onclick }, titleOf(answer.model), " ", outcome(answer)),
        );
      }
      pressOnly(tabs, question);
      replace(why, background(context.summary, question, truthOf(question)));
      replace(answered, [...buttons.values()]);
      choose(buttons.has(params.model) ? params.model : [...buttons.keys()][0]);
    }

    const tabs = new Map(
      questions.map((question) => {
        const onclick = () => {
          context.remember({ question: question.question_id });
          showQuestion(question);
          asked.scrollIntoView({ block: "nearest" });
        };
        const hasPath = question === LOGGED_PATH || truthOf(question);
        const about = h(
          "span",
          { class: "muted small" },
          question.category ?? "",
          " ",
          hasPath && badge("path", "accent"),
        );
        return [
          question,
          h("button", { type: "button", onclick }, h("span", { class: "text" }, question.question_in_words ?? question.question), about),
        ];
      }),
    );
    const first =
      questions.find((q) => q.question_id === params.question) ?? questions.find(truthOf) ?? questions[0];
    showQuestion(first);
    const list = h("div", { class: "asked" }, [...tabs.values()]);
    requestAnimationFrame(() => (list.scrollTop = tabs.get(first).offsetTop - 40));
    return [
      params.question && params.question !== first.question_id
        ? notice("warn", `This sample has no question ${params.question}.`)
        : null,
      h(
        "div",
        { class: "explorer" },
        card(null, null, asked),
        card(null, null, answered, shown),
        card(null, null, why),
        card(plural(page.questions.length, "question"), null, list),
      ),
    ];
  }

  drivebench.page({
    id: "sample",
    title: "Scene",
    under: "scenes",
    async render(context) {
      const { params, link } = context;
      const { samples } = await context.load("scenes");
      const at = samples.findIndex(
        (sample) => sample.scene_id === params.scene && sample.sample_id === params.sample,
      );
      if (at < 0) return [heading("This report has no such sample"), a(link("scenes"), "All scenes")];
      const page = await context.load(samples[at].file);
      const { record, graph } = page;
      const viewer = page.questions.some(isPlain) ? null : new SceneViewer(page.scene, { graph });
      const parts = [viewer?.element, explorer(context, page, viewer)];
      const step = (to, text) =>
        to && a(link("sample", { scene: to.scene_id, sample: to.sample_id, model: params.model }), text);
      const facts = [
        words(record.nav_command),
        record.ego_speed_mps !== null && `${record.ego_speed_mps.toFixed(1)} m/s`,
        record.location,
      ];
      return [
        h(
          "header",
          { class: "row sample" },
          h("h1", null, `${params.scene} · ${params.sample}`),
          record.synthetic && badge("synthetic"),
          graph &&
            (graph.verified_by
              ? badge(`verified by ${graph.verified_by}`, "good")
              : badge(`graph by ${graph.author}, not verified`)),
          graph && !graph.in_use && badge("graph not in use", "warn"),
          h("span", { class: "muted" }, facts.filter(Boolean).join(" · ")),
          h(
            "span",
            { class: "row steps" },
            step(samples[at - 1], "← Previous"),
            step(samples[at + 1], "Next →"),
          ),
        ),
        params.question ? parts.reverse() : parts,
      ];
    },
  });
})();
