// What others have said of the sample, and what has changed in it.
(() => {
  const { h } = drivebench;
  const { button, badge, notice } = editor;
  const VERDICTS = { accept: ["accepted", "good"], needs_review: ["flagged", "warn"], reject: ["rejected", "bad"] };

  editor.reviewSummary = (review, ...actions) =>
    h(
      "div", { class: "review" },
      h(
        "div", { class: "row" },
        h("strong", null, review.reviewer), review.is_settlement && badge("settlement", "accent"),
        review.verdict && badge(...VERDICTS[review.verdict]),
        review.verdict === "accept" && review.changes.length > 0 && badge("with changes", "accent"),
        review.state !== "current" && badge(review.state, "warn"),
        h(
          "span", { class: "small muted grow" },
          review.saved_at && new Date(review.saved_at).toLocaleString(),
        ), actions,
      ),
      review.note && h("p", { class: "note" }, review.note),
      review.changes.length > 0 && h("ul", { class: "small" }, review.changes.map((change) => h("li", null, change))),
      h("p", { class: "small muted" }, review.fault ?? review.path),
    );

  const takeGraph = (page, label, graph) => button(label, () => page.change((state) => void (state.graph = graph)));

  editor.reviewsPanel = (page) => [
    page.data.blind &&
      notice("accent", "This sample has two reviewers. You see the other's review once you have given your verdict."),
    page.data.reviews.map(
      (review) => editor.reviewSummary(
        review,
        review.state !== "damaged" && takeGraph(page, `Use ${review.reviewer}'s graph`, review.graph),
      ),
    ),
    !page.data.blind &&
      !page.data.reviews.length && h("p", { class: "muted empty" }, "Nobody has reviewed this sample."),
  ];

  editor.changesPanel = (page) => {
    const change = ({ element, before, after, changed_by }) =>
      h(
        "div", { class: "change small" }, h("strong", null, element), changed_by && badge(changed_by),
        before && h("del", null, before), h("ins", null, after ?? "removed"),
      );
    const section = (title, changes, ...more) =>
      changes.length > 0 && h(
        "section", { class: "review" },
        h("div", { class: "row" }, h("h3", { class: "grow" }, title), more),
        changes.map(change),
      );
    const { changes, rewordings, reworded_by_model } = page.check;
    const questions = (title, quotes = []) =>
      quotes.length > 0 && !page.impact.questions_to_come && h(
        "section", { class: "review" }, h("h3", null, title),
        h("ul", { class: "small" }, quotes.map(({ question, answer }) => h("li", null, question, " ", badge(answer)))),
      );
    const sections = [
      section("Changes to the cleaned graph", changes, takeGraph(page, "Undo all", page.data.cleaned)),
      questions("Questions that it would gain", page.impact?.gained),
      questions("Questions that it would lose", page.impact?.lost),
      section(
        `Texts that the next run rewords${reworded_by_model ? " (a model's wording will differ)" : ""}`,
        rewordings,
      ),
      section("Clean-up, before review", page.data.cleanup),
    ];
    return sections.some(Boolean) ? sections : h("p", { class: "muted empty" }, "The graph is as its author wrote it.");
  };

  /** What a reviewer must know before anything else. */
  editor.notices = (page) => {
    const { entry, reviews, settled_by } = page.data;
    const open = button("Read the reviews", () => page.openTab("Reviews"));
    const outdated = reviews.filter((review) => review.state === "outdated").map((review) => review.reviewer);
    const settle = !page.isSettling && button("Settle it", () => (page.setSettling(true), page.openTab("Reviews")));
    const discard = button("Discard it", () => page.discardDraft());
    const flags = reviews.filter((review) => review.state === "current" && review.verdict === "needs_review");
    const given = reviews.filter(({ reviewer, verdict, state }) => editor.isMe(reviewer) && verdict && state === "current");
    const mine = given.find((review) => review.is_settlement) ?? given[0];
    return [
      page.restored && notice("accent", "Your unsaved work on this sample has been restored.", discard),
      page.older && notice(
        "warn",
        "You have unsaved work from before this graph or review last changed. Any edit or verdict here replaces it.",
        button("Load it", () => page.restore(page.older)),
        discard,
      ),
      !page.draft.isKept &&
        notice("bad", "This browser refuses to store your unsaved work. Save before you close the tab."),
      reviews.filter((review) => review.fault).map((review) => notice("bad", review.fault)),
      settled_by && !editor.isMe(settled_by) &&
        notice("accent", `${settled_by} settled this sample. You see the graph as settled.`, open),
      mine && (mine.is_settlement || !settled_by) && notice(
        "", `You ${mine.is_settlement ? "settled" : VERDICTS[mine.verdict][0]} this sample.`,
        button("Withdraw", () => editor.withdraw(page, mine), { title: "Withdraw your verdict. Its file moves to _history" }),
      ),
      !settled_by && outdated.length > 0 &&
        notice("warn", `What ${outdated.join(" and ")} decided is out of date, and is not applied.`, open),
      entry.status === "disputed" && notice(
        "bad", `${entry.reviewed_by.join(" and ")} disagree. The graph is not used until someone settles it.`, open,
        settle,
      ),
      entry.status === "needs_review" && notice(
        "warn",
        flags.map((flag) => `${flag.reviewer} flagged it. ${drivebench.shorten(flag.note, 200)}`).join(" "),
        open,
      ),
    ];
  };
})();
