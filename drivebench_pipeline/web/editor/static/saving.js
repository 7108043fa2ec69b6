// Saving a verdict, and what happens when someone else was quicker.
(() => {
  const { h } = drivebench;
  const [STAY, REPLACE, RELOAD] = ["Go on editing", "Replace it with mine", "Load the present state"];
  const CONFLICT = 409;
  const fileOf = (data, isSettling) =>
    data.reviews.find((review) => (isSettling ? review.is_settlement : review.is_own));

  editor.draftMessage = (page, verdict) => ({
    ...page.place, reviewer: editor.reviewer, verdict,
    graph: page.draft.graph, note: page.draft.note, questions: page.draft.questions,
    graph_fingerprint: page.data.entry.graph_fingerprint,
    settles: page.isSettling ? page.data.entry.reviews_fingerprint : null,
    replaces: page.digests[page.isSettling ? "settlement" : "own"],
  });

  /** A changed graph needs a verdict, and so does a review that no longer counts. */
  editor.canSaveAlone = (page) =>
    page.draft.isUnsaved &&
      !page.isGraphChanged() && !page.isSettling && (fileOf(page.data, false)?.state ?? "current") === "current";

  /** With a verdict it moves on to the next sample; without one it keeps the verdict that stands, and stays. */
  editor.save = async (page, verdict) => {
    if (page.isSaving || (!verdict && !editor.canSaveAlone(page))) return;
    page.setSaving(true);
    try {
      const saved =
        await editor.post("save", editor.draftMessage(page, verdict ?? fileOf(page.data, false)?.verdict ?? null));
      page.draft.markSaved();
      const link = h("a", { href: editor.linkTo(page.place) }, `${page.place.scene_id} ${page.place.sample_id}`);
      editor.toast("Saved ", link, ` · ${editor.statusName(saved.status)}`);
      if (editor.page !== page) return;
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
  };

  async function resolve(page, verdict, message) {
    const now = await editor.get("sample", { ...page.place, reviewer: editor.reviewer }).catch(() => page.data);
    const [theirs, { entry }] = [fileOf(now, page.isSettling), page.data];
    const isSameGround = now.entry.graph_fingerprint === entry.graph_fingerprint &&
      (!page.isSettling || now.entry.reviews_fingerprint === entry.reviews_fingerprint);
    const assurance =
      "Nothing was saved, and your work is kept whichever you choose. A review that you replace moves to _history.";
    const choice = await editor.dialog(
      "Someone was quicker",
      [h("p", null, message), theirs && editor.reviewSummary(theirs), h("p", { class: "small muted" }, assurance)],
      [STAY, RELOAD, ...(isSameGround ? [REPLACE] : [])],
    );
    if (choice === REPLACE) {
      page.digests = now.digests;
      await editor.save(page, verdict);
    } else if (choice === RELOAD) editor.route();
  }
})();
