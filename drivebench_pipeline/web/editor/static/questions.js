// The sample's candidate questions. A verdict quotes its question, and is found again by that quote.
(() => {
  const { h } = drivebench;
  const { button, badge } = editor;
  const quoteOf = ({ question, answer, options }) => JSON.stringify([question, answer, options ?? null]);
  const verdictIn = (given, { quote }) => given.find((other) => quoteOf(other) === quoteOf(quote))?.verdict;

  /** Giving the same verdict again takes it back. */
  editor.judgeQuestion = (page, verdict) => {
    const { question } = page;
    if (!question || page.data.questions_are_fixed) return;
    page.change((state) => {
      const isRepeated = verdictIn(state.questions, question) === verdict;
      state.questions = state.questions.filter((other) => quoteOf(other) !== quoteOf(question.quote));
      if (!isRepeated) state.questions.push({ ...question.quote, verdict });
    });
  };

  /** The `earlier` verdicts, with the `later` ones laid over them. */
  editor.joinVerdicts = (earlier, later) => [...earlier.filter((quote) => !verdictIn(later, { quote })), ...later];

  editor.stepThroughQuestions = (page, step) => {
    const all = page.data.questions;
    const at = all.indexOf(page.question);
    page.showQuestion(all.at(at < 0 && step < 0 ? -1 : (at + step) % all.length) ?? null);
  };

  editor.questionsPanel = (page) => {
    const { questions, questions_are_fixed, entry } = page.data;
    const row = (question) => {
      const verdict = verdictIn(page.draft.questions, question);
      const onclick = () => page.showQuestion(question === page.question ? null : question);
      return h(
        "button", {
          type: "button", class: "item", "data-name": question.question_id, "aria-pressed": question === page.question,
          onclick,
        },
        h(
          "span", { class: "grow" }, h("span", { class: "clamped" }, question.quote.question),
          h("span", { class: "about" }, `${question.category ?? "No category"} · ${question.quote.answer}`),
        ),
        h(
          "span", { class: "marks" },
          question.dropped && badge("not in the benchmark"),
          verdict && badge(`${verdict}ed`, verdict === "accept" ? "good" : "bad"),
        ),
      );
    };
    const none = entry.in_use
      ? "This sample has no questions, or none yet."
      : "Questions are written by the next run once this graph is in use.";
    return [
      questions_are_fixed &&
        questions.length > 0 && editor.notice("", "An imported release's questions stay as published."),
      !questions_are_fixed && questions.length > 0 && page.isGraphChanged() &&
        editor.notice("warn", "These are from before your edit. The next run writes them again."),
      questions.length ? questions.map(row) : h("p", { class: "muted empty" }, none),
    ];
  };

  editor.questionInspector = (page) => {
    const { question } = page;
    const verdict = verdictIn(page.draft.questions, question);
    const judge = (label, given, key) =>
      button(label, () => editor.judgeQuestion(page, given), { key, class: given, "aria-pressed": verdict === given });
    const option = (text) => h(
      "li",
      { class: text === question.correct_answer || text.startsWith(`${question.correct_answer})`) ? "right" : "" },
      text,
    );
    const others = page.data.reviews.filter((review) => !review.is_own && verdictIn(review.questions, question));
    return [
      h("h2", null, question.question),
      question.picture && h(
        "a", { href: question.picture, target: "_blank", title: "Open it at full size" },
        h("img", { class: "marked", src: question.picture, alt: "The marked picture that is sent with the question" }),
      ),
      h("ul", { class: "options" }, (question.options ?? ["Yes", "No"]).map(option)),
      !page.data.questions_are_fixed && h(
        "div", { class: "standings" },
        judge("Accept question", "accept", "+"),
        judge("Reject question", "reject", "-"),
      ),
      question.picture && h("p", { class: "small in-words" }, h("strong", null, "In words: "), question.quote.question),
      question.marks.map(({ tag, element, in_words }) => h("p", { class: "small muted" }, `${drivebench.boxName(tag)}: ${in_words} (${element})`)),
      h("p", { class: "small" }, question.reasoning),
      question.dropped && h("p", { class: "small muted" }, `Not in the benchmark: ${question.dropped}`),
      others.map(
        (review) =>
          h("p", { class: "small muted" }, `${review.reviewer} ${verdictIn(review.questions, question)}ed it.`),
      ),
      h("p", { class: "small muted" }, `${question.question_id} · rung ${question.rung ?? "not stated"}`),
    ];
  };
})();
