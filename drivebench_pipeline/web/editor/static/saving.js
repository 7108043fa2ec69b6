// Saving a verdict, and what happens when someone else was quicker.
(() => {
  const { h } = drivebench;
  const [STAY, REPLACE, RELOAD] = ["Go on editing", "Replace it with mine", "Load the saved version"];
  const [SAVE_ALONE, OVERRULE] = ["Save only my note and questions", "Replace the settlement"];
  const CONFLICT = 409;
  const fileOf = (data, isSettling) =>
    data.reviews.find((review) => (isSettling ? review.is_settlement : review.is_own));

  /** Any verdict on a settled sample is a new settlement. */
  const settles = (page, verdict) => page.isSettling || Boolean(verdict && page.data.settled_by);

  /** Without a `verdict`, the reviewer's saved verdict and graph stay as they are. */
  editor.draftMessage = (page, verdict) => {
    const { data, draft } = page;
    const isSettlement = settles(page, verdict);
    const file = fileOf(data, isSettlement);
    const rulings = isSettlement && !page.isSettling ? file.questions : [];
    return {
      ...page.place, reviewer: editor.reviewer, verdict: verdict ?? file?.verdict ?? null,
      graph: verdict ? draft.graph : (file?.graph ?? data.cleaned),
      note: draft.note, questions: editor.joinVerdicts(rulings, draft.questions),
      graph_fingerprint: data.entry.graph_fingerprint,
      settles: isSettlement ? data.entry.reviews_fingerprint : null,
      replaces: page.digests[isSettlement ? "settlement" : "own"],
    };
  };

  /** Why the note and the questions' verdicts cannot be saved without a verdict on the graph; or null. */
  function whyNotAlone(page) {
    if (!page.draft.isUnsaved) return "There is nothing new to save.";
    if (page.isGraphChanged()) return "Not saved: a changed graph needs a verdict. Accept, flag or reject it.";
    const counts = page.isSettling ? page.data.settled_by : (fileOf(page.data, false)?.state ?? "current") === "current";
    return counts ? null : "Not saved: this sample needs your verdict. Accept, flag or reject it.";
  }
  editor.canSaveAlone = (page) => !whyNotAlone(page);

  const announce = (what, { place }, { status }) =>
    editor.toast(
      what, h("a", { href: editor.linkTo(place) }, `${place.scene_id} ${place.sample_id}`),
      ` · ${editor.statusName(status)}`,
    );

  /** With a verdict it moves on to the next sample; without one it keeps the verdict that stands, and stays. */
  editor.save = async (page, verdict) => {
    if (page.isSaving || (verdict && page.isTooSoon)) return;
    if (!verdict && whyNotAlone(page)) return editor.toast(whyNotAlone(page));
    if (page.isSettling || !settles(page, verdict)) return send(page, verdict);
    const choice = await editor.dialog(
      `${page.data.settled_by} settled this sample`,
      [
        editor.reviewSummary(fileOf(page.data, true)),
        h("p", null, "Your verdict would replace this one, which moves to _history. Its rulings on questions carry over."),
      ],
      [STAY, ...(editor.canSaveAlone(page) ? [SAVE_ALONE] : []), OVERRULE],
    );
    if (choice === SAVE_ALONE) await send(page);
    else if (choice === OVERRULE) await send(page, verdict);
  };

  editor.withdraw = async (page, { is_settlement }) => {
    const replaces = page.digests[is_settlement ? "settlement" : "own"];
    try {
      const message = { ...page.place, reviewer: editor.reviewer, is_settlement, replaces };
      announce("Withdrawn from ", page, await editor.post("withdraw", message));
    } catch (error) {
      await editor.dialog("Not withdrawn", h("p", null, error.message), [RELOAD]);
    }
    editor.route();
  };

  async function send(page, verdict) {
    page.setSaving(true);
    try {
      const saved = await editor.post("save", editor.draftMessage(page, verdict));
      page.draft.markSaved();
      announce("Saved ", page, saved);
      if (editor.page !== page) return;
      editor.hasJustJudged = Boolean(verdict);
      if (!verdict || saved.status === "disputed") editor.route();
      else location.hash = page.next ?? editor.queueLink;
    } catch (error) {
      page.setSaving(false);
      if (error.status === CONFLICT && editor.page === page) await resolve(page, verdict, error.message);
      else await editor.dialog(
        "Not saved",
        [h("p", null, error.message), h("p", { class: "muted" }, "Your work is still here.")],
        [STAY],
      );
    }
  }

  async function resolve(page, verdict, message) {
    const now = await editor.get("sample", { ...page.place, reviewer: editor.reviewer }).catch(() => page.data);
    const [theirs, { entry }] = [fileOf(now, settles(page, verdict)), page.data];
    const isSameGround = now.entry.graph_fingerprint === entry.graph_fingerprint &&
      (!settles(page, verdict) || now.entry.reviews_fingerprint === entry.reviews_fingerprint);
    const assurance =
      "Nothing was saved, and your work is kept whichever you choose. A review that you replace moves to _history.";
    const choice = await editor.dialog(
      "This sample has changed",
      [h("p", null, message), theirs && editor.reviewSummary(theirs), h("p", { class: "small muted" }, assurance)],
      [STAY, RELOAD, ...(isSameGround ? [REPLACE] : [])],
    );
    if (choice === REPLACE) {
      page.digests = now.digests;
      await send(page, verdict);
    } else if (choice === RELOAD) editor.route();
  }
})();
