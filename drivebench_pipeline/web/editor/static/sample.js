// The page of one sample: the viewer, the lists, the form and the bar, which all follow one draft.
(() => {
  const { h, SceneViewer, rolesOf } = drivebench;
  const { redraw, badge, edits } = editor;
  const [CHECK_MS, IMPACT_MS, DOUBLE_CLICK_MS] = [120, 1000, 700];
  const PANELS = {
    Claims: editor.claimsPanel, Questions: editor.questionsPanel, Reviews: editor.reviewsPanel,
    Changes: editor.changesPanel,
  };
  editor.TABS = Object.keys(PANELS);

  class SamplePage {
    constructor(place, data, [previous, next, position]) {
      const own = data.reviews.find((review) => review.is_own);
      const isOwnCurrent = own?.state === "current" && own.verdict;
      const isSettling = data.settled_by ? editor.isMe(data.settled_by) : editor.canSettle(data) && !isOwnCurrent;
      const start = isSettling ? data.reviews.find((review) => review.is_settlement) : own;
      const isDecided = data.settled_by || data.entry.status === "accepted";
      const saved = {
        graph: isOwnCurrent && !isDecided ? own.graph : data.standing,
        note: editor.isMe(start?.reviewer) ? start.note : "", questions: start?.questions ?? [],
      };
      const about = { ground: JSON.stringify([data.entry.graph_fingerprint, data.digests.own]) };
      Object.assign(this, {
        place, data, previous, next, position, isSettling, digests: data.digests, savedGraph: JSON.stringify(saved.graph),
        draft: new editor.Draft(editor.draftKey(place), saved, about), tab: isSettling ? "Reviews" : "Claims",
        selection: null, question: null, placing: null, impact: null, isSaving: false, timer: null,
        check: { faults: [], orphans: [], changes: [], findings: [], rewordings: [] },
      });
      // The second half of a double click, or of a doubled key, must not judge a sample unseen.
      this.isTooSoon = editor.hasJustJudged;
      if (this.isTooSoon) setTimeout(() => ((this.isTooSoon = false), this.draw(true)), DOUBLE_CLICK_MS);
      this.viewer =
        new SceneViewer(data.scene, { graph: saved.graph, onSelect: (selection) => this.select(selection) });
      Object.assign(this, editor.layOut(this));
      editor.listenForPlaces(this);
      const kept = editor.kept(this.draft.key);
      if (kept?.ground === about.ground) this.restore(kept);
      else {
        this.older = kept;
        this.changed();
      }
    }

    isGraphChanged() { return JSON.stringify(this.draft.graph) !== this.savedGraph; }
    isDeletable() { return Boolean(this.selection) && this.selection.id !== "ego" && this.selection.kind !== "agent"; }
    undo() { this.draft.undo(); this.changed(); }
    redo() { this.draft.redo(); this.changed(); }
    remove() { if (this.isDeletable()) this.edit(edits.remove, this.selection); }
    setSaving(isSaving) { this.isSaving = isSaving; this.draw(); }
    setSettling(isSettling) { this.isSettling = isSettling; this.changed(); }
    step(by) { (this.tab === "Questions" ? editor.stepThroughQuestions : editor.stepThroughClaims)(this, by); }

    stepTime(by) {
      const { t, first, last } = this.viewer;
      this.viewer.setTime(Math.min(Math.max(Math.round(t * 2) / 2 + by, first), last));
    }

    setStanding(standing) {
      const { selection } = this;
      if (!selection || selection.id === "ego" || selection.kind === "node_edge") return;
      this.edit(edits.setStanding, selection, standing);
    }

    /** Apply one of `edits`, and select what it returns. */
    edit(how, ...details) {
      this.change(({ graph }) => void (this.selection = how(graph, this.data, ...details)));
      this.reveal();
    }

    change(alter, typing = null) {
      if (this.isSaving) return;
      this.draft.change(alter, typing);
      [this.older, this.restored] = [null, this.restored && this.draft.isUnsaved];
      this.changed(Boolean(typing));
    }

    restore(kept) {
      this.restored = true;
      this.change((state) => Object.assign(state, kept.state));
    }

    discardDraft() {
      editor.keep(this.draft.key, null);
      this.change((state) => Object.assign(state, JSON.parse(this.draft.saved)));
    }

    select(selection) {
      [this.selection, this.question, this.tab] = [selection, null, selection ? "Claims" : this.tab];
      this.walkedTo = null;
      this.draw();
      this.reveal();
    }

    showQuestion(question) {
      [this.selection, this.question] = [null, question];
      this.draw();
      this.reveal();
    }

    openTab(tab) {
      [this.tab, this.question] = [tab, null];
      this.draw();
      this.parts.list.scrollTop = 0;
    }

    /** Scroll the list alone: the pictures stay where they are. */
    reveal() {
      const [{ list }, row] = [this.parts, this.parts.list.querySelector("[aria-pressed=true]")];
      if (!row) return;
      const least = row.offsetTop + row.offsetHeight - list.clientHeight;
      list.scrollTop = Math.min(row.offsetTop, Math.max(list.scrollTop, least));
    }

    changed(isTyping = false) {
      const { graph } = this.draft;
      const { kind, id, index } = this.selection ?? {};
      const role = rolesOf(graph).get(id);
      const isAgent = this.data.agents.some((agent) => agent.id === id);
      const kindNow = role === "distractor" ? role : role ? "node" : "agent";
      if (id !== undefined) this.selection = role || isAgent ? { kind: kindNow, id } : null;
      else if (kind && !graph[kind === "ego_edge" ? "ego_edges" : "inter_node_edges"][index]) this.selection = null;
      const asked = JSON.stringify([graph, this.draft.questions, this.isSettling]);
      if (asked !== this.asked) {
        [this.asked, this.impact] = [asked, null];
        this.viewer.setGraph(graph);
        clearTimeout(this.timer);
        this.timer = setTimeout(() => this.examine(graph), this.draft.past.length ? CHECK_MS : 0);
      }
      this.draw(isTyping);
    }

    /** Only a draft that has passed its own check is priced. */
    async examine(graph) {
      const { timer } = this;
      await this.ask("check", { ...this.place, graph });
      if (timer !== this.timer || this.check.faults.length) return;
      this.timer = setTimeout(() => this.ask("impact", editor.draftMessage(this, "accept")), IMPACT_MS);
    }

    /** A reply about an earlier draft is dropped. */
    async ask(what, message) {
      const { asked } = this;
      if (editor.page !== this) return;
      const reply = await editor.post(what, message).catch(
        (error) => ({ ...(what === "check" && this.check), faults: [], message: error.message }),
      );
      if (asked !== this.asked) return;
      this[what] = reply;
      this.draw(true);
    }

    draw(leaveForms = false) {
      const { parts, data, question } = this;
      const counts = {
        Questions: data.questions.length, Reviews: data.reviews.length, Changes: this.check.changes.length,
      };
      const tab = (name) => h(
        "button",
        { type: "button", "data-name": name, "aria-pressed": name === this.tab, onclick: () => this.openTab(name) },
        name,
        counts[name] > 0 && [" ", badge(String(counts[name]))],
      );
      redraw(parts.notices, editor.notices(this));
      redraw(parts.tabs, editor.TABS.map(tab));
      redraw(parts.list, PANELS[this.tab](this));
      redraw(parts.opinions, editor.opinions(this));
      redraw(parts.state, editor.barState(this));
      redraw(parts.actions, editor.barActions(this));
      editor.drawPlacing(this);
      if (leaveForms) return;
      redraw(parts.inspector, question ? editor.questionInspector(this) : editor.inspector(this));
      if (this.note.value !== this.draft.note) this.note.value = this.draft.note;
      this.viewer.select(this.selection);
      const paths = [{ key: question?.question_id, kind: "counterfactual", label: "counterfactual path" }];
      this.viewer.showQuestion(question && { elements: drivebench.subjectsOf(question), targets: question.targets, paths });
    }
  }

  editor.samplePage = async (query) => {
    const place = editor.placeOf(Object.fromEntries(query));
    const [data, neighbours] =
      await Promise.all([editor.get("sample", { ...place, reviewer: editor.reviewer }), editor.neighboursOf(place)]);
    const page = new SamplePage(place, data, neighbours);
    return { title: `${place.scene_id} ${place.sample_id}`, content: page.element, page };
  };
})();
