// The bar that stays in sight: whether the draft is valid, what saving it would redo, and the verdicts.
(() => {
  const { h } = drivebench;
  const { button, count } = editor;
  const REDONE = {
    verified_graphs: "graph", qa_candidates: "question set", cf_trajectories: "trajectory set",
    predictions: "answer", judged_scores: "judgement",
  };
  const dollars = (amount) =>
    (amount === null ? "price unknown" : `about $${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`);

  /** What accepting does to the sample's questions, in a sentence; the Changes tab lists them. */
  editor.questionsChange = (impact) => {
    if (!impact?.gained) return "";
    if (impact.questions_to_come) return "A model will write this sample's questions again.";
    const { gained, lost } = impact;
    return `The sample would gain ${count(gained.length, "question")} and lose ${lost.length || "none"}.`;
  };

  function impactText({ impact }) {
    if (!impact) return "Working out what the next run would redo…";
    if (impact.message) return `What the next run would redo is unknown. ${impact.message}`;
    const stale = { qa_candidates: impact.stale.qa, ...impact.stale };
    const named = Object.keys(REDONE).filter((stage) => stale[stage]).map((stage) => count(stale[stage], REDONE[stage]));
    const more = impact.questions_to_come ? ", before any model answers" : "";
    const cost = impact.requests
      ? `${count(impact.requests, "request")}, ${dollars(impact.cost_usd)}${more}`
      : "No request, no cost";
    const questions = impact.gained.length + impact.lost.length ? `${editor.questionsChange(impact)} ` : "";
    return named.length
      ? `${questions}Once it is accepted, the next run redoes ${new Intl.ListFormat("en-GB").format(named)}. ${cost}.`
      : "Accepting adds nothing to the next run.";
  }

  editor.barState = (page) => {
    const { faults, changes, message } = page.check;
    const edited = changes.length ? `Valid, with ${count(changes.length, "change")}` : "Nothing changed";
    if (message) return h("p", { class: "fault" }, `Not checked. ${message}`);
    if (faults.length) return h(
      "ul", { class: "fault", "aria-label": "Broken rules" },
      faults.map((fault) => h("li", null, fault)),
    );
    return h(
      "p", null,
      h("strong", { class: changes.length ? "valid" : "" }, edited),
      page.draft.isUnsaved && " · unsaved", " · ",
      h("span", { class: "muted" }, impactText(page)),
    );
  };

  editor.canSettle = ({ blind, settled_by, entry }) =>
    !blind && !settled_by && Boolean(entry.reviews_fingerprint) && ["disputed", "needs_review"].includes(entry.status);

  editor.barActions = (page) => {
    const { draft, data, isSaving } = page;
    const disabled = isSaving || page.isTooSoon || page.check.faults.length > 0;
    const onchange = ({ target }) => page.setSettling(target.checked);
    return [
      button("Undo", () => page.undo(), { disabled: !draft.past.length }),
      button("Redo", () => page.redo(), { disabled: !draft.future.length }),
      editor.canSettle(data) && h(
        "label", { class: "settle", title: "Your verdict settles the disagreement. The other reviews are kept" },
        h("input", { type: "checkbox", "data-name": "settle", checked: page.isSettling, onchange }),
        " Settle",
      ),
      editor.canSaveAlone(page) && button(
        "Save",
        () => editor.save(page),
        {
          disabled: isSaving,
          title: "Save the note and the questions' verdicts, and leave the graph's verdict as it is",
        },
      ),
      button("Reject", () => editor.save(page, "reject"), { key: "X", disabled }),
      button("Flag", () => editor.save(page, "needs_review"), { key: "F", disabled }),
      button("Accept", () => editor.save(page, "accept"), { key: "A", disabled, class: "primary" }),
    ];
  };
})();
